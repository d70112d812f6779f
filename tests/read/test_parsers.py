"""The parsers of text, JSON Lines and CSV, on files as people save them."""

import bz2
import gzip

import pytest

from pmivec_spark import InputError, config
from pmivec_spark.config import Settings
from pmivec_spark.read.files import format_of
from pmivec_spark.read.formats import parsing
from pmivec_spark.read.formats.lines import InputFile

UNREADABLE_FILES = [
    ("a.txt", "café".encode("latin-1"), "a.txt has bytes that are not UTF-8"),
    ("a.txt", "some text".encode("utf-16"), "a.txt is not UTF-8 text.*--encoding utf-16"),
    ("a.txt", "some text".encode("utf-16-le"), "a.txt is not UTF-8 text.*--encoding utf-16"),
    ("a.gz", gzip.compress(b"some text" * 99)[:-9], "a.gz is truncated"),
    ("a.bz2", bz2.compress(b"some text" * 99)[:-9], "a.bz2 is truncated"),
    ("a.gz", b"not gzip", "Cannot read .*a.gz"),
    ("a.json", '[{"text": "a"}]', "not JSON Lines"),
    ("a.jsonl", '{"text": "a"}\n{"text": 5}', "not JSON Lines of one shape"),
    ("a.jsonl", '{"text": "a"}\n{"text": "b', "not JSON Lines"),
    ("a.jsonl", '{"text": [true]}', "has the type list"),
    ("a.csv", "just some, words\n", "no column 'text'"),
    ("a.csv", "id,text\n1,a,b\n", "Cannot read .*a.csv as CSV"),
    ("a.csv", 'id,text\n1,"never closed\n2,lost\n', "starts with a quote .* line 3"),
    ("a.tsv", 'id\ttext\n1\t"one\n2\ttwo\n3\t"three\n', "starts with a quote .* line 4"),
    ("a.csv", "id,kind\n1,image\n2,text\n3,image\n", "no column 'text'; it has 'id', 'kind'"),
    ("a.csv", "kind\nimage\ntext\nimage\n", "no column 'text'; it has 'kind'"),
    ("a.csv", "TEXT,Text \n", "more than one column"),
]
PAIR_FILES = [
    'a,b,count\nnull,"x, y",3\n007,NA,1.5\n',
    "\ufeffPair counts, March\r\n\r\nA;B;Count\r\nnull;x, y;3\r\n\r\n007;NA;1.5\r\n",
    "a; b; count\nnull; x, y; 3\n007; NA; 1.5\n",
    "count\tb\ta\n3\tx, y\tnull\n1.5\tNA\t007",
]


def parse(folder, name, content, **values):
    """Write a file, and give its rows as dictionaries by role."""
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    settings = Settings.of(**values)
    batches = parsing.read_rows(InputFile(str(path)), format_of(name, settings), settings)
    return [row for batch, _ in batches for row in batch.to_pylist()]


def test_every_format_that_a_user_can_name_has_a_parser():
    choices = set(config.FIELDS["input_format"].metadata["allowed"])
    assert choices - {"delta"} == set(parsing.FORMATS)


@pytest.mark.parametrize(
    ("name", "pack"), [("a.txt", bytes), ("a.txt.GZ", gzip.compress), ("a.bz2", bz2.compress)]
)
@pytest.mark.parametrize("content", ["é b\nc\n", "\ufeffé b\r\nc\r\n", "é b\rc"])
def test_text_as_people_save_it(tmp_path, name, pack, content):
    rows = parse(tmp_path, name, pack(content.encode()))
    assert [row["value"].strip() for row in rows] == ["é b", "c"]


@pytest.mark.parametrize(("name", "content", "message"), UNREADABLE_FILES)
def test_unreadable_files_are_named(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        parse(tmp_path, name, content)


def test_json_lines_with_nulls_blank_lines_and_unruly_other_columns(tmp_path):
    content = '\ufeff{"x": 1}\r\n\r\n{"Items": [], "x": "s"}\n{"Items": [null, 7], "w": 2}\n{"Items": null, "w": 0.5}\n'
    rows = parse(tmp_path, "a.jsonl", content, column="items", weight_column="w")
    assert [row["value"] for row in rows] == [None, None, [], [None, 7], None]
    assert [row["weight"] for row in rows] == [None, None, None, 2, 0.5]


def test_a_first_row_without_its_text_does_not_make_another_column_the_text(tmp_path):
    rows = parse(tmp_path, "a.jsonl", '{"id": "x"}\n{"id": "y", "text": "words"}\n')
    assert rows == [{"value": None}, {"value": "words"}]


@pytest.mark.parametrize("content", PAIR_FILES)
def test_pair_counts_in_csv(tmp_path, content):
    assert parse(tmp_path, "a.csv", content, pairs=True) == [
        {"a": "null", "b": "x, y", "weight": 3},
        {"a": "007", "b": "NA", "weight": 1.5},
    ]


@pytest.mark.parametrize("title", ["", "Reviews,\n,\nMarch,\n"])
def test_quotes_and_line_breaks_in_csv_text(tmp_path, title):
    rows = parse(tmp_path, "a.csv", title + 'id,text\n1,"say ""hi""\nthen"\n2,a 5" disk\n')
    assert [row["value"] for row in rows] == ['say "hi"\nthen', 'a 5" disk']


def test_a_count_that_is_no_number_is_named(tmp_path):
    with pytest.raises(InputError, match=r"'count' of .*a\.csv must hold numbers .*'n/a'"):
        parse(tmp_path, "a.csv", "a,b,count\nx,y,\n  \nx,z,n/a\n", pairs=True)
