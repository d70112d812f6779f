"""The histories of many users, or the contents of many baskets, in flat arrays."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import find_keys, offsets_of, pack_pair
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.text.token_rows import TokenRows


class Histories(NamedTuple):
    """User u has the items `rows[offsets[u]:offsets[u + 1]]`, the oldest first, as rows of the model.

    `steps` rises through a history, and is the same for items that came at the same time. If user 0 had
    item 7 and then items 2 and 5 together, and user 1 had item 9:

        rows      7  2  5  9
        steps     0  1  1  2
        offsets   0        3  4
    """

    rows: np.ndarray
    offsets: np.ndarray
    steps: np.ndarray

    @classmethod
    def from_rows(cls, rows: np.ndarray, offsets: np.ndarray, tied: np.ndarray | None = None) -> "Histories":
        """Histories without the items that the model lacks, whose row is -1. `tied` is as in `TokenRows`."""
        steps = np.arange(len(rows)) if tied is None else np.cumsum(~tied)
        is_known = rows >= 0
        known_offsets = offsets_of(is_known)[offsets]
        return cls(rows[is_known].astype(np.int64), known_offsets, steps[is_known])

    @classmethod
    def from_token_rows(cls, model: StoredModel, items: TokenRows) -> "Histories":
        """A history for each row of item ids."""
        row_of_code = model.find_rows(items.words.to_pylist())
        return cls.from_rows(row_of_code[items.codes], items.offsets, items.tied)

    @classmethod
    def of_lists(cls, model: StoredModel, id_lists: Iterable[list[str]]) -> "Histories":
        """A history for each list of item ids, in which every item is a step of its own."""
        id_lists = list(id_lists)
        rows = model.find_rows(item for ids in id_lists for item in ids)
        lengths = np.array([len(ids) for ids in id_lists], np.int64)
        return cls.from_rows(rows, offsets_of(lengths))

    @property
    def user_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def users(self) -> np.ndarray:
        """The user of each item in `rows`."""
        return np.repeat(np.arange(self.user_count), self.lengths)

    def has(self, users: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Whether each of these users' histories has the row beside it."""
        own_keys = np.sort(pack_pair(self.users, self.rows))
        places, _ = find_keys(pack_pair(users, rows), own_keys)
        is_owned = np.zeros(len(rows), bool)
        is_owned[places] = True
        return is_owned

    def some_users(self, is_chosen: np.ndarray) -> "Histories":
        """The histories of the users in a mask, who are numbered from 0 again."""
        items = is_chosen.repeat(self.lengths)
        return Histories(self.rows[items], offsets_of(self.lengths[is_chosen]), self.steps[items])

    def of_users(self, users: slice) -> "Histories":
        """The histories of some consecutive users, who are numbered from 0 again."""
        offsets = self.offsets[users.start : users.stop + 1]
        items = slice(offsets[0], offsets[-1])
        return Histories(self.rows[items], offsets - offsets[0], self.steps[items])
