"""Ids as exports spell them: as floats, as nulls, and with an exponent."""

import json

import pytest
from exports import EVENTS, START, groups_in, one_user, refusal_of, shoppers, write_log
from helpers import QUICK_FLAGS, write_parquet

import pmivec_spark as pmivec

ITEMS = [str(item) for item in range(500, 507)]


def as_float(number):
    return f"{number}.0"


def test_an_id_is_the_same_as_an_integer_and_as_a_float_in_any_format(cli, tmp_path):
    write_log(tmp_path / "1.csv", [(7, 501, 1)])
    write_log(tmp_path / "2.csv", [("7.0", "502.0", 2), ("7.00", "501.0", 3)])
    records = [{"user": "7.0", "item": 502.0, "time": 4}, {"user": 7.0, "item": "501.0", "time": 5}]
    (tmp_path / "3.jsonl").write_text("\n".join(map(json.dumps, records)))
    write_parquet(tmp_path / "4.parquet", user=[7.0], item=[502.0], time=[6])
    assert groups_in(cli, tmp_path, *EVENTS) == ["501 502 501 502 501 502"]


def test_the_ids_of_whole_rows_and_of_pairs_are_read_alike(cli, tmp_path):
    (tmp_path / "a.txt").write_text("501.0 NULL 502\n501 502.0\n")
    preview = cli("preview", tmp_path / "a.txt", "--preset", "items", "--json").json
    assert preview["rows"] == [["501", "502"]] * 2
    assert preview["dropped"] == {"null or empty items": 1}

    pairs = write_log(tmp_path / "pairs.csv", [("501.0", 502, 1), (501, "NULL", 1)], "a,b,count")
    preview = cli("preview", pairs, "--pairs", "--preset", "items", "--json").json
    assert {word for word, count in preview["commonest"].items() if count} == {"501", "502"}


@pytest.mark.parametrize(
    "items",
    [
        ["1.10", "1.1", "1.0", "2.0"],
        ["007", "7", "007.0", "0"],
        ["NA", "12E3", "1e5", "v2.0"],
        ["1.0.1", "1.0"],
    ],
)
def test_ids_that_only_look_like_floats_or_nulls_stay_as_they_are(cli, tmp_path, items):
    preview = cli("preview", write_log(tmp_path / "a.csv", one_user(items)), *EVENTS, "--json").json
    assert preview["rows"] == [items]
    assert preview["warnings"] == []


@pytest.mark.parametrize(
    "days", [[["1.5", "1.0", "1"]], [["1.5", "1.0"], ["1"]]], ids=["one file", "two files"]
)
def test_an_id_that_may_be_a_float_or_a_version_is_refused_until_a_flag_says_which(cli, tmp_path, days):
    for day, items in enumerate(days):
        write_log(tmp_path / f"{day}.csv", one_user(items, range(10 * day, 10 * day + len(items))))
    assert "--id-spelling integer, and otherwise --id-spelling exact" in refusal_of(cli, tmp_path, *EVENTS)
    assert groups_in(cli, tmp_path, *EVENTS, "--id-spelling", "integer") == ["1.5 1 1"]
    assert groups_in(cli, tmp_path, *EVENTS, "--id-spelling", "exact") == ["1.5 1.0 1"]


@pytest.mark.parametrize("null", ["NULL", "\\N", "null", "None", "nan", "<NA>", "#N/A", "(not set)", " NULL"])
def test_a_null_spelled_out_is_no_user_no_item_and_no_time(cli, tmp_path, null):
    rows = [*one_user("ab"), (null, "c", 2), ("u", null, 3), ("u", "d", null)]
    preview = cli("preview", write_log(tmp_path / "a.csv", rows), *EVENTS, "--json").json
    assert preview["rows"] == [["a", "b"]]
    assert list(preview["dropped"].values()) == [1, 1, 1]
    assert f"Took {null.strip()} in the column 'user' for no id" in preview["warnings"][1]


