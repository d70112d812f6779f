"""Files with no header, other separators or no quoting, baskets between commas, and arrays of structs."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from exports import EVENTS, groups_in, quoted_flags, refusal_of, shoppers, write_log
from helpers import QUICK_FLAGS

import pmivec_spark as pmivec

ITEMS = ("--preset", "items")
RATINGS = [(user, item, time % 5 + 1, time) for user, item, time in shoppers(4)]
SEQUENCES = ["501 502 505", "502 503 506", "503 504 500", "504 505 501"]


@pytest.mark.parametrize(
    ("name", "separator"),
    [
        ("u.data", "\t"),
        ("ratings.dat", "::"),
        ("a.csv", ","),
        ("a.txt", " "),
        ("a.tsv", "\t"),
        ("000000_0", "\x01"),
    ],
)
def test_events_with_no_header_are_refused_with_the_flags_that_read_them(cli, tmp_path, name, separator):
    log = write_log(tmp_path / name, RATINGS, header=None, separator=separator)
    refusal = refusal_of(cli, log, *ITEMS)
    assert "look like events" in refusal
    assert groups_in(cli, log, *ITEMS, *quoted_flags(refusal)) == SEQUENCES


def test_ratings_with_no_time_and_events_under_a_header_are_refused_too(cli, tmp_path):
    untimed = write_log(tmp_path / "a.txt", [row[:3] for row in RATINGS], header=None, separator="\t")
    assert "--column-names user,item,rating --column item" in refusal_of(cli, untimed, *ITEMS)
    assert len(groups_in(cli, untimed, *ITEMS, "--item-separator", "space")) == 5

    headed = write_log(tmp_path / "a.inter", RATINGS, "user\titem\trating\ttime", "\t")
    assert "Add --separator 'tab', and name its columns" in refusal_of(cli, headed, *ITEMS)
    assert groups_in(cli, headed, "--separator", "tab", *EVENTS) == SEQUENCES


def test_users_and_items_with_nothing_else_get_a_warning(cli, tmp_path):
    log = write_log(tmp_path / "a.txt", [row[:2] for row in RATINGS], header=None, separator=" ")
    assert "a user and an item each" in cli("preview", log, *ITEMS).err


@pytest.mark.parametrize(
    "row",
    [
        "1 2 3 4",
        "1593279507 1491957662 1098125975",
        "shoes|17 hats|4",
        "Up Heat Fly,_The Jaws Big Her Tar Ran Elf Cars Rio Ted",
    ],
)
def test_sequences_of_one_length_or_with_odd_ids_are_still_sequences(cli, tmp_path, row):
    (tmp_path / "a.txt").write_text(f"{row}\n" * 12)
    assert groups_in(cli, tmp_path, *ITEMS)[0] == row


def test_the_names_serve_files_with_and_without_a_header_and_are_inherited(cli, tmp_path):
    log = tmp_path / "log"
    write_log(log / "1.dat", [row[::-1] for row in RATINGS[:6]], "time~~rating~~item~~user", "~~")
    write_log(log / "2.dat", RATINGS[6:], header=None, separator="~~")
    flags = (*EVENTS, "--separator", "~~", "--column-names", "user,item,rating,time")
    assert groups_in(cli, log, *flags) == SEQUENCES
    cli("nightly", tmp_path / "lake", log, "--date", "2026-03-01", *flags, *QUICK_FLAGS)
    assert pmivec.load(tmp_path / "lake").info()["settings"]["separator"] == "~~"
    cli("evaluate", tmp_path / "lake", "--held-out", log / "2.dat")


def test_a_blank_row_is_no_event_and_keeps_its_line_s_number(cli, tmp_path):
    write_log(tmp_path / "a.csv", [("u", "a", 1), ("", "", "")])
    (tmp_path / "b.jsonl").write_text('\n{"user": "u", "item": "b", "time": 2}\n \n')
    assert cli("preview", tmp_path, *EVENTS, "--json").json["figures"] == {"rows": 2, "tokens": 2}
    (tmp_path / "c.jsonl").write_text("\n\n{\n")
    assert "Line 3 of" in refusal_of(cli, tmp_path, *EVENTS)


def test_too_few_names_are_refused(cli, tmp_path):
    log = write_log(tmp_path / "a.csv", RATINGS, header=None)
    assert "has 3 names, and the first line" in refusal_of(
        cli, log, *EVENTS, "--column-names", "user,item,time"
    )


def test_a_quoted_field_may_hold_a_long_separator(cli, tmp_path):
    log = write_log(tmp_path / "a.csv", [("u", '"std::map"', 1), ("u", "b", 2)], "user::item::time", "::")
    assert groups_in(cli, log, *EVENTS) == ["std::map b"]


@pytest.mark.parametrize(
    "artists", [['"odd bob" smith', "kettles"], ['"odd', 'club 12"']], ids=["stops", "swallows"]
)
def test_a_stray_quote_is_refused_and_an_unquoted_file_can_be_read(cli, tmp_path, artists):
    rows = [("u", artist, time) for time, artist in enumerate(artists)]
    log = write_log(tmp_path / "a.tsv", rows, "user\titem\ttime", "\t")
    assert "add --unquoted" in refusal_of(cli, log, *EVENTS)
    assert groups_in(cli, log, *EVENTS, "--unquoted") == [" ".join(artists)]


BASKETS = [["whole milk", "rye bread", "eggs"], ["eggs"], ["green tea", "whole milk"]]


@pytest.mark.parametrize("file_name", ["a.csv", "a.txt"])
@pytest.mark.parametrize(
    ("separator", "name"), [(",", ","), (", ", ","), (";", ";"), ("|", "|"), ("\t", "tab")]
)
def test_baskets_between_commas_are_refused_with_the_flag_that_reads_them(
    cli, tmp_path, file_name, separator, name
):
    baskets = write_log(tmp_path / file_name, BASKETS, header=None, separator=separator)
    assert f"--item-separator '{name}'" in refusal_of(cli, baskets, *ITEMS)
    for flag in ("--item-separator", "--separator"):
        assert cli("preview", baskets, *ITEMS, flag, name, "--json").json["rows"] == BASKETS


def test_items_may_be_quoted_padded_or_in_one_cell(cli, tmp_path):
    (tmp_path / "a.csv").write_text('"belt, 32",socks,,\n\nsocks,hat,NULL,\n')
    preview = cli("preview", tmp_path, *ITEMS, "--item-separator", ",", "--json").json
    assert preview["rows"] == [["belt, 32", "socks"], ["socks", "hat"]]
    assert preview["dropped"] == {"null or empty rows": 1, "null or empty items": 4}

    cells = write_log(tmp_path / "b.csv", [(1, "|".join(basket)) for basket in BASKETS], "order,items")
    flags = (*ITEMS, "--column", "items")
    assert "--item-separator '|'" in refusal_of(cli, cells, *flags)
    assert cli("preview", cells, *flags, "--item-separator", "|", "--json").json["rows"] == BASKETS


def test_histories_are_cut_as_the_model_s_baskets_were(spark, cli, tmp_path):
    baskets = write_log(tmp_path / "a.csv", BASKETS, header=None)
    cli("train", baskets, *ITEMS, "--baskets", "--separator", ",", *QUICK_FLAGS, "--out", tmp_path / "model")
    assert "lacks" not in cli("recommend-table", tmp_path / "model", baskets, "--out", tmp_path / "table").err
    table = spark.read.parquet(str(tmp_path / "table"))
    offered = {row["recommended"] for row in table.where("text = 'green tea,whole milk'").collect()}
    assert offered == {"rye bread", "eggs"}


NESTED = [
    {"n": 1, "cart": {"lines": []}},
    {"n": 1, "cart": {"lines": [{"id": 1, "sku": {"code": "1"}, "tags": ["1"], "parts": [{"id": 1}]},
                                {"id": 2, "sku": {"code": "2"}, "tags": ["2", "3"], "parts": [{"id": 2}, {"id": 3}]},
                                {"id": 3, "sku": {"code": "3"}}]}},
    {"n": 1, "cart": None},
    {"n": 1, "cart": {"lines": [None, {"id": 4, "sku": {"code": "4"}, "tags": ["4"], "parts": [{"id": 4}]}]}},
]  # fmt: skip
FIELDS = ["cart.lines.id", "cart.lines.sku.code", "cart.lines.tags", "cart.lines.parts.id"]


def write_nested(path, extra_rows=()):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(NESTED), path)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in [*NESTED, *extra_rows]))
    return path


@pytest.mark.parametrize("column", FIELDS)
@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "mixed.jsonl"])
def test_a_field_of_the_structs_in_an_array_is_an_array(cli, tmp_path, name, column):
    # Arrow refuses a block in which an array is also a number, and its lines are then parsed one by one.
    extra_rows = [{"cart": {"lines": 0}}] if name == "mixed.jsonl" else []
    assert groups_in(cli, write_nested(tmp_path / name, extra_rows), "--column", column) == ["1 2 3", "4"]


def test_an_array_of_objects_is_refused_with_one_of_its_fields(cli, tmp_path):
    assert "cart.lines.id" in refusal_of(cli, write_nested(tmp_path / "a.jsonl"), "--column", "cart.lines")


@pytest.mark.parametrize("route", ["cluster"], indirect=True)
@pytest.mark.parametrize("column", FIELDS)
def test_spark_sql_reads_such_a_field_alike(route, tmp_path, column):
    for number, (name, where) in enumerate(
        [("a.parquet", None), ("a.parquet", "n = 1"), ("a.jsonl", "n = 1")]
    ):
        path = write_nested(tmp_path / name)
        model = pmivec.train(
            path, tmp_path / str(number), column=column, where=where, preset="items", dim=2, passes=1
        )
        assert sorted(model.words) == ["1", "2", "3", "4"]


def test_zstandard_with_a_long_window_is_refused_for_that(cli, tmp_path):
    # This is a whole frame: the magic number, no flags, a window of 2 GB, and a last block of 3 plain bytes.
    (tmp_path / "a.zst").write_bytes(b"\x28\xb5\x2f\xfd" + b"\x00" + b"\xa8" + b"\x19\x00\x00a b")
    assert "zstd -d --long=31" in refusal_of(cli, tmp_path)


def test_commas_are_noticed_where_most_baskets_have_one_item(cli, tmp_path):
    baskets = tmp_path / "baskets.txt"
    baskets.write_text("822\n783\n65\n" * 6 + "18,682,967\n")
    assert "--item-separator ','" in refusal_of(cli, baskets, "--preset", "items", "--baskets")


@pytest.mark.parametrize(
    "line",
    ["7 {item} 2026-03-01 1{hour}:00:00", "7\t2026-03-01T1{hour}:00:00Z\t30.23\t-97.79\t{item}"],
)
def test_the_advised_columns_keep_the_time_of_day_and_pass_over_coordinates(cli, tmp_path, line):
    log = tmp_path / "log.txt"
    log.write_text(
        "".join(line.format(item=item, hour=hour) + "\n" for item, hour in zip("abcd", "3120", strict=True))
    )
    flags = quoted_flags(refusal_of(cli, log, "--preset", "items"))
    assert groups_in(cli, log, "--preset", "items", *flags) == ["d b c a"]


def test_a_rating_may_have_any_fraction(cli, tmp_path):
    log = write_log(tmp_path / "log.txt", [(user, item, "1.86") for user, item, _ in shoppers()], None, "\t")
    assert "--column-names user,item,rating" in refusal_of(cli, log, "--preset", "items")
