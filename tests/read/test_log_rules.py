"""What only a whole log can tell: the units and placeholders of its times, its giants, and its lone items."""

import datetime as dt
from unittest.mock import Mock

import pytest
from exports import EVENTS, START, groups_in, one_user, refusal_of, shoppers, write_log
from helpers import QUICK_FLAGS, stored_weights, write_parquet

import pmivec_spark as pmivec

MIXED_UNITS = [
    START * 10**9,
    (START + 1) * 1000,
    "2026-03-01 10:00:02",
    (START + 3) * 10**6,
    START + 4,
    20260301100005,
]


@pytest.mark.parametrize("gap", [(), ("--gap", "30m")])
@pytest.mark.parametrize("file_count", [1, 6])
def test_times_in_several_units_sort_together(cli, tmp_path, gap, file_count):
    rows = one_user("abcdef", MIXED_UNITS)
    for number in range(file_count):
        write_log(tmp_path / f"{number}.csv", rows[number::file_count])
    assert groups_in(cli, tmp_path, *EVENTS, *gap) == ["a b c d e f"]


def test_a_bare_gap_is_in_the_column_s_one_unit_and_is_refused_among_several(cli, tmp_path):
    millis = write_log(tmp_path / "a.csv", one_user("abc", [START * 1000 + step for step in (0, 400, 1000)]))
    assert groups_in(cli, millis, *EVENTS, "--gap", 500) == ["a b", "c"]
    mixed = write_log(tmp_path / "b.csv", one_user("abcdef", MIXED_UNITS))
    assert "Give --gap a unit" in refusal_of(cli, mixed, *EVENTS, "--gap", 500)


@pytest.mark.parametrize(
    "numbers",
    [
        [-1, 0, 1, 2],
        [0, 20_000, 46_082, 20_260_199],
        [0, 4 * 10**9, 5 * 10**10, 4 * 10**11],
        [5, 20_260_301, 10**8, 10**9],
    ],
)
def test_sequence_numbers_only_sort(cli, tmp_path, numbers):
    assert groups_in(cli, write_log(tmp_path / "a.csv", one_user("abcd", numbers)), *EVENTS) == ["a b c d"]


@pytest.mark.parametrize(
    ("first", "placeholder", "last"),
    [
        *(
            ("2026-03-01 10:00", placeholder, "2026-03-01 10:01")
            for placeholder in (
                *("0000-00-00 00:00:00", "0000-00-00", "0001-01-01T00:00:00Z", "1970-01-01 01:00:00", "0"),
                *(
                    "1969-12-31T19:00:00-05:00",
                    "1900-01-01",
                    "1899-12-30 00:00",
                    "9999-12-31 23:59:59",
                    "-infinity",
                ),
            )
        ),
        *(
            ("3/14/2026", placeholder, "3/15/2026")
            for placeholder in ("00/00/0000", "1/0/1900", "1/1/0001", "1/1/1970")
        ),
        *((START, placeholder, START + 1) for placeholder in (0, -1, "0.0", -62135596800, 253402300799)),
        (20260301, "00000000", 20260302),
    ],
)
def test_a_placeholder_among_recent_times_is_missing(cli, tmp_path, first, placeholder, last):
    log = write_log(tmp_path / "a.csv", one_user("axb", [first, placeholder, last]))
    preview = cli("preview", log, *EVENTS, "--json").json
    assert preview["rows"] == [["a", "b"]]
    assert preview["dropped"] == {"rows with nothing in the --order-by column": 1}


def test_a_basket_keeps_an_item_whose_time_is_a_placeholder_and_training_counts_a_sequence_s(cli, tmp_path):
    times = [dt.datetime(2026, 3, 1), dt.datetime(1970, 1, 1), dt.datetime(2026, 3, 2)]
    log = write_parquet(tmp_path / "a.parquet", user=["u"] * 3, item=list("axb"), time=times)
    assert groups_in(cli, log, *EVENTS, "--baskets") == ["a x b"]
    said = cli("train", log, *EVENTS, *QUICK_FLAGS, "--out", tmp_path / "model")
    assert "1 rows with nothing in the --order-by column" in said.err


def test_the_dates_of_a_log_that_reaches_far_back_are_all_times(cli, tmp_path):
    log = write_log(
        tmp_path / "a.csv", one_user("abcd", ["1900-01-01", "1955-06-01", "1970-01-01", "2026-03-01"])
    )
    assert groups_in(cli, log, *EVENTS) == ["a b c d"]


