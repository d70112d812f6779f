"""Event logs, read and grouped without Spark."""

import json
from collections import Counter
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from item_pairs import weights_by_items

from pmivec_spark import InputError, config
from pmivec_spark.arrays import batch_of, strings
from pmivec_spark.counting import labels
from pmivec_spark.counting.vocabulary import WordCounts, merge_words
from pmivec_spark.counting.word_index import WordIndex
from pmivec_spark.lake.counts.condensing import condense, digest
from pmivec_spark.read.events import grouping, logs
from pmivec_spark.read.events.log_rules import chunks_in_process
from pmivec_spark.read.formats.json_lines import parse_lines
from pmivec_spark.read.formats.lines import Lines


def settings_of(**flags):
    return config.resolve(config.given(None, {"group_by": "user", "order_by": "time"} | flags))


def batch(**columns):
    return batch_of({role: pa.array(values) for role, values in columns.items()})


def one_user_s_rows(items):
    return batch(item=items, group0=[0.0] * len(items), order=range(len(items)))


def chunks_of(rows, **flags):
    """The last chunk has the groups. Those before it have only tallies and counts."""
    [chunks] = chunks_in_process([(rows, "log")], settings_of(**flags))
    return chunks


def grouped(rows, **flags):
    chunk = chunks_of(rows, **flags)[-1]
    return sorted(pa.LargeListArray.from_arrays(chunk.offsets, chunk.words.take(chunk.codes)).to_pylist())


def test_groups_follow_time_and_pauses():
    rows = batch(item=list("dcbaef"), group0=[1, 1, 1, 1, 1, 2], order=["10", "9", "8", "1810", "3611", "5"])
    assert grouped(rows) == [list("bcdae"), ["f"]]
    assert grouped(rows, gap="30m") == [list("bcda"), ["e"], ["f"]]
    assert grouped(rows, gap=1800) == [list("bcda"), ["e"], ["f"]]


def test_two_columns_name_a_group_and_large_times_stay_exact():
    rows = batch(
        item=list("abc"), group0=["x", "xy", "x"], group1=["yz", "z", "yz"], order=[2**62 + 1, 0, 2**62]
    )
    assert grouped(rows, group_by=["user", "day"]) == [["b"], ["c", "a"]]


def test_fractions_of_a_second_sort_among_times_that_span_centuries():
    rows = batch(item=list("abcd"), group0=[0] * 4, order=[1e12, 0.75, 0.25, -1e12])
    assert grouped(rows) == [list("dcba")]


def test_a_date_in_one_batch_decides_the_order_in_another():
    ambiguous = batch(item=["a", "b"], group0=[0, 0], order=["03/04/2026", "04/03/2026"])
    for deciding_date, expected in (("13/12/2026", ["b", "a", "c"]), ("12/13/2026", ["a", "b", "c"])):
        deciding = batch(item=["c"], group0=[0], order=[deciding_date])
        [chunks] = chunks_in_process([(ambiguous, "one"), (deciding, "two")], settings_of())
        assert chunks[-1].words.take(chunks[-1].codes).to_pylist() == expected


@pytest.mark.parametrize(
    ("values", "ids"),
    [
        (["007", "Sku-A0", "7"], ["007", "Sku-A0", "7"]),
        (pa.array([2**64 - 1, 1], pa.uint64()), ["18446744073709551615", "1"]),
        ([17850.0, float("nan"), 1e15], ["17850", "1000000000000000"]),
        ([Decimal("120.00"), Decimal("0.00")], ["120", "0"]),
        ([Decimal("0.0000001"), Decimal("0.0000000"), Decimal("1.0000000")], ["1E-7", "0", "1"]),
    ],
)
def test_ids_stay_as_given(values, ids):
    assert grouped(one_user_s_rows(values)) == [ids]


@pytest.mark.parametrize(
    ("values", "cause"),
    [([1.5], "no whole"), ([2.0**60], "too large"), (["['a', 'b']", "[1]", "[]"], "lists")],
)
def test_ids_that_cannot_be_trusted_are_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        grouped(one_user_s_rows(values))