def test_the_user_can_say_which_ids_mean_none(cli, tmp_path):
    log = write_log(tmp_path / "a.csv", [*one_user(["None", "b"]), ("-1.0", "c", 2), ("NA", "d", 3)])
    assert groups_in(cli, log, *EVENTS, "--null-ids=-1,NA") == ["None b"]


def test_na_among_numbers_is_pointed_out(cli, tmp_path):
    log = write_log(tmp_path / "a.csv", one_user([1, "NA", 2]))
    assert "--null-ids NA" in cli("preview", log, *EVENTS).err


def test_a_null_spelled_out_is_no_weight_and_no_label(cli, tmp_path):
    rows = [("u", "a", 1, "NULL", 1), ("u", "a", 2, "NULL", 1), ("u", "a", 3, "Mug", 1), ("u", "b", 4, "", 1)]
    log = write_log(tmp_path / "a.csv", [*rows, ("u", "c", 5, "", "\\N")], "user,item,time,name,w")
    flags = ("--label", "name", "--weight-column", "w", *QUICK_FLAGS)
    said = cli("train", log, *EVENTS, *flags, "--out", tmp_path / "model")
    assert "1 rows with a null or zero weight" in said.err
    assert cli("search", tmp_path / "model", "mug").out == "a\tMug\n"


@pytest.mark.parametrize(
    "barcode", ["4.00638E+12", "4E+12", '"4,00638E+12"', "4.00638e+12", "1.2345678901234567e+18"]
)
def test_ids_that_a_spreadsheet_rounded_are_refused(cli, tmp_path, barcode):
    log = write_log(tmp_path / "a.csv", one_user([barcode, barcode]))
    assert "were rounded by a spreadsheet" in refusal_of(cli, log, *EVENTS)


def test_rounded_ids_and_times_are_refused_once_they_are_numbers_again(cli, tmp_path):
    def log_of(items, times):
        return write_parquet(tmp_path / "a.parquet", user=["u", "u"], item=items, time=times)

    assert "ids in the column 'item'" in refusal_of(cli, log_of([4.00638e12, 5.01234e12], [1, 2]), *EVENTS)
    assert "such as 1772360000000, were rounded" in refusal_of(cli, log_of([1, 2], [1.77236e12] * 2), *EVENTS)
    # These are round too, but the ids were chosen so, and the time is a midnight.
    midnight = 1_771_200_000_000 + 25 * 86_400_000
    assert groups_in(cli, log_of([1e12, 2e12], [midnight] * 2), *EVENTS) == ["1000000000000 2000000000000"]


def test_an_id_that_was_too_long_for_a_float_is_refused(cli, tmp_path):
    log = write_log(tmp_path / "a.csv", one_user(["9007199254740994.0", "1.0"]))
    assert "too short for all its digits" in refusal_of(cli, log, *EVENTS)


def test_an_exponent_that_lost_no_digit_is_written_out(cli, tmp_path):
    log = write_log(tmp_path / "a.csv", one_user(["1.234567E7", "1e+05", "4.006381333931E+12", "100000"]))
    assert groups_in(cli, log, *EVENTS) == ["12345670 100000 4006381333931 100000"]


def test_ids_that_differ_in_nothing_visible_are_one_unless_they_must_be_exact(cli, tmp_path):
    items = ["café mug", " café mug ", "café\u00a0mug", "cafe\u0301 mug"]
    log = write_log(tmp_path / "a.csv", one_user(items))
    assert cli("preview", log, *EVENTS, "--json").json["commonest"] == {"café mug": 4}
    assert cli("preview", log, *EVENTS, "--id-spelling", "exact", "--json").json["rows"] == [items]


def test_marks_between_thousands_are_removed_unless_they_may_be_points(cli, tmp_path):
    log = write_log(tmp_path / "a.csv", one_user(['"1,503"', "1\u00a0503", "1503", '"1,50"']))
    assert groups_in(cli, log, *EVENTS) == ["1503 1503 1503 1,50"]
    log = write_log(tmp_path / "b.csv", one_user(["1.503", "999"]))
    assert "If that means 1234" in cli("preview", log, *EVENTS).err


