"""Event logs, read and grouped without Spark."""

import datetime as dt
import json
from collections import Counter
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

from pmivec_spark import InputError, config
from pmivec_spark.arrays import batch_of, strings
from pmivec_spark.counting import labels
from pmivec_spark.counting.pairs import Keys, folded, merge
from pmivec_spark.counting.vocabulary import WordCounts, merge_words, pairs_in
from pmivec_spark.lake.counts.condensing import condense, digest
from pmivec_spark.read import pieces
from pmivec_spark.read.events import grouping, logs, times
from pmivec_spark.read.formats.json_lines import json_rows
from pmivec_spark.read.formats.lines import Lines
from pmivec_spark.text.tokenizers import Tokenizer


def settings_of(**chosen):
    return config.resolve(config.given(None, {"group_by": "user", "order_by": "time"} | chosen))


def batch(**columns):
    return batch_of({role: pa.array(values) for role, values in columns.items()})


def grouped(rows, **chosen):
    [[*_, chunk]] = logs.chunks_here([(rows, "log")], settings_of(**chosen))
    return sorted(pa.LargeListArray.from_arrays(chunk.offsets, chunk.words.take(chunk.codes)).to_pylist())


def seconds(values, order=None):
    found = times.read(pa.array(values), "time", True)[0]
    found = times.applied(found, times.calendar(set(found.spelled.tolist()), order, "time"))
    return (found.whole + found.part / 1e9).tolist()


def detailed(chunks):
    words = (
        merge_words(WordCounts(chunk.words, chunk.occurrences) for chunk in chunks).most_frequent(None).words
    )
    merged = merge((Keys.of(pairs, len(words)) for pairs in pairs_in(chunks, words)), len(words))
    names, found = words.to_pylist(), {}
    for a, b, weight, detail in zip(*map(list, folded(merged, chunks[0].second_weight_kind)), strict=True):
        found[names[a], names[b]] = weight, detail
        found[names[b], names[a]] = (
            weight,
            weight - detail if chunks[0].second_weight_kind == "forward" else detail,
        )
    return found


MOMENT = dt.datetime(2026, 1, 31, 14, 30, tzinfo=dt.timezone.utc)
EPOCH = int(MOMENT.timestamp())


@pytest.mark.parametrize("value", [
    "2026-01-31 14:30", "2026-01-31T14:30:00Z", "2026-01-31T16:00:00.000+01:30", "2026/1/31 2:30 PM", "31/01/2026 14:30",
    "1/31/2026 2:30:00 pm", "31.01.2026, 14:30", "31 Jan 2026 14:30", "January 31, 2026 at 2:30 p.m.", "31-Jan-26 14:30",
    "Sat, 31 Jan 2026 14:30:00 GMT", "31/Jan/2026:07:30:00 -0700", "Sat Jan 31 14:30:00 +0000 2026", "2026年1月31日 14:30",
    "2026-01-31 14:30:00 UTC", "20260131143000", 20260131143000, EPOCH, EPOCH * 1000, EPOCH * 10**6, EPOCH * 10**9,
    float(EPOCH), f" {EPOCH}.0", Decimal(EPOCH), MOMENT, MOMENT.replace(tzinfo=None),
], ids=str)  # fmt: skip
def test_one_moment_however_it_is_spelled(value):
    assert seconds([value]) == [EPOCH]


def test_dates_need_one_order_that_fits_them_all():
    day = {n: dt.datetime(2026, *n, tzinfo=dt.timezone.utc).timestamp() for n in ((3, 4), (4, 3), (4, 13))}
    assert seconds(["03/04/2026", "13/04/2026"]) == [day[4, 3], day[4, 13]]
    assert seconds(["03/04/2026 12:00 AM", "04/13/2026"]) == [day[3, 4], day[4, 13]]
    assert (
        seconds(["03/04/26"], "mdy") == seconds([dt.date(2026, 3, 4)]) == seconds([20260304]) == [day[3, 4]]
    )
    for values, cause in (
        (["03/04/2026", "05/04/2026"], "03/04/2026.*--date-order dmy or mdy"),
        (["13/04/2026", "04/13/2026"], "the same way"),
        (["2026-02-30"], "no date"),
        (["Jan 31 14:30"], "'Jan 31'"),
        (["2026-01-31 14:30 EST"], "EST"),
        (["2026-01-31 25:00"], "25:00"),
        (["soon"], "'soon'"),
    ):
        with pytest.raises(InputError, match=cause):
            seconds(values)


def test_groups_follow_time_and_pauses():
    rows = batch(item=list("dcbaef"), group0=[1, 1, 1, 1, 1, 2], order=["10", "9", "8", "1810", "3611", "5"])
    assert grouped(rows) == [list("bcdae"), ["f"]]
    assert grouped(rows, gap="30m") == grouped(rows, gap=1800) == [list("bcda"), ["e"], ["f"]]
    two = batch(
        item=list("abc"), group0=["x", "xy", "x"], group1=["yz", "z", "yz"], order=[2**62 + 1, 0, 2**62]
    )
    assert grouped(two, group_by=["user", "day"]) == [["b"], ["c", "a"]]


