"""The gate's rules for a new batch. Each compares its measures with the `past`, those of earlier batches.

A rule that is broken gives a clause that follows the batch's name, such as "has 27 tokens, where earlier
ones had 2,700". batch_measures.py says what each measure is.

The *usual* batches are those that broke no rule. One that came in with --force does not change what is
usual, but for a while it lets others like it pass, so that a first quiet weekend needs --force only once.
"""

import math
from typing import Any

import numpy as np

from pmivec_spark.lake.ingest.file_edges import begin_alike
from pmivec_spark.lake.store.ledger import Batch, Measures

# A forced batch lets others like it pass while it is among this many last batches.
_FORCED_STANDS_FOR = 14
# A batch is a near copy if this share of its fingerprint's buckets have the same sums as another's.
_COPIED_SHARE = 0.8
# A batch's size may be this many times outside the range so far. One without a date may be of any period.
_NARROWEST_MARGIN = 1.5
_WIDEST_MARGIN = 4
_UNDATED_MARGIN = 100
# A feed has the habit of ending its last line once this many batches have done so.
_LEAST_BATCHES_FOR_HABIT = 3
# Rows came twice if `repeats` reaches _DOUBLED_REPEATS, unless an earlier batch reached _HABITUAL_REPEATS.
_DOUBLED_REPEATS = 0.95
_HABITUAL_REPEATS = 0.8
# The share of known tokens may fall this far under the lowest so far.
# A batch with no such history must reach _LEAST_KNOWN_SHARE.
_KNOWN_SHARE_MARGIN = 0.15
_LEAST_KNOWN_SHARE = 0.2
# A model predicts a batch if the gain is above this, in nats.
_LEAST_GAIN = 0.05
_LEAST_LIKENESS = 0.2


def is_predicted(measures: Measures) -> bool:
    """Whether the current model tells the batch's pairs from random ones."""
    return measures.get("gain", 0) > _LEAST_GAIN


def copy_faults(
    batch: Batch, measures: Measures, accepted: dict[str, Batch], past: list[Measures]
) -> list[str]:
    """Look for a batch among the `accepted` of which this one is a copy, or a copy with some rows changed."""
    for name, other in accepted.items():
        if other.digest == batch.digest:
            return [f"has the same content as the batch {name!r}"]
    for name, other in reversed(accepted.items()):
        if other.filter == batch.filter and begin_alike(other.file_starts, batch.file_starts):
            return [f"has a file that begins with the same rows as the batch {name!r}"]
    for earlier in past:
        if earlier["batch"] in accepted and _is_near_copy(measures["sample"], earlier.get("sample")):
            return [f"has nearly the same content as the batch {earlier['batch']!r}"]
    return []


def _is_near_copy(sample: str, other_sample: str | None) -> bool:
    if not (sample and other_sample):
        return False
    sums = np.array(sample.split())
    other_sums = np.array(other_sample.split())
    is_filled = sums != "0"
    return bool(np.mean(sums[is_filled] == other_sums[is_filled]) >= _COPIED_SHARE)


def measure_faults(measures: Measures, past: list[Measures]) -> list[str]:
    """Apply the rules that hold once the lake has a model."""
    rules = (_odd_size, _cut_off, _doubled_rows, _unknown_words, _unpredicted_pairs)
    faults = [rule(measures, past) for rule in rules]
    return [fault for fault in faults if fault]


def _odd_size(measures: Measures, past: list[Measures]) -> str | None:
    """A batch is stopped if it is far smaller or larger than every recent one."""
    is_dated = bool(measures["date"])
    comparable = [earlier for earlier in past if earlier["date"]] if is_dated else past
    usual_sizes = [size for size in _usual(comparable, "tokens") if size]
    if not usual_sizes:
        return None

    size = measures["tokens"]
    smallest = min(usual_sizes)
    largest = max(usual_sizes)
    margin = _size_margin(usual_sizes) if is_dated else _UNDATED_MARGIN
    if smallest / margin <= size <= largest * margin:
        return None
    if any(forced / margin <= size <= forced * margin for forced in _forced(comparable, "tokens")):
        return None
    usual_range = f"{smallest:,} to {largest:,}" if largest > smallest else f"{smallest:,}"
    return f"has {size:,} tokens, where earlier ones had {usual_range}"


