"""How the reading stage shares its input among tasks."""

import pytest
import reference
from helpers import stored_weights, write_parquet, write_rows

import pmivec_spark as pmivec
from pmivec_spark import config
from pmivec_spark.config import Settings
from pmivec_spark.counting import labels
from pmivec_spark.counting.chunks import add_tallies
from pmivec_spark.counting.vocabulary import merge_words
from pmivec_spark.read import files, pieces
from pmivec_spark.read.corpus_stage import Corpus, read_chunks
from pmivec_spark.spark import session, sizing
from pmivec_spark.storage.locations import locate
from pmivec_spark.text.tokenizers import Tokenizer

CYCLE = [f"word{n:03}" for n in range(50)]
REPEATS = 3 * pieces.PIECE_BYTES // 400  # One cycle is 400 bytes, so the line is three pieces long.


@pytest.fixture(scope="module")
def long_line(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("line") / "line.txt", [CYCLE * REPEATS])


def test_a_corpus_on_one_long_line_is_counted_whole(long_line, tmp_path):
    once = reference.pair_weights([CYCLE], 4)
    twice = reference.pair_weights([CYCLE * 2], 4)
    expected = {}
    for pair, weight in twice.items():
        first_cycle = once.get(pair, 0)
        expected[pair] = first_cycle + (REPEATS - 1) * (weight - first_cycle)
    model = pmivec.train(long_line, tmp_path / "model", window=4, dim=8, passes=2)
    assert stored_weights(model) == expected


def test_a_corpus_on_one_long_line_is_tokenized_on_every_core(long_line):
    corpus = Corpus(files.find([str(long_line)], Settings(), locate))
    with session.running(session.Launch("local[2]", {}), None) as engine:
        chunks = read_chunks(engine, corpus, Settings(), Tokenizer("unicode"))
        task_sizes = chunks.pipe(lambda task_chunks: [sum(chunk.size for chunk in task_chunks)]).collect()
    assert len(task_sizes) == 2
    assert min(task_sizes) > 0


def test_a_log_s_tallies_and_labels_arrive_once_among_many_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(sizing, "SHARD_EVENTS", (5, 10))
    for day in range(3):
        items = [*"abc" * 10, None]
        names = [item and item.upper() for item in items]
        users = [place // 3 for place in range(len(items))]
        write_parquet(
            tmp_path / f"{day}.parquet", item=items, name=names, user=users, time=[day] * len(items)
        )

    settings = config.resolve(config.given(None, {"group_by": "user", "order_by": "time", "label": "name"}))
    corpus = Corpus(files.find([str(tmp_path)], settings, locate))
    with session.running(session.Launch("local[2]", {}), None) as engine:
        flow = read_chunks(engine, corpus, settings, Tokenizer("none"))
        chunks = flow.collect()
    assert flow.partitions == 10
    tally = add_tallies(chunk.tally for chunk in chunks)
    assert (tally["tokens"], tally["itemless_rows"], tally["groups"]) == (90, 3, 10)
    assert merge_words(labels.in_chunks(chunks)).counts.tolist() == [30, 30, 30]


def test_a_dataframe_with_no_partition_is_empty(spark, tmp_path):
    frame = spark.createDataFrame([("a b",)], ["text"]).limit(0)
    with pytest.raises(pmivec.InputError, match="The input is empty"):
        pmivec.train(frame, tmp_path / "model")