@pytest.mark.parametrize(("values", "ids"), [
    (["007", "Sku-A0 ", "7"], ["007", "Sku-A0 ", "7"]),
    (pa.array([2**64 - 1, 1], pa.uint64()), ["18446744073709551615", "1"]),
    ([17850.0, float("nan"), 1e15], ["17850", "1000000000000000"]),
    ([Decimal("120.00"), Decimal("0.00")], ["120", "0"]),
])  # fmt: skip
def test_ids_stay_as_given(values, ids):
    assert grouped(batch(item=values, group0=[0.0] * len(values), order=range(len(values)))) == [ids]


@pytest.mark.parametrize(("values", "cause"), [([1.5], "no whole"), ([2.0**60], "too large"), (["['a', 'b']", "[1]", "[]"], "lists")])  # fmt: skip
def test_ids_that_cannot_be_trusted_are_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        grouped(batch(item=values, group0=[0] * len(values), order=range(len(values))))


def test_json_numbers_widen():
    rows = [{"item": 1, "user": 7, "time": 1}, {"item": 2**64 - 1, "user": 7.0, "time": 0.5}]
    lines = strings([json.dumps(row) + "\n" for row in rows])
    assert grouped(*json_rows(Lines(lines, "log"), settings_of())) == [[str(2**64 - 1), "1"]]


def test_rows_that_lack_something_are_counted_and_the_commonest_label_wins():
    rows = batch(
        item=["a", "a", "a", "b", None, " ", "a", "a"], group0=["u", "u", "u", "u", "u", "u", "", "u"],
        order=["1", "2", "3", "4", "5", "6", "7", ""], label=["damaged", "Mug ", "Mug", None, "x", "x", "x", "x"],
    )  # fmt: skip
    read = logs.parse(rows, "log", settings_of(label="name")).read
    assert [read.tally[f"{what}_rows"] for what in ("itemless", "groupless", "untimed")] == [2, 1, 1]
    ids, names = labels.chosen(merge_words(labels.in_chunks([read])), strings(["b", "a"]))
    assert (ids.tolist(), names.to_pylist()) == ([1], ["Mug"])


LOGS = st.lists(
    st.tuples(st.sampled_from("abcdefg"), st.integers(0, 2), st.integers(0, 9)), min_size=2, max_size=40
)


