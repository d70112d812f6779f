"""The figures of a count, which its summary shows and its record keeps."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from pmivec_spark.config import WEIGHT_RESOLUTION, DataKind
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.training.sources import Source

# The stages keep these in the tally for their own use, and they would mean nothing to a user.
_INTERNAL_TALLIES = (
    "weight_bound",
    "han_clauses",
    "text_rows",
    "token_rows",
    "pair_events",
    "basket_thousandths",
    "labelled_batches",
    "active_events",
    "repeats",
)


def shown_figures(tally: Mapping[str, int]) -> dict[str, Any]:
    """The entries of a tally that a user sees."""
    figures: dict[str, Any] = {name: tally[name] for name in sorted(tally) if name not in _INTERNAL_TALLIES}
    if tally.get("basket_thousandths"):
        figures["baskets"] = _whole_if_possible(tally["basket_thousandths"] / WEIGHT_RESOLUTION)
    if tally.get("repeats"):
        figures["repeat_share"] = round(tally["repeats"] / tally["active_events"], 4)
    return figures


def figures_of_counts(counts: Counts, tally: Counter[str], source: Source, kind: DataKind) -> dict[str, Any]:
    """What was read and dropped, and how many words, phrases and pairs were counted."""
    numbers = {**tally, "pairs": counts.pair_count}
    if source.phrases:
        numbers["phrases"] = len(counts.vocabulary) - counts.vocabulary["parts"].null_count
    figures = shown_figures(numbers)
    if source.fractional_counts and source.fractional_counts.baskets:
        figures["baskets"] = _whole_if_possible(source.fractional_counts.baskets)
    if kind.has_items:
        figures["items"] = figures["words"]
    return figures


def _whole_if_possible(baskets: float) -> int | float:
    """Weighted baskets may add up to a fraction, which lift needs as it is."""
    return int(baskets) if baskets.is_integer() else baskets
