"""The gate's rules, on made-up measures. The limits are those that docs/lake.md states."""

import pytest

from pmivec_spark.cli import build_parser
from pmivec_spark.lake.limits import GateLimits
from pmivec_spark.lake.refresh.batch_rules import copy_faults, measure_faults
from pmivec_spark.lake.refresh.gate import model_faults
from pmivec_spark.lake.store.ledger import Batch

USUAL = {
    "batch": "usual",
    "date": "2026-01-01",
    "tokens": 1000,
    "repeats": 0.5,
    "ends_mid_line": False,
    "sample": "",
    "known": 0.9,
    "gain": 1.0,
    "likeness": 0.9,
}


def usual_days(count, **changes):
    return [USUAL | changes] * count


def forced_day(**changes):
    return [USUAL | changes | {"forced": True}]


def faults_of(past, **changes):
    return measure_faults(USUAL | changes, past)


def test_a_usual_batch_passes_with_any_past():
    assert faults_of([]) == []
    assert faults_of(usual_days(60)) == []


@pytest.mark.parametrize(
    ("past", "passing", "stopped"),
    [
        pytest.param(usual_days(60), (670, 1500), (640, 1550), id="long and steady: 1.5 times"),
        pytest.param(usual_days(1), (280, 3600), (250, 4000), id="short: nearly 4 times"),
        pytest.param(usual_days(30) + usual_days(30, tokens=4000), (500, 8000), (490, 8100), id="uneven"),
        pytest.param(usual_days(30) + usual_days(30, tokens=10**6), (250,), (249,), id="at most 4 times"),
    ],
)
def test_the_margin_on_a_batch_s_size_follows_the_history(past, passing, stopped):
    for size in passing:
        assert faults_of(past, tokens=size) == []
    for size in stopped:
        [fault] = faults_of(past, tokens=size)
        assert fault.startswith(f"has {size:,} tokens, where earlier ones had 1,000")


def test_a_batch_without_a_date_may_be_a_hundred_times_off_and_sets_no_size_for_days():
    assert faults_of(usual_days(60), date=None, tokens=100_000) == []
    assert faults_of(usual_days(60), date=None, tokens=100_001) != []
    assert faults_of(usual_days(5, date=None, tokens=10**9)) == []


@pytest.mark.parametrize(
    "oddity",
    [{"tokens": 100}, {"ends_mid_line": True}, {"repeats": 1.0}, {"known": 0.5}, {"gain": 0.2}],
    ids=str,
)
def test_a_forced_batch_lets_its_like_pass_for_14_batches(oddity):
    past = usual_days(5) + forced_day(**oddity)
    assert faults_of(usual_days(5), **oddity) != []
    assert faults_of(past + usual_days(13), **oddity) == []
    assert faults_of(past + usual_days(14), **oddity) != []


def test_a_missing_line_end_counts_only_against_a_habit_of_three_batches():
    [fault] = faults_of(usual_days(3), ends_mid_line=True)
    assert "seems cut off" in fault
    assert faults_of(usual_days(2), ends_mid_line=True) == []
    assert faults_of(usual_days(9) + usual_days(1, ends_mid_line=True), ends_mid_line=True) == []


def test_repeated_rows_count_only_in_a_feed_that_never_had_them():
    assert faults_of(usual_days(5), repeats=0.95) == ["seems to have every row more than once"]
    assert faults_of(usual_days(5), repeats=0.94) == []
    assert faults_of(usual_days(5, repeats=0.8), repeats=1.0) == []


@pytest.mark.parametrize(
    ("past", "passing", "stopped"),
    [
        pytest.param([], 0.2, 0.19, id="at first: 20%"),
        pytest.param(usual_days(5), 0.76, 0.74, id="15 points under the lowest"),
        pytest.param(usual_days(5) + usual_days(1, known=0.7), 0.51, 0.49, id="or the range so far"),
        pytest.param(usual_days(5, known=0.2), 0.11, 0.09, id="but at most half"),
    ],
)
def test_a_batch_must_have_about_the_usual_share_of_known_words(past, passing, stopped):
    assert faults_of(past, known=passing) == []
    [fault] = faults_of(past, known=stopped)
    assert fault.startswith(f"has only {stopped:.0%} of its tokens in the model's vocabulary")


def test_a_batch_s_pairs_must_be_predicted_half_as_well_as_usual():
    assert faults_of(usual_days(5), gain=0.5) == []
    assert faults_of(usual_days(5), gain=0.49) == [
        "has pairs that the model predicts by 0.49 nats, where earlier ones had 1.00 or more"
    ]
    # A model that never predicted anything is no judge.
    assert faults_of(usual_days(5, gain=0.04), gain=-1.0) == []


def test_with_no_past_a_batch_must_be_odd_in_both_its_pairs_and_its_words():
    [fault] = faults_of([], gain=0.0, likeness=0.1)
    assert "as if ids had changed places" in fault
    assert faults_of([], gain=0.0) == []
    assert faults_of([], likeness=0.1) == []


def test_a_measure_that_could_not_be_taken_breaks_no_rule():
    tiny = {"batch": "tiny", "date": "2026-01-02", "tokens": 1000, "repeats": 0.0}
    assert measure_faults(tiny, usual_days(5)) == []


def batch(digest, **origin):
    return Batch(writes=[], digest=digest, input_key=None, figures={}, weight_column=None, **origin)


def test_a_copy_is_known_by_its_digest_or_by_the_start_of_a_file():
    accepted = {"usual": batch(1, file_starts=["h1 h2"])}

    def faults(new_batch):
        return copy_faults(new_batch, USUAL, accepted, [USUAL])

    assert faults(batch(1)) == ["has the same content as the batch 'usual'"]
    assert "begins with the same rows" in faults(batch(2, file_starts=["h1 h2 h4"]))[0]
    assert faults(batch(2, file_starts=["h1 other"])) == []
    assert faults(batch(2, file_starts=["h1 h2"], filter="another day's")) == []


def test_a_near_copy_of_a_live_batch_has_80_percent_of_its_sample():
    past = [USUAL | {"sample": "1 2 3 4 5 0 0"}]

    def faults(sample, accepted):
        return copy_faults(batch(2), USUAL | {"sample": sample}, accepted, past)

    live = {"usual": batch(1)}
    assert faults("1 2 3 4 9 0 0", live) == ["has nearly the same content as the batch 'usual'"]
    assert faults("1 2 3 9 9 0 0", live) == []
    assert faults("1 2 3 4 5 0 0", accepted={}) == []


@pytest.mark.parametrize(
    ("flags", "drift", "loss"), [(["--max-drift", "0.25"], 0.3, 1), (["--max-loss-rise", "0.5"], 0, 1.6)]
)
def test_a_limit_that_is_given_is_not_widened_even_if_it_is_the_default(flags, drift, loss):
    def faults(flags, changed_share):
        options = build_parser().parse(["refresh", "lake", *flags])
        gate = GateLimits(options.max_drift, options.max_loss_rise)
        return model_faults(gate, changed_share, drift, loss, 1)

    assert faults([], changed_share=0) != []
    assert faults([], changed_share=0.5) == []
    [fault] = faults(flags, changed_share=0.5)
    assert " ".join(flags) in fault


def test_the_default_limits_widen_at_most_threefold():
    assert model_faults(GateLimits(), 1, 0.75, 2.5, 1) == []
    assert model_faults(GateLimits(), 1, 0.76, 1, 1) != []
    assert model_faults(GateLimits(), 1, 0, 2.51, 1) != []
    assert model_faults(GateLimits(), 0, None, 100, None) == []