@given(LOGS, st.booleans(), st.integers(1, 39))
def test_counts_are_the_reference_s_however_the_log_is_cut_and_trimmed(log, baskets, cut):
    settings = settings_of(baskets=baskets, window=3, damp=4, max_group=6)
    parts, chunks = [], []
    for own in filter(None, (log[cut:], log[:cut])):
        item, user, time = zip(*own, strict=True)
        kept, left_out = grouping.trimmed(
            logs.parse(batch(item=item, group0=user, order=time), "", settings).events, settings
        )
        parts, chunks = [*parts, kept], [*chunks, left_out]
    kept, left_out = grouping.trimmed(grouping.joined(parts), settings)
    chunks = list(filter(None, [grouping.to_chunk(kept, settings, None), left_out, *chunks]))

    seen, rows = Counter(), []
    for user in range(3):
        times_and_items = [(t, i) for i, u, t in log if u == user]
        if baskets:
            rows.append(sorted({item for _, item in times_and_items}))
            seen.update(rows[-1])
            continue
        # A step makes pairs if fewer than --max-group events follow it. Each event of another just counts.
        recent = sorted({t for t, _ in times_and_items if sum(later > t for later, _ in times_and_items) < 6})
        rows.append([{item for t, item in times_and_items if t == time} for time in recent])
        seen.update(item for step in rows[-1] for item in step)
        seen.update(item for t, item in times_and_items if t not in recent)

    counts = merge_words(WordCounts(chunk.words, chunk.occurrences // 1000) for chunk in chunks)
    assert dict(zip(counts.words.to_pylist(), counts.counts, strict=True)) == seen
    expected = reference.item_weights(rows, 3, 4, True) if baskets else reference.step_weights(rows, 3, 4)
    assert detailed(chunks) == detailed(list(condense(chunks))) == expected


@given(
    LOGS, st.permutations("abcdefg"), st.sampled_from([{}, {"max_group": 5}, {"gap": 2}, {"max_basket": 2}])
)
def test_renaming_the_ids_changes_no_count_and_no_hidden_item(log, names, chosen):
    def counted(renamed):
        item, user, time = zip(*log, strict=True)
        rows = batch(item=[renamed[each] for each in item], group0=user, order=time)
        [chunks] = logs.chunks_here([(rows, "")], settings_of(hold_out_last=True, window=3, **chosen))
        original = {new: old for old, new in renamed.items()}
        pairs = {(original[a], original[b]): weights for (a, b), weights in detailed(chunks).items()}
        cases = [
            [sorted(map(original.get, trial[part])) for part in ("history", "hidden")]
            for trial in chunks[-1].cases.to_pylist()
        ]
        return pairs, sorted(cases)

    assert counted(dict(zip("abcdefg", names, strict=True))) == counted({name: name for name in "abcdefg"})


def test_a_step_has_no_direction_and_is_hidden_whole():
    rows = batch(item=list("bbacde"), group0=[0] * 6, order=[1, 1, 1, 2, 3, 3])
    [chunks] = logs.chunks_here([(rows, "")], settings_of(window=2, hold_out_last=True))
    found = detailed(chunks)
    assert (found["a", "b"], found["a", "c"], found["b", "c"]) == ((2000, 1000), (1500, 1500), (1500, 1500))
    [trial] = chunks[-1].cases.drop_columns("draw").to_pylist()
    assert trial == {"history": ["a", "b", "c"], "tied": [False, True, False], "hidden": ["d", "e"]}
    assert chunks[-1].tally["repeated_items"] + chunks[-1].tally["held_out_items"] == 3


def test_a_basket_that_spans_the_hold_out_date_hides_no_item_that_was_trained_on():
    items = [f"{letter}{user}" for user in range(10) for letter in "abcd"]
    rows = batch(item=items, group0=np.repeat(range(10), 4), order=[1, 1, 9, 9] * 10)
    [[*_, chunk]] = logs.chunks_here([(rows, "")], settings_of(baskets=True, hold_out_after=5))
    assert len(chunk.cases) == 10 and {item[0] for [item] in chunk.cases["hidden"].to_pylist()} <= {
        "c",
        "d",
    }


def test_a_lake_s_digest_tells_the_directions_apart():
    forth, back = (logs.chunks_here([(batch(item=list(row), group0=[0, 0], order=[1, 2]), "")], settings_of())[0] for row in ("ab", "ba"))  # fmt: skip
    assert sum(map(digest, condense(forth))) != sum(map(digest, condense(back)))


def chunk_of(rows, **chosen):
    settings = config.resolve(config.given(None, chosen))
    return pieces.to_chunk(pieces.Piece(batch_of({"value": strings(rows)}), "a.txt"), settings, Tokenizer(settings.counts.tokenizer))  # fmt: skip


def test_a_huge_basket_keeps_its_items_and_makes_no_pairs():
    chunk = chunk_of(["a b c d", "a b"], preset="items", baskets=True, max_basket=3)
    assert (chunk.tally["huge_baskets"], len(chunk.words), set(detailed([chunk]))) == (
        1,
        4,
        {("a", "b"), ("b", "a")},
    )


def test_the_last_item_is_hidden_from_the_counts():
    chunk = chunk_of(["a b c", "d", "a b a"], preset="items", hold_out_last=True)
    assert chunk.cases.drop_columns("draw").to_pylist() == [
        {"history": ["a", "b"], "tied": [False, False], "hidden": ["c"]}
    ]
    assert np.array_equal(chunk.occurrences, [2000, 2000, 0, 1000]) and chunk.tally["held_out_items"] == 2
    one, other = (
        chunk_of([row], preset="items", baskets=True, hold_out_last=True).cases
        for row in ("a b c d", "d c a b")
    )
    assert one["hidden"] == other["hidden"]


@pytest.mark.parametrize(("row", "chosen", "advice"), [
    ("SKU-A0", {}, "--group-by"), ("sku", {"preset": "items"}, "--group-by"), ("SKU-A0 SKU-B1", {}, "--preset items"),
    ("a b 2.5", {}, "--pairs"), ("a1,b2,c3,d4", {"preset": "items"}, "commas"),
    ("The 3 bears [sic] ate 12", {}, None), ("12 7 9 11", {"preset": "items"}, None), ("[verse] la la [end]", {}, None),
])  # fmt: skip
def test_rows_that_look_like_something_else_name_the_flag(row, chosen, advice):
    doubts = [key for key in chunk_of([row] * 3, **chosen).tally if key.startswith("doubt")]
    assert [advice in each for each in doubts] == ([True] if advice else [])


@pytest.mark.parametrize("row", ["['a', 'b']", '["a b","c"]', "[1, 2]", "[1 2 3]", "{a,b}", "('a',)", str(["abc"] * 900)], ids=lambda row: row[:12])  # fmt: skip
def test_lists_written_as_text_are_refused(row):
    with pytest.raises(InputError, match="lists written as text"):
        chunk_of([row] * 3)


@pytest.mark.parametrize(("chosen", "cure"), [
    ({"order_by": None}, "--order-by or --baskets"), ({"gap": "soon"}, "30m"), ({"group_by": None}, "Add --group-by"),
    ({"weight_column": "w"}, "Leave it out"), ({"hold_out": 0.1, "hold_out_last": True}, "only one"),
])  # fmt: skip
def test_flags_that_do_not_go_together(chosen, cure):
    with pytest.raises(InputError, match=cure):
        settings_of(**chosen)