@pytest.mark.parametrize(
    ("first_spelling", "flags", "later_spelling", "expected"),
    [
        (str, (), as_float, ITEMS),
        ("{} ".format, ("--id-spelling", "exact"), "{} ".format, [f"{item} " for item in ITEMS]),
        (as_float, ("--id-spelling", "exact"), str, list(map(as_float, ITEMS))),
    ],
    ids=["integers", "padded, as earlier releases stored them", "floats, likewise"],
)
def test_a_lake_and_its_model_keep_the_spelling_that_they_have(
    cli, tmp_path, first_spelling, flags, later_spelling, expected
):
    lake = tmp_path / "lake"
    first = write_log(tmp_path / "1.csv", shoppers(spell=first_spelling))
    later = write_log(tmp_path / "2.csv", shoppers(14, later_spelling, START + 86_400))
    cli("ingest", lake, first, "--batch", "first", *EVENTS, *flags)
    assert "is unchanged" in cli("ingest", lake, first, "--batch", "first", *EVENTS).err
    cli("ingest", lake, later, "--batch", "later", *EVENTS)
    names = write_log(tmp_path / "names.csv", [(later_spelling(item), "mug") for item in ITEMS], "item,name")
    cli("refresh", lake, *QUICK_FLAGS, "--attributes", names)
    assert sorted(pmivec.load(lake).words) == expected
    cli("evaluate", lake, "--held-out", later)


def test_a_lake_of_versions_keeps_a_night_s_round_ones(cli, tmp_path):
    lake = tmp_path / "lake"
    for night, items in enumerate([["1.0", "1.1", "2.0"], ["1.0", "2.0"]]):
        cli("ingest", lake, write_log(tmp_path / f"{night}.csv", one_user(items)), "--batch", night, *EVENTS)
    cli("refresh", lake, *QUICK_FLAGS)
    assert sorted(pmivec.load(lake).words) == ["1.0", "1.1", "2.0"]


def test_one_fraction_in_each_file_does_not_hide_two_spellings(cli, tmp_path):
    write_log(tmp_path / "1.csv", one_user(["501", "502", "12.5"]))
    write_log(tmp_path / "2.csv", one_user(["501.0", "502.0", "12.5"]))
    assert "--id-spelling integer" in refusal_of(cli, tmp_path, *EVENTS)


def test_a_lake_with_a_fraction_among_its_ids_still_joins_spellings_and_refuses_rounded_ones(cli, tmp_path):
    def ingest(name, items):
        return cli.run(
            "ingest",
            tmp_path / "lake",
            write_log(tmp_path / f"{name}.csv", one_user(items)),
            "--batch",
            name,
            *EVENTS,
        )

    assert ingest("floats", ["501.0", "502.0", "12.5"]).code == 0
    assert ingest("integers", ["501", "502"]).code == 0
    assert "rounded by a spreadsheet" in ingest("rounded", ["501", "4.00500E+12"]).err
    cli("refresh", tmp_path / "lake", *QUICK_FLAGS)
    assert sorted(pmivec.load(tmp_path / "lake").words) == ["12.5", "501.0", "502.0"]


def test_padded_barcodes_are_found_after_short_ids_and_the_cure_works(cli, tmp_path):
    log = write_log(tmp_path / "a.csv", one_user(["501", "502", "4006410000000", "4006310000000"]))
    assert "--id-spelling exact" in refusal_of(cli, log, *EVENTS)
    assert groups_in(cli, log, *EVENTS, "--id-spelling", "exact") == ["501 502 4006410000000 4006310000000"]


def test_full_width_digits_are_plain_ones(cli, tmp_path):
    log = write_log(tmp_path / "a.csv", [("１０１", "A５", 1), ("101", "A5", 2)])
    assert groups_in(cli, log, *EVENTS) == ["A5 A5"]
