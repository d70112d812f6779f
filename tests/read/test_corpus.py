import pytest
import reference
from helpers import stored_weights, topic_rows, write_rows

import pmivec_spark as pmivec
from pmivec_spark.read import pieces
from pmivec_spark.spark.session import engine_on


def test_a_corpus_on_one_long_line_is_counted_whole_on_every_core(tmp_path, spark):
    from pmivec_spark.config import Settings
    from pmivec_spark.read import files
    from pmivec_spark.read.corpus_stage import Corpus, chunks_of
    from pmivec_spark.storage.locations import locate
    from pmivec_spark.text.tokenizers import Tokenizer

    cycle, repeats = [f"word{n:03}" for n in range(50)], 3 * pieces.PIECE_BYTES // 400
    line = write_rows(tmp_path / "line.txt", [cycle * repeats])
    once, twice = (reference.pair_weights([cycle * n], 4) for n in (1, 2))
    wanted = {pair: once.get(pair, 0) + (repeats - 1) * (twice[pair] - once.get(pair, 0)) for pair in twice}
    assert stored_weights(pmivec.train(line, tmp_path / "model", window=4, dim=8, passes=2)) == wanted
    with engine_on(spark) as engine:
        chunks = chunks_of(
            engine, Corpus(files.find([str(line)], Settings(), locate)), Settings(), Tokenizer("unicode")
        )
        assert [
            size > 0 for size in chunks.pipe(lambda own: [sum(chunk.size for chunk in own)]).collect()
        ] == [True, True]


def test_a_large_file_is_read_in_parts(topics, tmp_path, monkeypatch):
    monkeypatch.setattr("pmivec_spark.read.corpus_stage._PART_BYTES", 10_000)
    model = pmivec.train(topics, tmp_path / "model", dim=4, passes=1)
    assert stored_weights(model) == reference.pair_weights(topic_rows(3000), 6)


def test_a_dataframe_with_no_partition_is_empty(spark, tmp_path):
    with pytest.raises(pmivec.InputError, match="The input is empty"):
        pmivec.train(spark.createDataFrame([("a b",)], ["text"]).limit(0), tmp_path / "model")
