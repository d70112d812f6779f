"""`recommend` as users call it: ids in, and ids and reasons out."""

from collections.abc import Iterable, Iterator, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import offsets_of
from pmivec_spark.errors import InputError
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.recommend.ranking import Histories, Ranked
from pmivec_spark.storage import schemas


class Reason(NamedTuple):
    """`because` is the history's item that led to this one, or None if it is only popular.

    `count` is that of the pair, or None where only the vectors link the two. `confidence` is the share of
    the baskets with `because` that also have `item`, and `lift` is that over `item`'s share of all baskets.
    """

    item: str
    score: float
    because: str | None
    count: float | None  # type: ignore[assignment]
    confidence: float | None
    lift: float | None


def _id(item: Any) -> str:
    """A whole number is one id, whatever type holds it."""
    return str(int(item) if isinstance(item, float | np.floating) and item % 1 == 0 else item)


def _listed(items: Any) -> Any:
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise InputError(f"A list of items is needed here, not one. Write [{str(items)[:40]!r}].")
    return items


def histories_of(model: StoredModel, histories: Iterable[Iterable[Any]]) -> Histories:
    listed = [list(map(_id, _listed(history))) for history in _listed(histories)]
    rows = model.rows_for(item for history in listed for item in history)
    return Histories.known(rows, offsets_of(np.array(list(map(len, listed)), np.int64)))


def allowed(
    model: StoredModel, allow: Iterable[Any] | None, deny: Iterable[Any], min_count: int
) -> np.ndarray | None:
    """A mask over the items, or None for all."""
    if not isinstance(min_count, Real) or min_count < 0:
        raise InputError(f"--min-count must be a number from 0 up, not {min_count!r}.")
    denied = histories_of(model, [deny]).rows
    if allow is None and not len(denied) and min_count <= 1:
        return None
    mask = np.full(len(model), allow is None)
    mask[histories_of(model, [() if allow is None else allow]).rows] = True
    mask[denied] = False
    return mask & (model.counts >= min_count) if min_count > 1 else mask


def notes(model: StoredModel, **lists: list[str]) -> Iterator[str]:
    """What a user should know of an answer: which of the named lists' items were unknown."""
    for name, items in lists.items():
        if unknown := [item for item in dict.fromkeys(items) if model.find(item) < 0]:
            some = ", ".join(repr(item[:40]) for item in unknown[:5]) + (", …" if unknown[5:] else "")
            hint = " `pmivec search` finds an id by its label." if model.labels is not None else ""
            yield f"skipped {len(unknown):,} unknown items of the {name} list: {some}.{hint}"
    if model.partners is None:
        yield "this model was trained without --preset items, so only its vectors were used."


def reasons(model: StoredModel, ranked: Ranked) -> list[Reason]:
    baskets, found = model.record.counts.figures.get("baskets"), []
    for row, score, because, count in zip(*(column.tolist() for column in ranked[1:]), strict=True):
        confidence = lift = None
        if count > 0 and baskets:
            confidence = count / max(model.exact_count(because), count)
            lift = confidence * baskets / max(model.exact_count(row), count)
        count = None if np.isnan(count) else round(count, 3)
        found.append(
            Reason(
                model.words[row],
                score,
                model.words[because] if because >= 0 else None,
                count,
                confidence,
                lift,
            )
        )
    return found


def as_rows(model: StoredModel, ranked: Ranked) -> pa.RecordBatch:
    words, because = model.vocabulary["word"], pa.array(ranked.because, mask=ranked.because < 0)
    labels = pa.nulls(len(ranked.row)) if model.labels is None else model.labels.take(ranked.row)
    names = (words.take(rows).combine_chunks() for rows in (pa.array(ranked.row), because))
    columns = [pa.array(ranked.rank + 1), next(names), pa.array(ranked.score), labels, next(names)]
    return pa.record_batch(
        [c.cast(f.type) for c, f in zip(columns, schemas.RECOMMENDATIONS, strict=True)],
        schema=schemas.RECOMMENDATIONS,
    )


def search(model: StoredModel, text: str) -> Sequence[int]:
    """The rows whose id or label has every word of the text, in any case. A whole label comes first."""
    names = [
        model.vocabulary["word"].combine_chunks(),
        *([] if model.labels is None else [model.labels.fill_null("")]),
    ]
    found = np.full(len(model), bool(text.split()))
    for part in text.split():
        hits = [
            pc.match_substring(each, part, ignore_case=True).to_numpy(zero_copy_only=False) for each in names
        ]
        found &= np.logical_or.reduce(hits)
    rows = np.flatnonzero(found)
    whole = [
        pc.equal(pc.utf8_lower(each.take(rows)), text.strip().lower()).to_numpy(zero_copy_only=False)
        for each in names
    ]
    return rows[np.argsort(~np.logical_or.reduce(whole), kind="stable")].tolist()
