"""Reading a file's lines: in parts, as a stream, and when one has no end."""

import gzip
import lzma
import tempfile
import tracemalloc
from unittest.mock import patch

import pytest
import reference
import samples
from helpers import stored_weights
from hypothesis import given
from hypothesis import strategies as st
from samples import TEXT, written

import pmivec_spark as pmivec
from pmivec_spark.config import InputSettings, Settings
from pmivec_spark.counting.vocabulary import WordCounts, count_pairs_in_process, merge_words
from pmivec_spark.read import routes
from pmivec_spark.read.chunking import Chunker
from pmivec_spark.read.formats import lines, parsing
from pmivec_spark.read.formats.lines import InputFile
from pmivec_spark.storage.locations import locate
from pmivec_spark.text.tokenizers import Tokenizer


def input_file(folder, name, content, **options):
    return InputFile(str(written(folder, {name: content}) / name), **options)


def all_lines(file):
    return [line for block in file.read_lines() for line in block.rows.to_pylist()]


@given(st.text("ab é\n\r", max_size=40), st.integers(1, 12))
def test_the_parts_of_a_file_hold_each_line_once(text, step):
    with tempfile.NamedTemporaryFile() as file:
        size = file.write(text.encode())
        file.flush()
        whole = all_lines(InputFile(file.name, block_size=4))
        in_parts = []
        for start in range(0, size, step):
            byte_range = range(start, min(start + step, size))
            in_parts += all_lines(InputFile(file.name, byte_range=byte_range, block_size=4))
    assert in_parts == whole
    assert "".join(whole) == text.replace("\r\n", "\n").replace("\r", "\n")


def test_a_line_in_a_later_part_of_a_file_has_its_own_number(tmp_path):
    file = input_file(
        tmp_path, "a.txt", TEXT * 100 + samples.LATIN, byte_range=range(2000, 9999), block_size=500
    )
    with pytest.raises(pmivec.InputError, match="Line 304 of"):
        list(parsing.read_rows(file, "text", Settings()))


def test_a_large_file_is_read_in_parts(topics, tmp_path, monkeypatch):
    monkeypatch.setattr(routes, "PART_BYTES", 10_000)
    model = pmivec.train(topics, tmp_path / "model", dim=4, passes=1)
    rows = [line.split() for line in topics.read_text().splitlines()]
    assert stored_weights(model) == reference.pair_weights(rows, 6)


@pytest.mark.parametrize("name", ["a.txt.BZ2", "a.txt.gz", "a.txt.xz"])
def test_a_packed_file_that_a_task_opens_is_never_cut_by_its_bytes(tmp_path, name):
    entry = locate(written(tmp_path, {name: lzma.compress(TEXT)}) / name).entry()
    assert routes.choose_route(entry, "text", InputSettings(), part_bytes=10) is routes.Route.TASK_OPENS
    [part] = routes.split_files([entry], "text", InputSettings(), part_bytes=10)
    assert part.byte_range is None


@pytest.mark.parametrize("line", [b"one two three\n", b"one two three "], ids=["rows", "endless line"])
def test_a_file_that_unpacks_to_far_more_is_streamed(tmp_path, line):
    size = len(line) * 3_000_000
    packed = samples.zstd(line * 3_000_000)
    assert len(packed) * 1000 < size
    file = input_file(tmp_path, "a.zst", packed, block_size=1 << 18)

    tracemalloc.start()
    with patch.object(lines, "LONGEST_WORD", 1 << 18):
        batches = parsing.read_rows(file, "text", Settings())
        bytes_read = sum(batch["value"].buffers()[2].size for batch, _ in batches)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert bytes_read == size
    assert peak < size / 8


@pytest.mark.parametrize(
    ("format_name", "message"), [("text", "without a space"), ("jsonl", "has a line of over")]
)
def test_an_endless_word_or_record_is_refused(tmp_path, format_name, message):
    file = input_file(tmp_path, "a.gz", gzip.compress(b"a" * 2_000_000), block_size=1 << 18)
    with (
        patch.multiple(lines, LONGEST_WORD=1 << 18, LONGEST_ROW=1 << 18),
        pytest.raises(pmivec.InputError, match=message),
    ):
        list(parsing.read_rows(file, format_name, Settings()))


LONG_ROW = [f"w{n * n % 41}" for n in range(2000)]
WITH_LONG_ROW = f"a b\n{' '.join(LONG_ROW)}\nc d\n".encode()


def test_an_endless_line_keeps_every_pair(tmp_path):
    settings = Settings.of(window=3)
    file = input_file(tmp_path, "a.txt", WITH_LONG_ROW, block_size=100)
    with patch.multiple(lines, LONGEST_WORD=500, _LOOKAHEAD=50):
        rows = list(parsing.read_rows(file, "text", settings))
    assert len(rows) > 10

    chunks = list(Chunker(settings, Tokenizer("unicode")).chunks(rows))
    assert sum(chunk.tally["rows"] for chunk in chunks) == 3
    word_counts = merge_words(WordCounts(chunk.words, chunk.occurrences) for chunk in chunks)
    words = word_counts.most_frequent(None).words
    pairs = count_pairs_in_process(chunks, words)
    spelled = zip(words.take(pairs.a).to_pylist(), words.take(pairs.b).to_pylist(), strict=True)
    weights = {tuple(sorted(pair)): weight for pair, weight in zip(spelled, pairs.weight, strict=True)}
    assert weights == reference.pair_weights([["a", "b"], LONG_ROW, ["c", "d"]], 3)


def test_an_endless_line_is_one_row_of_a_table(tmp_path):
    file = input_file(tmp_path, "a.txt", WITH_LONG_ROW, block_size=100)
    with patch.multiple(lines, LONGEST_WORD=500, _LOOKAHEAD=50):
        batches = list(parsing.read_records(file, "text", Settings(), every_column=True))
    texts = [text for records, _ in batches for text in records.texts.to_pylist()]
    assert texts == ["a b", " ".join(LONG_ROW), "c d"]
