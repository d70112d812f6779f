"""The refusals and warnings that follow from the tally of what was read."""

from collections import Counter
from unittest.mock import Mock

import pytest

from pmivec_spark import InputError
from pmivec_spark.config import Settings
from pmivec_spark.errors import NoInputError
from pmivec_spark.read.notices import CHECKED, MARKUP, REPEATED
from pmivec_spark.read.tallies import check_tally

HEALTHY = {"rows": 100, "tokens": 1000, CHECKED + "rows": 100}


def warnings_for(tally, **flags):
    warnings = []
    check_tally(Counter(tally), Settings.of(**flags), Mock(warn=warnings.append))
    return "\n".join(warnings)


def test_input_without_rows_is_told_apart_from_input_without_usable_rows():
    with pytest.raises(NoInputError, match="it has no rows"):
        warnings_for({})
    with pytest.raises(InputError, match="each of its 2,000 rows is null or empty") as refusal:
        warnings_for({"rows": 2000})
    assert not isinstance(refusal.value, NoInputError)


@pytest.mark.parametrize(
    ("figure", "message"),
    [
        ("bad_rows", "is bad or empty. Check --input-format"),
        ("untimed_rows", "lacks an item, a group or a time"),
        ("self_pairs", "pairs a word with itself"),
        ("weightless_rows", "has a weight of 0 or null"),
        ("held_out_items", "Every event comes after --hold-out-after"),
    ],
)
def test_empty_input_is_refused_with_its_cause(figure, message):
    with pytest.raises(InputError, match=message):
        warnings_for({"rows": 5, figure: 5})


def test_weights_that_could_overflow_are_refused():
    with pytest.raises(InputError, match="more than 64-bit counts can hold"):
        warnings_for(HEALTHY | {"weight_bound": 2**62})


def test_markup_is_reported_on_over_one_row_in_a_hundred():
    assert warnings_for(HEALTHY | {CHECKED + "markup": 1, MARKUP + "<p>a</p>": 1}) == ""
    assert "2% of the rows have markup" in warnings_for(
        HEALTHY | {CHECKED + "markup": 2, MARKUP + "<p>a</p>": 1}
    )


def test_a_row_is_reported_at_one_in_twenty_unless_repeats_are_dropped():
    assert warnings_for(HEALTHY | {REPEATED + "Sent from my phone": 4}) == ""
    with_footer = HEALTHY | {REPEATED + "Sent from my phone": 5}
    assert "5% of the rows are 'Sent from my phone'" in warnings_for(with_footer)
    assert warnings_for(with_footer, dedupe=True) == ""


def test_clauses_are_refused_by_the_default_tokenizer_and_reported_by_the_others():
    assert warnings_for(HEALTHY | {CHECKED + "Chinese": 50}) == ""
    unsegmented = HEALTHY | {CHECKED + "Chinese": 51}
    with pytest.raises(InputError, match=r"Use --tokenizer chinese\. --token-rules 1"):
        warnings_for(unsegmented)
    assert "Use --tokenizer chinese." in warnings_for(unsegmented, token_rules=1)
    assert "Use --tokenizer chinese." in warnings_for(unsegmented, tokenizer="whitespace")


def test_a_log_that_loses_over_half_of_its_events_is_reported():
    log = HEALTHY | {"groups": 10, "untimed_rows": 30}
    assert warnings_for(log | {"surplus_events": 20}) == ""
    assert "Over half of the events make no pairs" in warnings_for(log | {"surplus_events": 21})
