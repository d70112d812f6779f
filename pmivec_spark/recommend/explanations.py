"""Recommendations as a user sees them: with ids, labels and reasons, and with notes on what was skipped."""

import math
from collections.abc import Iterator
from typing import NamedTuple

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
    the two occurred together, or None if only their vectors link them.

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
    columns = (ranked.row.tolist(), ranked.score.tolist(), ranked.because.tolist(), ranked.count.tolist())
    return [
        _reason(model, row, score, because_row, pair_count)
        for row, score, because_row, pair_count in zip(*columns, strict=True)
    ]


def _reason(model: StoredModel, row: int, score: float, because_row: int, pair_count: float) -> Reason:
    item = model.words[row]
    if because_row < 0:
        return Reason(item, score)

    because = model.words[because_row]
    if math.isnan(pair_count):
        return Reason(item, score, because)

    shown_count = round(pair_count, 3)
    basket_count = model.record.counts.figures.get("baskets")
    if not basket_count or pair_count <= 0:
        return Reason(item, score, because, shown_count)

    # Rounding must not let an item be in fewer baskets than one of its pairs is.
    baskets_with_because = max(model.exact_count(because_row), pair_count)
    baskets_with_item = max(model.exact_count(row), pair_count)
    confidence = pair_count / baskets_with_because
    lift = confidence * basket_count / baskets_with_item
    return Reason(item, score, because, shown_count, confidence, lift)


def as_record_batch(model: StoredModel, ranked: Ranked) -> pa.RecordBatch:
    """The recommendations as `recommend-table` writes them, without the columns that name the user."""
    ids = model.vocabulary["word"]
    because_rows = pa.array(ranked.because, mask=ranked.because < 0)
    columns = {
        "rank": pa.array(ranked.rank + 1),
        "recommended": ids.take(pa.array(ranked.row)).combine_chunks(),
        "score": pa.array(ranked.score),
        "label": pa.nulls(len(ranked.row)) if model.labels is None else model.labels.take(ranked.row),
        "because": ids.take(because_rows).combine_chunks(),
    }
    schema = schemas.RECOMMENDATIONS
    return pa.record_batch([columns[field.name].cast(field.type) for field in schema], schema=schema)


def notes(model: StoredModel, **id_lists: list[str]) -> Iterator[str]:
    """What a user should know of an answer, such as which ids of each named list the model lacks."""
    for list_name, ids in id_lists.items():
        unknown_ids = [item for item in dict.fromkeys(ids) if model.find(item) < 0]
        if unknown_ids:
            yield _unknown_ids_note(model, list_name, unknown_ids)
    if model.partners is None:
        yield "this model was trained without --preset items, so only its vectors were used."


def _unknown_ids_note(model: StoredModel, list_name: str, ids: list[str]) -> str:
    shown = [repr(item[:_MOST_LETTERS_SHOWN]) for item in ids[:_MOST_IDS_SHOWN]]
    if len(ids) > _MOST_IDS_SHOWN:
        shown.append("…")
    note = f"skipped {len(ids):,} unknown items of the {list_name} list: {', '.join(shown)}."
    if model.labels is not None:
        note += " `pmivec search` finds an id by its label."
    return note