def test_a_spreadsheet_s_days_sort_as_they_are_and_need_their_unit_for_a_gap(cli, tmp_path):
    log = write_log(tmp_path / "a.csv", one_user("abc", [46082.41667, 46082.42014, 46085.625]))
    assert groups_in(cli, log, *EVENTS) == ["a b c"]
    assert "add --time-unit days" in refusal_of(cli, log, *EVENTS, "--gap", "30m")
    assert groups_in(cli, log, *EVENTS, "--gap", "30m", "--time-unit", "days") == ["a b", "c"]
    assert groups_in(cli, log, *EVENTS, "--time-unit", "days", "--hold-out-after", "2026-03-01") == ["a b"]


def test_several_columns_order_the_events_and_only_a_tie_in_all_makes_a_step(cli, tmp_path):
    rows = [
        ("u", "a", 10, 1),
        ("u", "b", 2, 10),
        ("u", "c", 2, 9),
        ("u", "d", 2, 9),
        ("u", "e", 1, 11),
        ("u", "f", 1, ""),
    ]
    log = write_log(tmp_path / "a.csv", rows, "user,item,time,place")
    assert groups_in(cli, log, *EVENTS, "--order-by", "place") == ["e c d b a"]
    numbered = write_log(tmp_path / "b.csv", one_user("ecdba", [1, 2, 2, 3, 4]))
    settings = {"column": "item", "group_by": "user", "dim": 2, "passes": 1}
    by_two = pmivec.train(log, tmp_path / "two", order_by=["time", "place"], **settings)
    by_one = pmivec.train(numbered, tmp_path / "one", order_by="time", **settings)
    assert stored_weights(by_two) == stored_weights(by_one)


def test_a_pause_is_measured_by_a_date_and_a_time_of_day_together(cli, tmp_path):
    rows = [
        ("u", "a", "2026-03-01", "9:00"),
        ("u", "b", "2026-03-01", "23:50"),
        ("u", "c", "2026-03-02", "0:10"),
    ]
    log = write_log(tmp_path / "a.csv", rows, "user,item,time,clock")
    assert groups_in(cli, log, *EVENTS, "--order-by", "clock", "--gap", "30m") == ["a", "b c"]


def with_large_users(folder, sizes):
    """The large users' events are in both files. Only they have the items x and y."""
    large = [(user, "xy"[event % 2], START + event) for user, size in sizes.items() for event in range(size)]
    write_log(folder / "1.csv", shoppers() + large[::2])
    write_log(folder / "2.csv", large[1::2])
    return folder


@pytest.mark.parametrize("sizes", [{"0": 30}, {"4711": 60}, {"-1": 40, "guest": 50}], ids=str)
def test_a_group_that_dwarfs_all_others_is_named_and_shapes_nothing(cli, tmp_path, sizes):
    log = with_large_users(tmp_path / "log", sizes)
    said = cli("train", log, *EVENTS, *QUICK_FLAGS, "--out", tmp_path / "model")
    assert f"{sum(sizes.values())} rows of a group that dwarfs all others" in said.err
    for user, size in sizes.items():
        warning = f"Left out the group '{user}' of user, which has {size} of"
        assert warning in said.err
        assert warning in cli("preview", log, *EVENTS).err
        assert warning in cli("ingest", tmp_path / f"lake{user}", log, "--batch", "a", *EVENTS).err
    assert "x" not in pmivec.load(tmp_path / "model")
    assert "x" in cli("preview", log, *EVENTS, "--keep-giant-groups", "--json").json["commonest"]


@pytest.mark.parametrize("sizes", [{"4711": 45}, {"4711": 200, "4712": 30}, {"0": 8}], ids=str)
def test_a_user_who_is_merely_large_is_kept(cli, tmp_path, sizes):
    preview = cli("preview", with_large_users(tmp_path, sizes), *EVENTS, "--json").json
    assert preview["dropped"] == {}


def test_an_ordinary_log_s_groups_are_not_counted(cli, tmp_path, monkeypatch):
    """Counting them would cost a job on Spark."""
    count_groups = Mock()
    monkeypatch.setattr("pmivec_spark.read.events.events_stage._count_groups", count_groups)
    cli("count", with_large_users(tmp_path / "log", {"4711": 20}), *EVENTS, "--out", tmp_path / "counts")
    count_groups.assert_not_called()


