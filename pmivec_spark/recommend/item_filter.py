"""Which items a user lets be recommended, and the item ids in a user's lists."""

from collections.abc import Iterable
from numbers import Real
from typing import NamedTuple

import numpy as np

from pmivec_spark.errors import InputError
from pmivec_spark.model.stored import StoredModel


class ItemFilter(NamedTuple):
    """An item must be in `allow` unless that is None, not be in `deny`, and be seen `min_count` times."""

    allow: list[str] | None
    deny: list[str]
    min_count: int

    @classmethod
    def of(cls, allow: Iterable[object] | None, deny: Iterable[object], min_count: int) -> "ItemFilter":
        """From the arguments of a Python call, whose ids may be numbers."""
        allowed_ids = None if allow is None else item_ids(allow)
        return cls(allowed_ids, item_ids(deny), min_count)

    def mask(self, model: StoredModel) -> np.ndarray | None:
        """Whether each item of the model passes, or None if nothing is filtered. Unknown ids are ignored."""
        if not isinstance(self.min_count, Real) or self.min_count < 0:
            raise InputError(f"--min-count must be a number from 0 up, not {self.min_count!r}.")
        denied_rows = _known_rows(model, self.deny)
        if self.allow is None and len(denied_rows) == 0 and self.min_count <= 1:
            return None

        if self.allow is None:
            passes = np.ones(len(model), bool)
        else:
            passes = np.zeros(len(model), bool)
            passes[_known_rows(model, self.allow)] = True
        passes[denied_rows] = False
        # A weighted count may have been rounded to 0, and the default of 1 must not leave that item out.
        if self.min_count > 1:
            passes &= model.counts >= self.min_count
        return passes


def item_ids(items: Iterable[object]) -> list[str]:
    """A user's list of items as the model's ids, which are strings."""
    check_is_list(items)
    return [_item_id(item) for item in items]


def check_is_list(items: object) -> None:
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise InputError(f"A list of items is needed here, not one. Write [{str(items)[:40]!r}].")


def _item_id(item: object) -> str:
    # pandas holds a column of whole numbers as floats if any is missing, so 501.0 is the item 501.
    if isinstance(item, float | np.floating) and item % 1 == 0:
        return str(int(item))
    return str(item)


def _known_rows(model: StoredModel, ids: list[str]) -> np.ndarray:
    rows = model.find_rows(ids)
    return rows[rows >= 0]