def test_json_numbers_widen():
    records = [{"item": 1, "user": 7, "time": 1}, {"item": 2**64 - 1, "user": 7.0, "time": 0.5}]
    lines = strings([json.dumps(record) + "\n" for record in records])
    [rows] = parse_lines(Lines(lines, "log"), settings_of())
    assert grouped(rows) == [[str(2**64 - 1), "1"]]


def test_rows_that_lack_something_are_counted_and_the_commonest_label_wins():
    rows = batch(
        item=["a", "a", "a", "b", None, " ", "a", "a"],
        group0=["u", "u", "u", "u", "u", "u", "", "u"],
        order=["1", "2", "3", "4", "5", "6", "7", ""],
        label=["damaged", "Mug ", "Mug", None, "x", "x", "x", "x"],
    )
    read = logs.parse(rows, "log", settings_of(label="name")).tally_chunk
    assert read.tally["itemless_rows"] == 2
    assert read.tally["groupless_rows"] == 1
    assert read.tally["untimed_rows"] == 1
    vocabulary = WordIndex.of(strings(["b", "a"]))
    ids, names = labels.commonest_labels(merge_words(labels.in_chunks([read])), vocabulary)
    assert ids.tolist() == [1]
    assert names.to_pylist() == ["Mug"]


class Event(NamedTuple):
    item: str
    user: int
    time: int


ITEMS = "abcdefg"
USERS = range(3)
EVENTS = st.builds(Event, st.sampled_from(ITEMS), st.sampled_from(USERS), st.integers(0, 9))
LOGS = st.lists(EVENTS, min_size=2, max_size=40)


def rows_of(log):
    return batch(
        item=[event.item for event in log],
        group0=[event.user for event in log],
        order=[event.time for event in log],
    )


def chunks_trimmed_twice(parts, settings):
    """Trim each part, as a sender does, and then their union, as a receiver does."""
    sent = []
    left_out = []
    for part in parts:
        events, cut = grouping.trim_long_groups(logs.parse(rows_of(part), "", settings).events, settings)
        sent.append(events)
        left_out.append(cut)
    events, cut = grouping.trim_long_groups(grouping.concatenate(sent), settings)
    left_out.append(cut)
    return [grouping.to_chunk(events, settings, None), *filter(None, left_out)]


def expected_baskets(log):
    """Each user's basket, and each item's count."""
    baskets = [sorted({event.item for event in log if event.user == user}) for user in USERS]
    return baskets, Counter(item for basket in baskets for item in basket)


def expected_sequences(log, max_group):
    """Each user's steps that make pairs, and each item's count.

    A step makes pairs if fewer than --max-group events follow it. Each event of an older step just counts.
    """
    sequences = []
    counts = Counter()
    for user in USERS:
        events = [event for event in log if event.user == user]
        steps = []
        for time in sorted({event.time for event in events}):
            items = [event.item for event in events if event.time == time]
            if sum(event.time > time for event in events) < max_group:
                steps.append(set(items))
                counts.update(set(items))
            else:
                counts.update(items)
        sequences.append(steps)
    return sequences, counts


