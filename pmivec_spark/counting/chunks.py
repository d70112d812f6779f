"""Chunks: parts of a corpus that each carry their own small dictionary.

The input is tokenized once, before the vocabulary is known. So a chunk's tokens are *codes*, which are
positions in its own `words`. The vocabulary is counted from these dictionaries alone. Each chunk is then
told the ids of its words, and gives its pairs.

Row r of a chunk is `codes[offsets[r]:offsets[r + 1]]`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import offsets_of, pack_pair, strings, sum_by, unpack_pair
from pmivec_spark.config import SecondWeight
from pmivec_spark.counting.pairs import STRIDE, Pairs
from pmivec_spark.counting.second_weights import renumbered, sequence_pairs


@dataclass
class Chunk:
    """A dictionary, in which `occurrences[k]` is the weighted count of `words[k]`."""

    words: pa.Array
    occurrences: np.ndarray
    # The numbers of rows and tokens that were read, and of those that were dropped for each reason.
    tally: Counter[str] = field(default_factory=Counter, kw_only=True)
    # What the second weight of its pairs means. A chunk of words, or one without pairs, has none.
    second_weight_kind: SecondWeight | None = field(default=None, kw_only=True)
    # The rows that training must not see.
    held_out: "Chunk | None" = field(default=None, kw_only=True)
    # The histories and hidden items by which recommendations are tested. See `read/holding_out.py`.
    cases: pa.Table | None = field(default=None, kw_only=True)
    # The names that the input gave its items. See `labels.py`.
    labels: "Chunk | None" = field(default=None, kw_only=True)
    # How lately and how often again its items were had. See `activity.py`.
    activity: pa.Table | None = field(default=None, kw_only=True)
    # The ends of some groups, to which the rule of `recommend` is fitted. See `read/group_sample.py`.
    sample: pa.Table | None = field(default=None, kw_only=True)

    def pairs(self, ids: np.ndarray) -> Iterator[Pairs]:
        """The chunk's pairs, not yet summed. `ids[k]` is the id of `words[k]`, or -1 to leave it out."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        """How many tokens or pairs the chunk holds."""
        raise NotImplementedError


@dataclass
class Sequences(Chunk):
    """Ordered rows. Two tokens at distance d add `slope[d - 1]` times their row's weight to their pair.

    A very long row is cut into pieces. The last `borrowed` tokens of such a piece belong to the next one,
    and are here only as the later partners of this piece's last tokens.
    """

    codes: np.ndarray
    offsets: np.ndarray
    row_weights: np.ndarray | None
    slope: np.ndarray
    borrowed: int = 0
    event_weights: np.ndarray | None = field(default=None, kw_only=True)

    def pairs(self, ids: np.ndarray) -> Iterator[Pairs]:
        tokens = ids.take(self.codes)
        followers = self._follower_counts()
        token_weights = _for_each_token(self.row_weights, self.offsets)
        for start in range(0, len(tokens), STRIDE):
            longest_distance = int(followers[start : start + STRIDE].max())
            for distance in range(1, longest_distance + 1):
                later = tokens[start + distance : start + distance + STRIDE]
                span = slice(start, start + len(later))
                weight = self.slope[distance - 1 : distance]
                if token_weights is not None:
                    weight = weight * token_weights[span]
                later_span = slice(span.start + distance, span.stop + distance)
                weight = with_event_weights(weight, self.event_weights, span, later_span)
                in_same_row = followers[span] >= distance
                yield sequence_pairs(tokens[span], later, weight, self.second_weight_kind, in_same_row)

    def _follower_counts(self) -> np.ndarray:
        """For each token, the number of later tokens that are both in its row and in its window."""
        window = len(self.slope)
        lengths = np.diff(self.offsets)
        last_tokens = self.offsets[1:] - 1
        followers = np.full(len(self.codes), window, np.uint8)
        for from_end in range(min(window, int(lengths.max(initial=0)))):
            followers[last_tokens[lengths > from_end] - from_end] = from_end
        followers[len(self.codes) - self.borrowed :] = 0
        return followers

    @property
    def size(self) -> int:
        return len(self.codes)