def test_groups_of_one_item_are_refused_as_such(cli, tmp_path):
    log = write_log(tmp_path / "a.csv", [(order, order % 2, order) for order in range(4)])
    for baskets in ((), ("--baskets",)):
        assert "Every group has one item left" in refusal_of(cli, log, *EVENTS, *baskets)
    assert "Every group has one item left" in cli.refuses("train", log, *EVENTS, "--out", tmp_path / "model")

    lake = tmp_path / "lake"
    assert "Every group has one item left" in cli.refuses("ingest", lake, log, "--batch", "a", *EVENTS)
    cli("ingest", lake, write_log(tmp_path / "b.csv", shoppers()), "--batch", "busy", *EVENTS)
    assert "warning: Every group has one" in cli("ingest", lake, log, "--batch", "quiet", *EVENTS).err


def test_a_filter_that_leaves_each_order_its_first_row_is_blamed(spark, cli, tmp_path):
    rows = [(order, item, status) for order in range(3) for item, status in (("a", "paid"), ("b", ""))]
    log = write_log(tmp_path / "a.csv", rows, "name,item,status")
    flags = ("--group-by", "name", "--baskets", "--where", "status = 'paid'", "--out", tmp_path / "model")
    assert "one item left, so there are no pairs. --where tests each row" in cli.refuses("train", log, *flags)


@pytest.mark.parametrize("route", ["local", "cluster"], indirect=True)
def test_on_spark_a_filtered_log_and_its_histories_are_read_by_the_same_rules(spark, route, cli, tmp_path):
    rows = [(*row, 2) for row in shoppers(spell="{}.0".format)]
    rows += [(0, "x", (START + event) * 1000, 2) for event in range(40)]
    rows += [(1, "501", 0, 2), ("NULL", "501", START, 2), (1, "y", START, "NULL")]
    log = write_log(tmp_path / "log.dat", rows, header=None, separator="::")
    flags = ("--column-names", "user,item,time,n", "--order-by", "n", "--where", "n > 1", *QUICK_FLAGS)
    dropped = "1 rows with no group; 1 rows with nothing in the --order-by column"
    assert (
        f"{dropped}; 40 rows of a group"
        in cli("train", log, *EVENTS, *flags, "--out", tmp_path / "model").err
    )

    assert dropped in cli("recommend-table", tmp_path / "model", log, "--out", tmp_path / "table").err
    users = {row["user"] for row in spark.read.parquet(str(tmp_path / "table")).collect()}
    assert users == {str(user) for user in range(13)}
    assert dropped in cli("evaluate", tmp_path / "model", "--log", log).err
    cli("evaluate", tmp_path / "model", "--held-out", log, "--where", "n > 1")


def test_a_stray_small_number_does_not_make_day_numbers_seconds(cli, tmp_path):
    log = write_log(tmp_path / "a.csv", one_user("abcdefghijkl", [1, *range(46_082, 46_093)]))
    assert "--time-unit days" in refusal_of(cli, log, *EVENTS, "--gap", "30m")


def test_a_time_unit_leaves_the_other_units_of_a_mixed_column_their_own(cli, tmp_path):
    unix = write_log(tmp_path / "a.csv", one_user("abc", [START, (START + 1) * 1000, START + 2]))
    for unit in ("s", "ms"):
        assert groups_in(cli, unix, *EVENTS, "--time-unit", unit) == ["a b c"]
    with_days = write_log(tmp_path / "b.csv", one_user("abc", [46_081.5, START, 46_090.1]))
    assert "--time-unit days" in refusal_of(cli, with_days, *EVENTS)
    assert groups_in(cli, with_days, *EVENTS, "--time-unit", "days") == ["a b c"]


@pytest.mark.parametrize(
    ("group", "is_left_out"), [("guest@shop.example,1", True), ("0,1", True), ("77,0", False)]
)
def test_which_ids_make_a_large_group_suspect(cli, tmp_path, group, is_left_out):
    rows = [(f"{user},1", item, time) for user, item, time in shoppers(count=6)]
    rows += [(group, 500 + step % 7, START + step) for step in range(40)]
    log = write_log(tmp_path / "a.csv", rows, header="user,session,item,time")
    said = cli("preview", log, "--column", "item", "--group-by", "user,session", "--order-by", "time")
    assert ("40 rows of a group that dwarfs" in said.out) == is_left_out
