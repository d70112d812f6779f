"""Files as they come, through `preview`, which reads them as training does."""

import gzip
import lzma
import re
import tracemalloc
from unittest.mock import patch

import pytest
import reference
import samples
from samples import ROWS, TEXT, flags, written

from pmivec_spark import InputError
from pmivec_spark.config import Settings
from pmivec_spark.counting.vocabulary import WordCounts, merge_words, pairs_in
from pmivec_spark.read import pieces
from pmivec_spark.read.formats import lines, parsing
from pmivec_spark.text.tokenizers import Tokenizer

TOKENS = [row.split() for row in ROWS]


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [pytest.param(name, data, own, id=name) for own, files in samples.READ for name, data in files.items()],
)
def test_files_as_they_come(cli, tmp_path, name, content, settings):
    found = cli("preview", written(tmp_path, {name: content}), *flags(settings), "--json").json
    assert found["rows"] == TOKENS
    assert (
        list(found["dropped"].values()) == [1] * ("skip_bad_rows" in settings) == [1] * len(found["warnings"])
    )


@pytest.mark.parametrize(("name", "content", "message"), [
    *samples.REFUSED,
    ("a.txt", gzip.compress(TEXT), "packed with gzip. Rename it to end in .gz"),
    ("a.gz", gzip.compress(samples.tarred({"a.txt": TEXT})), "is a tar archive"),
    ("a.xlsx", samples.zipped({"a.xml": b"<a/>"}), "zip archive or an office document"),
    ("a.xz", lzma.compress(TEXT)[:-20], "truncated or damaged"),
    ("a.zst", samples.zstd(TEXT * 99)[:-5], "truncated or damaged"),
    ("a.zip", samples.zipped({"a.txt": TEXT})[:-30], "truncated or damaged"),
    ("a.tar.gz", gzip.compress(samples.tarred({"a.txt": TEXT}))[:-9], "truncated or damaged"),
    ("a.zip", samples.zipped({"b.zip": samples.zipped({})}), "an archive inside another"),
    ("a.zip", samples.zipped({"in/b.txt": samples.LATIN}), r"Line 4 of .*a\.zip/in/b\.txt"),
    ("a.json.snappy", samples.hadoop_snappy(samples.JSON), "snappy, which only Spark unpacks"),
    ("a.jsonl", samples.JSON + b"{", r"Line 4 of .* is not JSON Lines"),
], ids=lambda value: value if isinstance(value, str) else "")  # fmt: skip
def test_a_refusal_names_the_true_cause(cli, tmp_path, name, content, message):
    said = cli.run("preview", written(tmp_path, {name: content}))
    assert said.code == 2 and re.search(message, said.err.splitlines()[-1])


def test_markup_and_a_footer_are_shown(cli, tmp_path):
    said = cli("preview", written(tmp_path, {"a.txt": samples.UNTIDY}))
    assert """33% of the rows have markup, which becomes words: '<doc id=""" in said.err
    assert f"33% of the rows are {samples.FOOTER!r}. --dedupe" in said.err
    assert "format:    text" in said.out and "row | 0 | of | the | text" in said.out and "any 30" in said.out


def test_a_crawl_s_headers_are_markup(cli, tmp_path):
    record = b"WARC/1.0\nWARC-Type: conversion\nContent-Length: 12\n\n" + TEXT * 20
    assert "becomes words: 'WARC/1.0'" in cli("preview", written(tmp_path, {"a.wet": record})).err


def test_clean_text_gets_no_warning(cli, wikipedia):
    assert cli("preview", wikipedia).err == ""


def test_a_weight_that_rounds_to_zero_is_named(cli, tmp_path):
    said = cli.run("preview", written(tmp_path, {"a.csv": b"text,w\na b,0.0001\n"}), "--weight-column", "w")
    assert said.code == 2 and "under 0.0005, which rounds to 0" in said.err and "Multiply" in said.err


def test_a_line_in_a_later_part_of_a_file_has_its_own_number(tmp_path):
    path = written(tmp_path, {"a.txt": TEXT * 100 + samples.LATIN}) / "a.txt"
    with pytest.raises(InputError, match="Line 304 of"):
        list(parsing.rows_of(str(path), "text", Settings(), part=range(2000, 9999), size=500))


@pytest.mark.parametrize("line", [b"one two three\n", b"one two three "], ids=["rows", "endless line"])
def test_a_file_that_unpacks_to_far_more_is_streamed(tmp_path, line):
    path, size = written(tmp_path, {"a.zst": samples.zstd(line * 3_000_000)}) / "a.zst", len(line) * 3_000_000
    assert path.stat().st_size * 1000 < size
    tracemalloc.start()
    with patch.object(lines, "LONGEST_WORD", 1 << 18):
        rows = parsing.rows_of(str(path), "text", Settings(), size=1 << 18)
        assert sum(each["value"].buffers()[2].size for each, _ in rows) == size
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert peak < size / 8


@pytest.mark.parametrize(("kind", "message"), [("text", "without a space"), ("jsonl", "has a line of over")])
def test_an_endless_word_or_record_is_refused(tmp_path, kind, message):
    path = written(tmp_path, {"a.gz": gzip.compress(b"a" * 2_000_000)}) / "a.gz"
    with (
        patch.multiple(lines, LONGEST_WORD=1 << 18, LONGEST_ROW=1 << 18),
        pytest.raises(InputError, match=message),
    ):
        list(parsing.rows_of(str(path), kind, Settings(), size=1 << 18))


def test_an_endless_line_keeps_every_pair(tmp_path):
    row, settings, tokenizer = (
        [f"w{n * n % 41}" for n in range(2000)],
        Settings.of(window=3),
        Tokenizer("unicode"),
    )
    path = written(tmp_path, {"a.txt": f"a b\n{' '.join(row)}\nc d\n".encode()}) / "a.txt"
    with patch.multiple(lines, LONGEST_WORD=500, _AHEAD=50):
        found = list(parsing.rows_of(str(path), "text", settings, size=100))
    cut = (piece for rows, _ in found for piece in pieces.cut(rows, "", settings, tokenizer))
    chunks, weights = [pieces.to_chunk(piece, settings, tokenizer) for piece in cut], {}
    words = merge_words(WordCounts(each.words, each.occurrences) for each in chunks).most_frequent(None).words
    for pairs in pairs_in(chunks, words):
        for k, pair in enumerate(zip(*(words.take(ids).to_pylist() for ids in pairs[:2]), strict=True)):
            key = tuple(sorted(pair))
            weights[key] = weights.get(key, 0) + pairs.weight[k % len(pairs.weight)]
    assert len(found) > 10 and sum(each.tally["rows"] for each in chunks) == 3
    assert weights == reference.pair_weights([["a", "b"], row, ["c", "d"]], 3)
