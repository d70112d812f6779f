"""Files as they come, through `preview`, which reads them as training does."""

import gzip
import lzma
import re

import pytest
import samples
from samples import ROWS, TEXT, flags, written

READABLE_FILES = [
    pytest.param(name, content, settings, id=name)
    for settings, files in samples.READ
    for name, content in files.items()
]
REFUSED_FILES = [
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
]


@pytest.mark.parametrize(("name", "content", "settings"), READABLE_FILES)
def test_files_as_they_come(cli, tmp_path, name, content, settings):
    preview = cli("preview", written(tmp_path, {name: content}), *flags(settings), "--json").json
    assert preview["rows"] == [row.split() for row in ROWS]
    if "skip_bad_rows" in settings:
        assert list(preview["dropped"].values()) == [1]
        assert len(preview["warnings"]) == 1
    else:
        assert preview["dropped"] == {}
        assert preview["warnings"] == []


@pytest.mark.parametrize(
    ("name", "content", "message"), REFUSED_FILES, ids=[case[0] for case in REFUSED_FILES]
)
def test_a_refusal_names_the_true_cause(cli, tmp_path, name, content, message):
    said = cli.run("preview", written(tmp_path, {name: content}))
    assert said.code == 2
    assert re.search(message, said.err.splitlines()[-1])


def test_markup_and_a_footer_are_shown(cli, tmp_path):
    said = cli("preview", written(tmp_path, {"a.txt": samples.UNTIDY}))
    assert "33% of the rows have markup, which becomes words: '<doc id=" in said.err
    assert f"33% of the rows are {samples.FOOTER!r}. --dedupe" in said.err
    assert "format:    text" in said.out
    assert "row | 0 | of | the | text" in said.out
    assert "any 30" in said.out


def test_a_crawl_s_headers_are_markup(cli, tmp_path):
    record = b"WARC/1.0\nWARC-Type: conversion\nContent-Length: 12\n\n" + TEXT * 20
    said = cli("preview", written(tmp_path, {"a.wet": record}))
    assert "becomes words: 'WARC/1.0'" in said.err


def test_clean_text_gets_no_warning(cli, wikipedia):
    assert cli("preview", wikipedia).err == ""


def test_a_weight_that_rounds_to_zero_is_named(cli, tmp_path):
    folder = written(tmp_path, {"a.csv": b"text,w\na b,0.0001\n"})
    said = cli.run("preview", folder, "--weight-column", "w")
    assert said.code == 2
    assert "under 0.0005, which rounds to 0" in said.err
    assert "Multiply" in said.err
