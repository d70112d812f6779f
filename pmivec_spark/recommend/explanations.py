"""Recommendations as a user sees them: with ids, labels and reasons, and with notes on what was skipped."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.model.stored import StoredModel
from pmivec_spark.recommend.scored_items import Ranked
from pmivec_spark.storage import schemas

# A note shows this many unknown ids, and this many letters of each.
_MOST_IDS_SHOWN = 5
_MOST_LETTERS_SHOWN = 40


class Reason(NamedTuple):
    """A recommended item, and why it was recommended.

    `because` is the history's item that led to this one, or None if it is only popular. `count` is how often
    the two occurred together, or None if only their vectors link them. An item that the history has is its
    own reason, and its `count` is how often the history has it.

    A model of baskets gives two more figures for a counted pair. `confidence` is the share of the baskets
    with `because` that also have `item`, and `lift` is that over `item`'s share of all baskets.
    """

    item: str
    score: float
    because: str | None = None
    count: float | None = None  # type: ignore[assignment]
    confidence: float | None = None
    lift: float | None = None


def as_reasons(model: StoredModel, ranked: Ranked) -> list[Reason]:
    """The recommendations as Python's `explain` returns them."""
    words = model.words
    figures = (_with_nones(column) for column in _figures_of(model, ranked))
    lines = zip(ranked.row.tolist(), ranked.score.tolist(), ranked.because.tolist(), *figures, strict=True)
    return [
        Reason(words[row], score, words[because_row] if because_row >= 0 else None, count, confidence, lift)
        for row, score, because_row, count, confidence, lift in lines
    ]


def _with_nones(values: np.ndarray) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]


def _figures_of(model: StoredModel, ranked: Ranked) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each recommendation's count, confidence and lift, which are NaN where they do not apply."""
    pair_counts = ranked.count.astype(float)
    basket_count = model.record.counts.figures.get("baskets")
    is_pair_of_baskets = (pair_counts > 0) & (ranked.because != ranked.row) & bool(basket_count)
    together = np.where(is_pair_of_baskets, pair_counts, np.nan)

    # Rounding must not let an item be in fewer baskets than one of its pairs is.
    baskets_with_because = np.maximum(model.exact_counts[ranked.because], together)
    baskets_with_item = np.maximum(model.exact_counts[ranked.row], together)
    confidences = together / baskets_with_because
    return pair_counts.round(3), confidences, confidences * (basket_count or 0) / baskets_with_item


def describe(reason: Reason, name_of: Callable[[str], str]) -> str:
    """The reason in words. `name_of` says how an id is shown."""
    if reason.because is None:
        return "popular"
    if reason.because == reason.item:
        return "again: " + ("once" if reason.count == 1 else f"{reason.count:,.0f} times") + " in the history"
    because = name_of(reason.because)
    if reason.count is None:
        return f"near {because}, by the vectors"
    if reason.confidence is None:
        return f"with {because}: count {reason.count:,.6g}"
    figures = f"{reason.count:,.10g} baskets, confidence {reason.confidence:.1%}, lift {reason.lift:,.1f}"
    return f"with {because}: {figures}"


def as_record_batch(model: StoredModel, ranked: Ranked) -> pa.RecordBatch:
    """The recommendations as `recommend-table` writes them, without the columns that name the user."""
    ids = model.vocabulary["word"]
    because_rows = pa.array(ranked.because, mask=ranked.because < 0)
    counts, confidences, lifts = _figures_of(model, ranked)
    columns = {
        "rank": pa.array(ranked.rank + 1),
        "recommended": ids.take(pa.array(ranked.row)).combine_chunks(),
        "score": pa.array(ranked.score),
        "label": pa.nulls(len(ranked.row)) if model.labels is None else model.labels.take(ranked.row),
        "because": ids.take(because_rows).combine_chunks(),
        "count": pa.array(counts, mask=np.isnan(counts)),
        "confidence": pa.array(confidences, mask=np.isnan(confidences)),
        "lift": pa.array(lifts, mask=np.isnan(lifts)),
        "new": pa.array(model.is_new[ranked.row]),
    }
    schema = schemas.RECOMMENDATIONS
    return pa.record_batch([columns[field.name].cast(field.type) for field in schema], schema=schema)


def notes(model: StoredModel, **id_lists: list[str]) -> Iterator[str]:
    """What a user should know of a list of recommendations."""
    yield from unknown_id_notes(model, **id_lists)
    if model.partners is None:
        yield "this model was trained without --preset items, so only its vectors were used."


def unknown_id_notes(model: StoredModel, **id_lists: list[str]) -> Iterator[str]:
    """Say which ids of each named list the model lacks."""
    for list_name, ids in id_lists.items():
        unknown_ids = [item for item in dict.fromkeys(ids) if model.find(item) < 0]
        if unknown_ids:
            yield _unknown_ids_note(model, list_name, unknown_ids)


def _unknown_ids_note(model: StoredModel, list_name: str, ids: list[str]) -> str:
    shown = [repr(item[:_MOST_LETTERS_SHOWN]) for item in ids[:_MOST_IDS_SHOWN]]
    if len(ids) > _MOST_IDS_SHOWN:
        shown.append("…")
    note = f"skipped {len(ids):,} unknown items of the {list_name} list: {', '.join(shown)}."
    if model.labels is not None:
        note += " `pmivec search` finds an id by its label."
    return note