@dataclass
class Baskets(Chunk):
    """Unordered rows of distinct tokens. Every two tokens of a row add the row's weight to their pair.

    Baskets of items also have `undamped_row_weights`, which add up to their pairs' second weights.
    """

    codes: np.ndarray
    offsets: np.ndarray
    row_weights: np.ndarray | None
    undamped_row_weights: np.ndarray | None = None
    event_weights: np.ndarray | None = field(default=None, kw_only=True)

    def pairs(self, ids: np.ndarray) -> Iterator[Pairs]:
        tokens, offsets = self._known_tokens(ids)
        lengths = np.diff(offsets)
        row_ends = np.repeat(offsets[1:], lengths)
        weights = _for_each_token(self.row_weights, offsets)
        undamped_weights = _for_each_token(self.undamped_row_weights, offsets)
        event_weights = None if self.event_weights is None else self.event_weights[ids[self.codes] >= 0]

        places = np.arange(len(tokens))
        for distance in range(1, int(lengths.max(initial=0))):
            # Dropping the places that have run out keeps one large basket from slowing every small one.
            places = places[places + distance < row_ends[places]]
            left = tokens[places]
            right = tokens[places + distance]
            weight = np.ones(1, np.int64) if weights is None else weights[places]
            weight = with_event_weights(weight, event_weights, places, places + distance)
            undamped_weight = None if undamped_weights is None else undamped_weights[places]
            yield Pairs(np.minimum(left, right), np.maximum(left, right), weight, undamped_weight)

    def _known_tokens(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ids of the tokens that have one, and the offsets of their rows."""
        tokens = ids[self.codes]
        is_known = tokens >= 0
        return tokens[is_known], offsets_of(is_known)[self.offsets]

    @property
    def size(self) -> int:
        return len(self.codes)


@dataclass
class CountedPairs(Chunk):
    """Pairs that are already counted. Their a and b are positions in `words`."""

    counts: Pairs

    @classmethod
    def empty(
        cls,
        words: pa.Array | None = None,
        occurrences: np.ndarray | None = None,
        *,
        tally: Counter[str] | None = None,
        labels: Chunk | None = None,
    ) -> "CountedPairs":
        """A chunk without pairs, which carries only word counts, a tally or labels."""
        if words is None or occurrences is None:
            words = strings([])
            occurrences = np.empty(0, np.int64)
        if tally is None:
            tally = Counter()
        return cls(words, occurrences, Pairs.empty(), tally=tally, labels=labels)

    def pairs(self, ids: np.ndarray) -> Iterator[Pairs]:
        yield renumbered(self.counts, ids, self.second_weight_kind)

    @property
    def size(self) -> int:
        return len(self.counts.a)


def with_event_weights(
    weight: np.ndarray,
    event_weights: np.ndarray | None,
    first: np.ndarray | slice,
    second: np.ndarray | slice,
) -> np.ndarray:
    """Multiply the weight of each pair by the geometric mean of the weights of its two events, if any."""
    if event_weights is None:
        return weight
    exact = weight * np.sqrt(event_weights[first] * event_weights[second])
    # Counts are whole numbers, and a pair that was seen must not round to nothing.
    return np.maximum(np.rint(exact), 1).astype(np.int64)


def _for_each_token(row_values: np.ndarray | None, offsets: np.ndarray) -> np.ndarray | None:
    if row_values is None:
        return None
    return np.repeat(row_values, np.diff(offsets))


def count_occurrences(
    codes: np.ndarray, offsets: np.ndarray, row_weights: np.ndarray | None, word_count: int
) -> np.ndarray:
    """The weighted count of each code. Codes past the last offset are not counted."""
    codes = codes[: offsets[-1]]
    token_weights = _for_each_token(row_weights, offsets)
    if token_weights is None:
        return np.bincount(codes, minlength=word_count)
    return sum_by(codes, token_weights, word_count)


def distinct_in_rows(codes: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes and offsets of the same rows, each sorted and without its repeats."""
    row_numbers = np.arange(len(offsets))
    keys = pack_pair(np.repeat(row_numbers[:-1], np.diff(offsets)), codes)
    keys.sort()
    is_first = np.diff(keys, prepend=-1) != 0
    rows, distinct_codes = unpack_pair(keys[is_first])
    return distinct_codes.astype(np.int32), np.searchsorted(rows, row_numbers)


def add_tallies(tallies: Iterable[Counter[str]]) -> Counter[str]:
    """The sum of the tallies. Unlike `+` on counters, it keeps the entries that are zero or negative."""
    total: Counter[str] = Counter()
    for tally in tallies:
        total.update(tally)
    return total
