"""The column of --order-by, in all the ways that people write times."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pmivec_spark import InputError
from pmivec_spark.config import InputSettings, Settings
from pmivec_spark.read.events.date_order import decide_calendar
from pmivec_spark.read.events.timeline import TimeSurvey, decide_timeline, parse_cutoff
from pmivec_spark.read.events.times import read_times

UTC = dt.timezone.utc
MOMENT = dt.datetime(2026, 1, 31, 14, 30, tzinfo=UTC)
UNIX_TIME = int(MOMENT.timestamp())


def seconds(values, order=None, guess=False, **flags):
    settings = Settings.of(order_by="time", gap="30m", date_order=order, **flags)
    times, _has_time = read_times(pa.array(values), "time", settings.input.time_zone)
    times, _has_time = decide_timeline(TimeSurvey.of(times), settings, guess=guess).complete(times)
    return (times.seconds + times.nanos / 1e9).tolist()


def midnight(month, day, year=2026):
    return dt.datetime(year, month, day, tzinfo=UTC).timestamp()


TEXT_SPELLINGS = [
    "2026-01-31 14:30",
    "2026-01-31T14:30:00Z",
    "2026-01-31T16:00:00.000+01:30",
    "2026/1/31 2:30 PM",
    "31/01/2026 14:30",
    "1/31/2026 2:30:00 pm",
    "31.01.2026, 14:30",
    "31 Jan 2026 14:30",
    "January 31, 2026 at 2:30 p.m.",
    "31-Jan-26 14:30",
    "Sat, 31 Jan 2026 14:30:00 GMT",
    "31/Jan/2026:07:30:00 -0700",
    "Sat Jan 31 14:30:00 +0000 2026",
    "2026年1月31日 14:30",
    "2026-01-31 14:30:00 UTC",
    "2026-01-31 15:30:00 CET",
    "2026-01-31 16:30 CEST",
    "2026-01-31 09:30 EST",
    "2026-02-01 01:30 AEDT",
    "Sat Jan 31 15:30:00 CET 2026",
    "31 Jan 2026, 11:30\u202fPM JST",
    "31/01/2026\u00a02:30\u00a0p.\u00a0m.",
    "20260131T143000Z",
    "20260131T1530+0100",
    "20260131_143000",
    "2026-01-31T15:30:00+01:00[Europe/Paris]",
    "2026-01-31T14:30Z[UTC]",
    "2026-01-31T15:30[Europe/Paris]",
    "2026-01-31 09:30:00.000 America/New_York",
    "2026-01-31 08:30:00 -0600 CST",
    "Sat Jan 31 2026 15:30:00 GMT+0100 (Central European Standard Time)",
    "31-JAN-26 02.30.00.000000 PM",
]
OTHER_SPELLINGS = [
    "20260131143000",
    20260131143000,
    202601311430,
    UNIX_TIME,
    UNIX_TIME * 1000,
    UNIX_TIME * 10**6,
    UNIX_TIME * 10**9,
    float(UNIX_TIME),
    f" {UNIX_TIME}.0",
    Decimal(UNIX_TIME),
    MOMENT,
    MOMENT.replace(tzinfo=None),
]


@pytest.mark.parametrize("value", TEXT_SPELLINGS + OTHER_SPELLINGS, ids=str)
def test_one_moment_however_it_is_spelled(value):
    assert seconds([value]) == [UNIX_TIME]


def test_one_column_may_mix_spellings():
    spellings = [
        text for text in TEXT_SPELLINGS if not text.startswith("1/31")
    ]  # The rest put the day first.
    assert seconds(spellings) == [UNIX_TIME] * len(spellings)


ZONES = st.integers(-14 * 60, 14 * 60).map(lambda minutes: dt.timezone(dt.timedelta(minutes=minutes)))


@given(
    st.datetimes(dt.datetime(1000, 1, 2), dt.datetime(9999, 12, 30))
    | st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2099, 12, 31)),
    st.none() | ZONES,
    st.sampled_from(" T"),
)
def test_an_iso_time_is_the_same_alone_and_among_other_spellings(local_time, zone, separator):
    """Arrow parses a column that is all ISO 8601, and our own pattern parses any other."""
    text = local_time.replace(tzinfo=zone).isoformat(separator)
    since_epoch = local_time.replace(tzinfo=zone or UTC) - dt.datetime(1970, 1, 1, tzinfo=UTC)
    expected = (since_epoch // dt.timedelta(seconds=1), local_time.microsecond * 1000)
    for column in ([text], [text, "31 Jan 2026"]):
        times, _has_time = read_times(pa.array(column), "time")
        times = times.with_dates(decide_calendar(set(times.date_codes.tolist()), None, "time"))
        assert (times.seconds[0], times.nanos[0]) == expected


def test_a_leap_second_and_the_end_of_a_day_are_the_next_midnight():
    assert seconds(["2026-01-31 23:59:60", "2026-01-31 24:00"]) == [midnight(2, 1)] * 2


def test_one_date_decides_the_order_of_all():
    assert seconds(["03/04/2026", "13/04/2026"]) == [midnight(4, 3), midnight(4, 13)]
    assert seconds(["03/04/2026 12:00 AM", "04/13/2026"]) == [midnight(3, 4), midnight(4, 13)]


def test_a_date_alone_is_its_midnight():
    assert seconds(["03/04/26"], "mdy") == [midnight(3, 4)]
    assert seconds([dt.date(2026, 3, 4)]) == [midnight(3, 4)]
    assert seconds([20260304]) == [midnight(3, 4)]


def test_two_digit_years_run_from_1969_to_2068():
    assert seconds(["03/04/69", "03/04/68"], "mdy") == [midnight(3, 4, 1969), midnight(3, 4, 2068)]


def test_an_order_need_not_be_known_if_it_changes_nothing_or_may_be_guessed():
    assert seconds(["03/03/2026"]) == [midnight(3, 3)]
    assert seconds(["03/04/2026"], guess=True) == [midnight(4, 3)]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["03/04/2026", "05/04/2026"], "03/04/2026.*--date-order dmy or mdy"),
        (["13/04/2026", "04/13/2026"], "the same way"),
        (["2026-02-30"], "no date"),
        (["2026-02-30 14:30"], "no date"),
        ([20260230], "20260230 .* no date"),
        (["Jan 31 14:30"], "'Jan 31 14:30'"),
        (["2026-01-31 14:30 CST"], "zone CST.*'2026-01-31 14:30 CST'.*--time-zone America/Chicago"),
        (["2026-01-31 14:30 XYZT"], "unknown zone XYZT"),
        (["2026-01-31 14:30 Europe/Atlantis"], "unknown zone Europe/Atlantis"),
        (["03/04/2026 14:30 Europe/Paris"], "beyond doubt"),
        (["1.77236E+12"], r"1\.77236E\+12, were rounded by a spreadsheet"),
        (["1,77236E+12"], "rounded by a spreadsheet"),
        (["1.77236e+09"], "rounded by a spreadsheet"),
        (["46053.5"], "--time-unit days"),
        ([46053, 0], "--time-unit days"),
        (["46053.5", "2026-01-31"], "both dates and numbers"),
        (["2026-01-31 25:00"], "25:00"),
        (["soon"], "'soon'"),
    ],
)
def test_doubtful_times_are_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        seconds(values)


def test_a_region_s_offset_follows_its_summer_time():
    around_the_change = ["2026-03-29 01:59 Europe/Paris", "2026-03-29 03:00 Europe/Paris"]
    assert seconds(around_the_change) == [midnight(3, 29) + 3540, midnight(3, 29) + 3600]


def test_the_time_zone_says_whose_abbreviation_it_is():
    assert seconds(["2026-01-31 08:30 CST"], time_zone="America/Chicago") == [UNIX_TIME]
    assert seconds(["2026-01-31 22:30 CST"], time_zone="Asia/Shanghai") == [UNIX_TIME]


def test_the_time_unit_says_what_a_number_counts():
    assert seconds(["46053.604166666664", "46053,5"], time_unit="days") == [UNIX_TIME, UNIX_TIME - 9000]
    assert seconds([46053.5], time_unit="s") == [46053.5]
    assert seconds([20260131], time_unit="ms") == [20260.131]


def test_an_exponent_that_lost_no_digit_is_read():
    assert seconds(["1.7698698E9", "1.769869801E+09"]) == [UNIX_TIME, UNIX_TIME + 1]


def test_missing_times_are_masked():
    column = pa.array(["NULL", "7", None, " ", "\\N", "NaT"])
    times, has_time = read_times(column, "time")
    assert has_time.tolist() == [False, True, False, False, False, False]
    assert times.seconds[has_time].tolist() == [7]


def test_a_cutoff_that_is_a_date_includes_its_whole_day():
    last_nanosecond = (midnight(2, 1) - 1, 999_999_999)
    assert last_nanosecond <= parse_cutoff("2026-01-31", InputSettings(), True) < (midnight(2, 1), 0)
    assert parse_cutoff("2026-01-31 00:00", InputSettings(), True) == (midnight(1, 31), 0)
    assert parse_cutoff("2.5", InputSettings(), False) == (2, 500_000_000)