@given(LOGS, st.booleans(), st.integers(1, 39))
def test_counts_are_the_reference_s_however_the_log_is_cut_and_trimmed(log, baskets, cut):
    settings = settings_of(baskets=baskets, window=3, damp=4, max_group=6)
    chunks = chunks_trimmed_twice([part for part in (log[cut:], log[:cut]) if part], settings)
    if baskets:
        rows, expected_counts = expected_baskets(log)
        expected_weights = reference.item_weights(rows, 3, 4, True)
    else:
        rows, expected_counts = expected_sequences(log, max_group=6)
        expected_weights = reference.step_weights(rows, 3, 4)

    counts = merge_words(WordCounts(chunk.words, chunk.occurrences // 1000) for chunk in chunks)
    assert dict(zip(counts.words.to_pylist(), counts.counts, strict=True)) == expected_counts
    assert weights_by_items(chunks) == expected_weights
    assert weights_by_items(list(condense(chunks))) == expected_weights


@pytest.mark.parametrize(("keep_every_item", "expected"), [(False, "cd"), (True, "bacd")])
def test_a_long_group_keeps_its_latest_events_and_if_asked_the_latest_of_each_item(keep_every_item, expected):
    settings = settings_of(max_group=2)
    events = logs.parse(one_user_s_rows(list("abacd")), "log", settings).events
    events, left_out = grouping.trim_long_groups(events, settings, keep_every_item)
    assert events.words.take(events.codes).to_pylist() == list(expected)
    assert left_out.tally["surplus_events"] == 5 - len(expected)


def pairs_and_cases(log, new_names, flags):
    """Count a log whose items were renamed, and give the results under the old names."""
    old_names = {new: old for old, new in new_names.items()}
    renamed = [event._replace(item=new_names[event.item]) for event in log]
    chunks = chunks_of(rows_of(renamed), hold_out_last=True, window=3, **flags)
    pairs = {(old_names[a], old_names[b]): weights for (a, b), weights in weights_by_items(chunks).items()}
    cases = []
    for case in chunks[-1].cases.to_pylist():
        history = sorted(old_names[item] for item in case["history"])
        hidden = sorted(old_names[item] for item in case["hidden"])
        cases.append((history, hidden))
    return pairs, sorted(cases)


@given(LOGS, st.permutations(ITEMS), st.sampled_from([{}, {"max_group": 5}, {"gap": 2}, {"max_basket": 2}]))
def test_renaming_the_ids_changes_no_count_and_no_hidden_item(log, shuffled_items, flags):
    same_names = {item: item for item in ITEMS}
    new_names = dict(zip(ITEMS, shuffled_items, strict=True))
    assert pairs_and_cases(log, new_names, flags) == pairs_and_cases(log, same_names, flags)


def test_a_step_has_no_direction_and_is_hidden_whole():
    rows = batch(item=list("bbacde"), group0=[0] * 6, order=[1, 1, 1, 2, 3, 3])
    chunks = chunks_of(rows, window=2, hold_out_last=True)
    weights = weights_by_items(chunks)
    assert weights["a", "b"] == (2000, 1000)
    assert weights["a", "c"] == (1500, 1500)
    assert weights["b", "c"] == (1500, 1500)
    [case] = chunks[-1].cases.drop_columns(["time", "draw"]).to_pylist()
    assert case == {"history": ["a", "b", "c"], "tied": [False, True, False], "hidden": ["d", "e"]}
    assert chunks[-1].tally["repeated_items"] + chunks[-1].tally["held_out_items"] == 3


def test_a_basket_that_spans_the_hold_out_date_hides_no_item_that_was_trained_on():
    items = [f"{letter}{user}" for user in range(10) for letter in "abcd"]
    rows = batch(item=items, group0=np.repeat(range(10), 4), order=[1, 1, 9, 9] * 10)
    cases = chunks_of(rows, baskets=True, hold_out_after=5)[-1].cases
    hidden_letters = {item[0] for [item] in cases["hidden"].to_pylist()}
    assert len(cases) == 10
    assert hidden_letters <= {"c", "d"}


def test_a_lake_s_digest_tells_the_directions_apart():
    forward = condense(chunks_of(one_user_s_rows(["a", "b"])))
    backward = condense(chunks_of(one_user_s_rows(["b", "a"])))
    assert sum(map(digest, forward)) != sum(map(digest, backward))


@pytest.mark.parametrize(
    ("flags", "cure"),
    [
        ({"order_by": None}, "--order-by or --baskets"),
        ({"gap": "soon"}, "30m"),
        ({"group_by": None}, "Add --group-by"),
        ({"dedupe": True}, "Leave it out"),
        ({"hold_out": 0.1, "hold_out_last": True}, "only one"),
    ],
)
def test_flags_that_do_not_go_together(flags, cure):
    with pytest.raises(InputError, match=cure):
        settings_of(**flags)
