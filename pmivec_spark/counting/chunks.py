"""Chunks: parts of a corpus that carry their own small dictionary, and so need no vocabulary."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import offsets_of, strings, sum_by
from pmivec_spark.counting.pairs import STRIDE, Pairs, directed, ordered


@dataclass
class Chunk:
    """`occurrences[k]` is the weighted count of `words[k]`. `tally` is what was read and dropped."""

    words: pa.Array
    occurrences: np.ndarray
    tally: Counter[str] = field(default_factory=Counter, kw_only=True)
    held_out: "Chunk | None" = field(default=None, kw_only=True)  # the rows that training must not see
    second_weight_kind: str | None = field(default=None, kw_only=True)  # see `pairs.py`
    labels: "Chunk | None" = field(default=None, kw_only=True)  # see `labels.py`
    cases: pa.Table | None = field(default=None, kw_only=True)  # see `read/holding_out.py`

    def pairs(self, ids: np.ndarray) -> Iterator[Pairs]:
        """The chunk's pairs, where `ids[k]` is the id of `words[k]`, or -1 to leave it out."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        """How many tokens or pairs the chunk holds."""
        raise NotImplementedError


@dataclass
class Sequences(Chunk):
    """Ordered rows. Two words at distance d add `slope[d - 1]` times their row's weight.

    The last `borrowed` tokens belong to the next piece of a long row. They are here only to be
    the right-hand partners of this piece's last tokens.
    """

    codes: np.ndarray
    offsets: np.ndarray
    row_weights: np.ndarray | None
    slope: np.ndarray
    borrowed: int = 0

    def pairs(self, ids: np.ndarray) -> Iterator[Pairs]:
        tokens, lengths = ids.take(self.codes), np.diff(self.offsets)
        followers = np.full(len(tokens), len(self.slope), np.uint8)  # in its row and its window
        for count in range(min(len(self.slope), int(lengths.max(initial=0)))):
            followers[self.offsets[1:][lengths > count] - 1 - count] = count
        followers[len(tokens) - self.borrowed :] = 0
        weights = None if self.row_weights is None else np.repeat(self.row_weights, lengths)
        for top in range(0, len(tokens), STRIDE):
            ahead = followers[top : top + STRIDE]
            for distance in range(1, int(ahead.max()) + 1):
                right = tokens[top + distance : top + distance + STRIDE]
                own, weight = slice(top, top + len(right)), self.slope[distance - 1 : distance]
                weight = weight if weights is None else weight * weights[own]
                yield (directed if self.second_weight_kind else ordered)(
                    tokens[own], right, weight, followers[own] >= distance
                )

    @property
    def size(self) -> int:
        return len(self.codes)


@dataclass
class Baskets(Chunk):
    """Unordered rows of distinct items. Every pair in a row adds the row's weight."""

    codes: np.ndarray
    offsets: np.ndarray
    row_weights: np.ndarray | None
    undamped: np.ndarray | None = None  # the rows' weights, with that second_weight_kind

    def pairs(self, ids: np.ndarray) -> Iterator[Pairs]:
        items = ids[self.codes]
        offsets = offsets_of(items >= 0)[self.offsets]
        items, lengths = items[items >= 0], np.diff(offsets)
        row_end = np.repeat(offsets[1:], lengths)
        weights = None if self.row_weights is None else np.repeat(self.row_weights, lengths)
        undamped = None if self.undamped is None else np.repeat(self.undamped, lengths)
        left = np.arange(len(items))
        for distance in range(1, int(lengths.max(initial=0))):
            # Shrinking `left` keeps one large basket from making every small one pay for it.
            left = left[left + distance < row_end[left]]
            weight = np.ones(1, np.int64) if weights is None else weights[left]
            yield (pairs := ordered(items[left], items[left + distance], weight))
            if undamped is not None:
                yield Pairs(pairs.b, pairs.a, undamped[left])

    @property
    def size(self) -> int:
        return len(self.codes)


@dataclass
class Counted(Chunk):
    """Pairs that are already counted, as positions in `words`."""

    counts: Pairs

    @classmethod
    def empty(
        cls, words: pa.Array | None = None, occurrences: np.ndarray | None = None, **others: Any
    ) -> "Counted":
        """Without pairs."""
        none = np.empty(0, np.int64)
        if words is None or occurrences is None:
            words, occurrences = strings([]), none
        return cls(words, occurrences, Pairs(none, none, none), **others)

    def pairs(self, ids: np.ndarray) -> Iterator[Pairs]:
        a, b = ids[self.counts.a], ids[self.counts.b]
        if self.second_weight_kind == "undamped":  # which id is the lower may have changed
            turned = (a > b) != (self.counts.a > self.counts.b)
            a, b = np.where(turned, b, a), np.where(turned, a, b)
        yield (directed if self.second_weight_kind else ordered)(a, b, self.counts.weight)

    @property
    def size(self) -> int:
        return len(self.counts.a)


def occurrences(
    codes: np.ndarray, offsets: np.ndarray, row_weights: np.ndarray | None, words: int
) -> np.ndarray:
    """Weighted counts of the codes. Codes past the last offset are not counted."""
    codes = codes[: offsets[-1]]
    if row_weights is None:
        return np.bincount(codes, minlength=words)
    return sum_by(codes, np.repeat(row_weights, np.diff(offsets)), words)


def distinct_in_rows(codes: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = np.arange(len(offsets), dtype=np.int64) << 32
    keys = np.sort(np.repeat(rows[:-1], np.diff(offsets)) | codes)
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return (keys & 0xFFFFFFFF).astype(np.int32), np.searchsorted(keys, rows)


def added_tallies(tallies: Iterable[Counter[str]]) -> Counter[str]:
    """Unlike `+`, this keeps what is not positive."""
    total: Counter[str] = Counter()
    for tally in tallies:
        total.update(tally)
    return total
