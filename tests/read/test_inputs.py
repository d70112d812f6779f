"""Finding and parsing files."""

import bz2
import gzip
import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pmivec_spark import InputError
from pmivec_spark.config import Settings
from pmivec_spark.read import files
from pmivec_spark.read.formats import parsing
from pmivec_spark.read.formats.lines import lines_of
from pmivec_spark.read.user_lists import tokenizer_of
from pmivec_spark.storage.locations import locate


def read(tmp_path, name, content, **settings):
    (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    [kind] = files.find([str(path)], Settings.of(**settings), locate).by_format
    return [
        row
        for batch, _ in parsing.rows_of(str(path), kind, Settings.of(**settings))
        for row in batch.to_pylist()
    ]


@pytest.mark.parametrize(
    ("name", "pack"), [("a.txt", bytes), ("a.txt.GZ", gzip.compress), ("a.bz2", bz2.compress)]
)
@pytest.mark.parametrize("content", ["é b\nc\n", "\ufeffé b\r\nc\r\n", "é b\rc"])
def test_text_as_people_save_it(tmp_path, name, pack, content):
    assert [row["value"].strip() for row in read(tmp_path, name, pack(content.encode()))] == ["é b", "c"]


@pytest.mark.parametrize(("name", "content", "message"), [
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
    ("a.csv", "text,Text \n".replace("text,", "TEXT,"), "more than one column"),
])  # fmt: skip
def test_unreadable_files_are_named(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)


def test_json_lines_with_nulls_blank_lines_and_unruly_other_columns(tmp_path):
    content = '\ufeff{"x": 1}\r\n\r\n{"Items": [], "x": "s"}\n{"Items": [null, 7], "w": 2}\n{"Items": null, "w": 0.5}\n'
    rows = read(tmp_path, "a.jsonl", content, column="items", weight_column="w")
    assert [tuple(row.values()) for row in rows] == [
        (None, None),
        (None, None),
        ([], None),
        ([None, 7], 2),
        (None, 0.5),
    ]


@pytest.mark.parametrize("content", [
    'a,b,count\nnull,"x, y",3\n007,NA,1.5\n',
    '\ufeffPair counts, March\r\n\r\nA;B;Count\r\nnull;x, y;3\r\n\r\n007;NA;1.5\r\n',
    "a; b; count\nnull; x, y; 3\n007; NA; 1.5\n",
    "count\tb\ta\n3\tx, y\tnull\n1.5\tNA\t007",
])  # fmt: skip
def test_pair_counts_in_csv(tmp_path, content):
    assert read(tmp_path, "a.csv", content, pairs=True) == [
        {"a": "null", "b": "x, y", "weight": 3},
        {"a": "007", "b": "NA", "weight": 1.5},
    ]


@pytest.mark.parametrize("top", ["", "Reviews,\n,\nMarch,\n"])
def test_quotes_and_line_breaks_in_csv_text(tmp_path, top):
    rows = read(tmp_path, "a.csv", top + 'id,text\n1,"say ""hi""\nthen"\n2,a 5" disk\n')
    assert [row["value"] for row in rows] == ['say "hi"\nthen', 'a 5" disk']


def test_a_count_that_is_no_number_is_named(tmp_path):
    with pytest.raises(InputError, match=r"'count' of .*a\.csv must hold numbers .*'n/a'"):
        read(tmp_path, "a.csv", "a,b,count\nx,y,\n  \nx,z,n/a\n", pairs=True)


def test_a_first_row_without_its_text_does_not_make_another_column_the_text(tmp_path):
    rows = read(tmp_path, "a.jsonl", '{"id": "x"}\n{"id": "y", "text": "words"}\n')
    assert rows == [{"value": None}, {"value": "words"}]


def test_folders_globs_and_hidden_files(tmp_path):
    root = tmp_path / "in [1]"
    for name in ("a.txt", "deep/er/b.txt", "deep/c.parquet", "_notes.txt", "_SUCCESS", "model/manifest.json"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()

    def names(*paths):
        found = files.find([f"{root}/{path}" for path in paths], Settings(), locate, locate(root / "model"))
        return sorted(entry.location.name for entry in found.entries), len(found.hidden)

    assert names("", "a.txt") == (["a.txt", "b.txt", "c.parquet"], 1)
    assert names("*.txt") == (["a.txt"], 1)
    assert names("**/*.txt")[0] == ["a.txt", "b.txt"]
    assert names("{a.txt,deep/*.parquet}", "_notes.txt")[0] == ["_notes.txt", "a.txt", "c.parquet"]
    assert names("*.{txt,gz}")[0] == ["a.txt"]
    (root / "latest").symlink_to(root / "deep")
    assert names("")[0] == ["a.txt", "b.txt", "c.parquet"]


def test_a_name_in_braces_must_exist(tmp_path):
    (tmp_path / "day1.txt").touch()
    with pytest.raises(InputError, match=r"no file or folder at .*day2\.txt"):
        files.find([f"{tmp_path}/day{{1,2}}.txt"], Settings(), locate)


def test_a_user_dictionary_as_people_save_it(tmp_path):
    (path := tmp_path / "words.txt").write_text(
        "\ufeff# mine\r\n云原生 30 n\r\n\r\n大模型\r\n", encoding="utf-8"
    )
    assert tokenizer_of(Settings.of(tokenizer="chinese", user_dictionary=str(path))).user_words == (
        ("云原生", 30),
        ("大模型", None),
    )


@given(st.text("ab é\n\r", max_size=40), st.integers(1, 12))
def test_the_parts_of_a_file_hold_each_line_once(text, step):
    with tempfile.NamedTemporaryFile() as file:
        size = file.write(text.encode())
        file.flush()
        whole = [line for lines in lines_of(file.name, size=4) for line in lines.rows.to_pylist()]
        parts = (
            lines_of(file.name, part=range(top, min(top + step, size)), size=4)
            for top in range(0, size, step)
        )
        assert [line for part in parts for lines in part for line in lines.rows.to_pylist()] == whole
    assert "".join(whole) == text.replace("\r\n", "\n").replace("\r", "\n")


def test_a_file_that_changes_after_it_was_found_is_named_and_a_new_one_is_not(tmp_path):
    (tmp_path / "a.txt").write_text("one")
    found = files.find([str(tmp_path)], Settings(), locate)
    (tmp_path / "b.txt").write_text("new")
    found.check_unchanged()
    (tmp_path / "a.txt").write_text("other")
    with pytest.raises(InputError, match=r"a\.txt changed while it was being read"):
        found.check_unchanged()
