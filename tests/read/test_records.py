"""Text, JSON Lines and CSV with all their columns, as --where and `embed-table` get them. No JVM is needed."""

from collections import Counter
from decimal import Decimal

import pyarrow as pa
import pytest
import samples
from samples import ROWS

from pmivec_spark import InputError
from pmivec_spark.config import Settings
from pmivec_spark.read import columns
from pmivec_spark.read.files import format_of
from pmivec_spark.read.formats import parsing
from pmivec_spark.read.formats.lines import BLOCK_SIZE, InputFile
from pmivec_spark.read.notices import tally_of


def read_table(files, block_size=BLOCK_SIZE, **values):
    """Survey and convert files of one format, as a cluster's tasks would. Gives the table and the tally."""
    settings = Settings.of(**values)
    batches = []
    tally = Counter()
    for name, content in files.items():
        file = InputFile(name, content, block_size=block_size)
        for batch, _ in parsing.read_records(file, format_of(name, settings), settings, every_column=True):
            if isinstance(batch, pa.RecordBatch):
                tally.update(tally_of(batch))
            else:
                batches.append(batch)

    survey = batches[0].survey()
    for batch in batches[1:]:
        survey.merge(batch.survey())
    schema = survey.settle(lambda names: columns.choose(names, settings, "the input")).schema
    typed = [pa.record_batch(batch.to_columns(schema), schema=schema) for batch in batches]
    return pa.Table.from_batches(typed), tally


@pytest.mark.parametrize("suffix", samples.UNTIDY_FILES)
@pytest.mark.parametrize("packing", samples.PACKINGS)
def test_an_encoding_and_bad_rows_go_with_every_format_and_packing(suffix, packing):
    files = samples.packed(f"a.{suffix}", samples.UNTIDY_FILES[suffix], packing)
    table, tally = read_table(files, encoding="cp1252", skip_bad_rows=True)
    assert table["text"].to_pylist() == [*ROWS, "spam spam"]
    assert tally["bad_rows"] == 1
    with pytest.raises(InputError, match="--skip-bad-rows"):
        read_table(files, encoding="cp1252")
    with pytest.raises(InputError, match="--encoding"):
        read_table(files)


@pytest.mark.parametrize("block_size", [1, BLOCK_SIZE], ids=["a line at a time", "at once"])
def test_json_has_spark_s_types_however_its_lines_are_batched(block_size):
    table, _ = read_table({"a.jsonl": samples.MIXED_JSON}, block_size)
    assert table.schema == pa.schema(
        [
            ("big", pa.decimal128(20)),
            ("day", pa.string()),
            ("doc", pa.struct([("lang", pa.string()), ("year", pa.int64())])),
            ("mixed", pa.string()),
            ("n", pa.int64()),
            ("never", pa.string()),
            ("ok", pa.bool_()),
            ("score", pa.float64()),
            ("tags", pa.list_(pa.struct([("k", pa.float64())]))),
            ("text", pa.string()),
        ]
    )
    assert table.to_pydict() == {
        "big": [Decimal(1), Decimal(2**64 - 1), None],
        "day": ["2026-01-01", "2026-01-02", None],
        "doc": [{"lang": None, "year": 2020}, {"lang": "en", "year": None}, None],
        "mixed": ["1", '{"b":[1,2.5],"a":null}', "x"],
        "n": [1, 2, None],
        "never": [None, None, None],
        "ok": [True, False, None],
        "score": [1.0, 2.5, None],
        "tags": [[], [{"k": 1.0}, None], [{"k": 0.5}]],
        "text": ["a b", "b c", None],
    }


def test_a_line_may_be_an_array_of_objects():
    table, _ = read_table({"a.json": b'[{"text": "a"}, {"text": "b"}]'})
    assert table["text"].to_pylist() == ["a", "b"]


def test_pandas_nan_and_half_an_emoji_are_read_as_training_reads_them():
    table, _ = read_table({"a.jsonl": b'{"text": NaN}\n{"text": "cut \\ud83d"}\n'})
    assert table["text"].to_pylist() == [None, "cut ?"]


def test_a_role_of_the_wrong_type_is_a_bad_row():
    content = b'{"text": "a", "w": 1}\n{"text": "b", "w": "n/a"}\n'
    table, tally = read_table({"a.jsonl": content}, weight_column="w", skip_bad_rows=True)
    assert table.to_pylist() == [{"text": "a", "w": 1}]
    assert tally["bad_rows"] == 1


@pytest.mark.parametrize(
    "line",
    [b"null", b"5", b'{"text": "a"} {"text": "b"}', b'{"x": ' + b"[" * 100_000],
    ids=["null", "number", "two objects", "too deep"],
)
def test_a_line_that_is_not_one_object_is_named(line):
    with pytest.raises(InputError, match=r"Line 5 of a\.jsonl is not JSON Lines"):
        read_table({"a.jsonl": samples.JSON + b"\n" + line})


def test_a_json_file_without_the_text_is_named():
    with pytest.raises(InputError, match=r"b\.jsonl has no column 'text', or only nulls"):
        read_table({"a.jsonl": samples.JSON, "b.jsonl": b'{"id": 1, "text": null}'})


def test_csv_columns_are_numbers_only_if_they_are_in_every_file():
    files = {
        "a.csv": b",N,price,zip,code,text\n0,1,2,02134,5,007\n",
        "b.csv": b"text,n,price,zip,code,code\n8,,2.5,10001,x,y\n",
    }
    table, _ = read_table(files)
    assert table.to_pylist() == [
        {"_c0": 0, "N": 1, "price": 2.0, "zip": "02134", "code": "5", "text": "007", "code5": None},
        {"_c0": None, "N": None, "price": 2.5, "zip": "10001", "code": "x", "text": "8", "code5": "y"},
    ]


def test_every_date_in_csv_is_checked():
    content = b"day,text\n" + b"2026-01-01,a\n" * 2000 + b"31/01/2026,b\n"
    with pytest.raises(InputError, match="as text"):
        read_table({"a.csv": content}, where="day > '2026-01-01'")


def test_parquet_in_an_archive_must_be_unpacked():
    with pytest.raises(InputError, match=r"a\.zip/a\.parquet is in an archive.*Unpack it"):
        read_table({"a.zip": samples.zipped({"a.parquet": samples.parquet(text=ROWS)})})
