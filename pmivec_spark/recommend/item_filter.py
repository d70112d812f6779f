"""Which items a user lets be recommended, and the item ids in a user's lists."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pmivec_spark.config import InputSettings
from pmivec_spark.errors import InputError
from pmivec_spark.model.stored import StoredModel

_SECONDS_PER_DAY = 86_400


class ItemFilter(NamedTuple):
    """An item must be in `allow` unless that is None, not be in `deny`, and be seen `min_count` times.

    With `since`, it must also have been seen on that date or later. With `only_new`, it must be known
    only from its attributes.
    """

    allow: list[str] | None
    deny: list[str]
    min_count: int
    since: str | None = None
    only_new: bool = False

    @classmethod
    def of(
        cls,
        allow: Iterable[object] | None,
        deny: Iterable[object],
        min_count: int,
        since: object,
        only_new: bool,
    ) -> "ItemFilter":
        """From the arguments of a Python call, whose ids may be numbers, and whose date may be an object."""
        allowed_ids = None if allow is None else item_ids(allow)
        return cls(allowed_ids, item_ids(deny), min_count, None if since is None else str(since), only_new)

    def mask(self, model: StoredModel) -> np.ndarray | None:
        """Whether each item of the model passes, or None if nothing is filtered. Unknown ids are ignored."""
        has_other_filter = self.allow is not None or self.since is not None or self.deny or self.only_new
        if self.min_count == 0 and not has_other_filter:
            return None

        passes = model.was_seen(self.min_count)
        if self.allow is not None:
            is_listed = np.zeros(len(model), bool)
            is_listed[_known_rows(model, self.allow)] = True
            passes &= is_listed
        passes[_known_rows(model, self.deny)] = False
        if self.since is not None:
            passes &= _was_seen_since(model, self.since)
        if self.only_new:
            if not model.has_column("new"):
                raise InputError("--only-new needs a model that was trained with --attributes. Leave it out.")
            if self.since is not None or self.min_count:
                raise InputError(
                    "A new item was never seen. With --only-new, leave out --since and --min-count."
                )
            passes &= model.is_new
        return None if passes.all() else passes


def _was_seen_since(model: StoredModel, date: str) -> np.ndarray:
    # It is imported here because the parsers of dates are slow to load, and few queries need them.
    from pmivec_spark.read.events.timeline import parse_instant

    reading = InputSettings(date_order=model.settings["date_order"], time_zone=model.settings["time_zone"])
    start, _ = parse_instant(date, "--since", reading, numbers_are_times=True)
    if not model.has_column("last_seen"):
        raise InputError(
            "--since needs the events' times, and this model has none. "
            "Train again, with --order-by naming a column of dates or times."
        )
    seconds = model.last_seen
    first_known = np.nanmin(seconds)
    has_untimed_items = (np.isnan(seconds) & ~model.is_new).any()
    if has_untimed_items and start.seconds < first_known - _SECONDS_PER_DAY:
        first_date = np.datetime64(int(first_known), "s").astype("datetime64[D]")
        raise InputError(
            f"This model does not know when some items were last seen. Give --since {first_date} or later, "
            "or count their events again with --order-by."
        )
    return seconds >= start.seconds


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