def _size_margin(sizes: list[int]) -> float:
    """With a long, steady history the margin is about 1.5 times; with a short or uneven one, up to 4."""
    for_short_history = _NARROWEST_MARGIN * math.exp(0.9 / len(sizes))
    for_uneven_history = math.sqrt(max(sizes) / min(sizes))
    return min(max(for_short_history, for_uneven_history), _WIDEST_MARGIN)


def _cut_off(measures: Measures, past: list[Measures]) -> str | None:
    """Some programs never end their last line, so only a break in the feed's own habit is a sign."""
    earlier = _usual(past, "ends_mid_line") + _forced(past, "ends_mid_line")
    always_ends_its_lines = len(earlier) >= _LEAST_BATCHES_FOR_HABIT and not any(earlier)
    if measures.get("ends_mid_line") and always_ends_its_lines:
        return "seems cut off, since a file of it has no line break at its end, as all earlier ones had"
    return None


def _doubled_rows(measures: Measures, past: list[Measures]) -> str | None:
    most_so_far = max(_usual(past, "repeats") + _forced(past, "repeats"), default=0)
    if measures["repeats"] >= _DOUBLED_REPEATS and most_so_far < _HABITUAL_REPEATS:
        return "seems to have every row more than once"
    return None


def _unknown_words(measures: Measures, past: list[Measures]) -> str | None:
    """A batch in another language, or with ids of another kind, has few words that the model knows."""
    usual_shares = _usual(past, "known")
    floors = [_known_share_floor(usual_shares)]
    floors += [share - _KNOWN_SHARE_MARGIN for share in _forced(past, "known") if share > _LEAST_KNOWN_SHARE]
    if measures.get("known", 1) >= min(floors):
        return None
    fault = f"has only {measures['known']:.0%} of its tokens in the model's vocabulary"
    if usual_shares:
        fault += f", where earlier ones had {min(usual_shares):.0%} or more"
    return fault


def _known_share_floor(usual_shares: list[float]) -> float:
    """The margin widens to the range of the shares so far, but takes at most half of the lowest."""
    if not usual_shares:
        return _LEAST_KNOWN_SHARE
    lowest = min(usual_shares)
    margin = max(_KNOWN_SHARE_MARGIN, max(usual_shares) - lowest)
    return lowest - min(margin, lowest / 2)


def _unpredicted_pairs(measures: Measures, past: list[Measures]) -> str | None:
    """Known words in the wrong company, as after a shuffle or a bad join, give a low gain."""
    if "gain" not in measures:
        return None
    gain = measures["gain"]
    usual_gains = _usual(past, "gain")
    if not usual_gains:
        # With no gain to compare with, a low one is a fault only if the words' frequencies are odd too.
        if gain < _LEAST_GAIN and measures.get("likeness", 1) < _LEAST_LIKENESS:
            return (
                "is unlike the lake in its pairs and in its words' frequencies, as if ids had changed places"
            )
        return None

    lowest_usual = min(usual_gains)
    lowest = min(usual_gains + _forced(past, "gain"))
    if lowest_usual > _LEAST_GAIN and gain < lowest / 2:
        return (
            f"has pairs that the model predicts by {gain:.2f} nats, "
            f"where earlier ones had {lowest_usual:.2f} or more"
        )
    return None


def _usual(past: list[Measures], name: str) -> list[Any]:
    """One measure of each earlier batch that broke no rule."""
    return [earlier[name] for earlier in past if name in earlier and not earlier.get("forced")]


def _forced(past: list[Measures], name: str) -> list[Any]:
    """One measure of each recent batch that came in with --force."""
    recent = past[-_FORCED_STANDS_FOR:]
    return [earlier[name] for earlier in recent if name in earlier and earlier.get("forced")]
