"""--where on files that our own parsers read."""

import pyarrow.parquet as pq
import pytest
import reference
import samples
from helpers import made_model, store, stored_weights, write_parquet
from samples import ROWS, UNTIDY_FILES, packed, written

import pmivec_spark as pmivec
from pmivec_spark.read.conditions import conjuncts_of

FIT = {"dim": 2, "passes": 1, "min_count": 1, "spelling": 0}
UNTIDY = {"encoding": "cp1252", "skip_bad_rows": True}
CONJUNCTS = [
    ("a = 1 AND b = 2", ["a = 1", "b = 2"]),
    ("a BETWEEN 1 AND 2 and (b OR c)", ["a BETWEEN 1 AND 2", "(b OR c)"]),
    ("a AND b OR c", ["a AND b OR c"]),
    ("NOT (a AND b) AND `x and y` = 'p and q'", ["NOT (a AND b)", "`x and y` = 'p and q'"]),
    ("CASE WHEN a AND b THEN c END AND d", ["CASE WHEN a AND b THEN c END", "d"]),
    ("a -- AND b", ["a -- AND b"]),
]


@pytest.mark.parametrize(("where", "conjuncts"), CONJUNCTS)
def test_a_condition_is_cut_only_into_parts_that_must_all_hold(where, conjuncts):
    assert [conjunct.strip() for conjunct in conjuncts_of(where)] == conjuncts


def check_untidy_files(folder, files, file_count):
    where = "text NOT LIKE 'spam%'"
    model = pmivec.train(written(folder / "in", files), folder / "model", where=where, **UNTIDY, **FIT)
    assert stored_weights(model) == reference.pair_weights([row.split() for row in ROWS] * file_count, 6)
    assert model.info()["figures"]["bad_rows"] == file_count


@pytest.mark.end_to_end
def test_an_archive_of_every_format_is_decoded_cleaned_and_filtered(spark, tmp_path):
    members = {f"a.{suffix}": content for suffix, content in UNTIDY_FILES.items()}
    check_untidy_files(tmp_path, {"a.zip": samples.zipped(members)}, len(members))


@pytest.mark.parametrize("route", ["local", "cluster"], indirect=True)
def test_packed_files_of_every_format_are_decoded_cleaned_and_filtered(spark, route, tmp_path):
    files = {}
    for suffix, content in UNTIDY_FILES.items():
        files |= packed(f"a.{suffix}", content, "plain") | packed(f"a.{suffix}", content, "xz")
    check_untidy_files(tmp_path, files, len(files))


@pytest.mark.parametrize("route", ["cluster"], indirect=True)
def test_lines_that_spark_cut_are_filtered(route, tmp_path):
    files = samples.ONLY_ON_SPARK | {"a.jsonl": samples.JSON + b'{"cut', "b.jsonl": samples.JSON}
    folder = written(tmp_path / "in/day=3", files).parent
    where = "id = 1 AND day = 3 AND input_file_name() NOT LIKE '%b.jsonl'"
    model = pmivec.train(folder, tmp_path / "model", where=where, skip_bad_rows=True, **FIT)
    assert stored_weights(model) == reference.pair_weights([ROWS[1].split()] * 2, 6)


def test_json_has_the_columns_that_spark_s_own_reader_gives(spark, cli, tmp_path):
    folder = written(tmp_path / "in/day=2026-01-05/shop=a%2Fb", {"a.jsonl": samples.MIXED_JSON}).parents[1]
    written(folder / "day=2026-01-06/shop=__HIVE_DEFAULT_PARTITION__", {"a.jsonl": samples.JSON})
    model = store(made_model(["a"], [[1, 0]]), tmp_path / "model")
    where = "doc.year = 2020 OR tags[0].k < 2 OR (id = 1 AND shop IS NULL)"
    cli("embed-table", model, folder, "--where", where, "--out", tmp_path / "out")

    ours = spark.read.parquet(str(tmp_path / "out")).drop("vector")
    expected = spark.read.json(str(folder)).where(where)
    assert ours.dtypes == expected.dtypes
    assert sorted(map(str, ours.collect())) == sorted(map(str, expected.collect()))
    assert pq.read_table(tmp_path / "out").num_rows == 4


def test_csv_has_partition_columns_unless_it_has_its_own(spark, tmp_path):
    written(tmp_path / "in/day=1/n=0", {"a.csv": b"n,text\n5,a b\n"})
    written(tmp_path / "in/day=2/n=0", {"a.csv": b"n,text\n5,b c\n6,c d\n"})
    model = pmivec.train(tmp_path / "in", tmp_path / "model", where="day = 2 AND n = 5", **FIT)
    assert stored_weights(model) == {("b", "c"): 6}


def test_dates_are_not_compared_as_text_in_any_format(spark, cli, tmp_path):
    write_parquet(tmp_path / "a.parquet", text=["a b"], day=["31/01/2025"])
    written(tmp_path, {"a.jsonl": b'{"text": "a b", "day": "31/01/2025"}'})
    written(tmp_path / "day=31-01-2025", {"a.csv": b"text\na b\n"})
    for name in ("a.parquet", "a.jsonl", "day=31-01-2025"):
        refusal = cli.refuses(
            "count", tmp_path / name, "--where", "day > '2026-01-01'", "--out", tmp_path / "out"
        )
        assert "as text" in refusal
