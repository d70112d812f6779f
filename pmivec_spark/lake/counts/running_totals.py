"""Running totals: the sum of a lake's live batches, in shards that never exchange a pair.

The totals have no vocabulary, since any word may yet become frequent. A word's hash puts it in one of `grid`
classes, and the classes of a pair's two words name its shard. With a grid of 2:

                           the word with the higher hash
                             class 0      class 1
    the other   class 0      shard 0      shard 1
    word        class 1      shard 2      shard 3

So a shard's dictionary holds only two classes of words. A word's own count is on the diagonal, in the shard
whose two classes are both its own. New words go at the end of a dictionary, and so a shard's pairs stay
sorted while words come and go.

The pairs here are the entries of `stored_pairs.py`, and their counts are the `Amounts` of `fading.py`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import in_groups, pack_pair, route, strings
from pmivec_spark.config import SecondWeight
from pmivec_spark.counting.chunks import CountedPairs
from pmivec_spark.counting.vocabulary import split_by_lengths, word_hashes
from pmivec_spark.lake.counts.fading import Amounts, Multipliers
from pmivec_spark.lake.counts.stored_pairs import StoredPairs, renumber_entries, to_stored

# Changes with this many entries are sorted together, which bounds the memory that a large batch takes.
_ENTRIES_AT_ONCE = 3_000_000


@dataclass
class Sums:
    """The totals of one shard. `keys` are `pack_pair(b, a)` of its entries, in ascending order."""

    words: pa.Array
    occurrences: Amounts
    keys: np.ndarray
    weights: Amounts

    @classmethod
    def empty(cls, fades: bool) -> "Sums":
        return cls(strings([]), Amounts.zeros(0, fades), np.empty(0, np.int64), Amounts.zeros(0, fades))

    def positions(self) -> tuple[np.ndarray, np.ndarray]:
        """The a and b of each entry, as int32. The cast itself drops the bits of b from a."""
        return self.keys.astype(np.int32), (self.keys >> 32).astype(np.int32)

    def aged(self, decay: float) -> "Sums":
        return replace(self, occurrences=self.occurrences.aged(decay), weights=self.weights.aged(decay))


class Change(NamedTuple):
    """The part of a write's chunk that belongs to one shard, and how many times it is to be added."""

    words: pa.Array
    occurrences: np.ndarray
    entries: StoredPairs
    factors: Multipliers

    def unsorted_sums(self, fades: bool) -> Sums:
        return Sums(
            self.words,
            Amounts.of(self.occurrences, self.factors, fades),
            pack_pair(self.entries.b, self.entries.a),
            Amounts.of(self.entries.weight, self.factors, fades),
        )


def changes_by_shard(chunk: CountedPairs, factors: Multipliers, grid: int) -> Iterator[tuple[int, Change]]:
    """Divide a chunk among the shards. Each part has only the words that it needs, in the same order."""
    entries = to_stored(chunk.counts, chunk.second_weight_kind)
    hashes = word_hashes(chunk.words)
    classes = (hashes % np.uint64(grid)).astype(np.int32)
    words_by_class = dict(route(classes, grid))
    entries_by_shard = dict(route(_shards_of(entries, hashes, classes, grid), grid * grid))
    diagonal = {word_class * grid + word_class for word_class in words_by_class}

    # Every shard writes over these two, so that its time follows its own words and not the whole dictionary.
    is_needed = np.zeros(len(hashes), bool)
    new_positions = np.empty(len(hashes), np.int32)
    for shard in sorted(entries_by_shard.keys() | diagonal):
        places = entries_by_shard.get(shard, np.empty(0, np.int64))
        a = entries.a.take(places)
        b = entries.b.take(places)

        shard_classes = set(divmod(shard, grid))
        candidates = np.concatenate([words_by_class[word_class] for word_class in shard_classes])
        is_needed[candidates] = False
        if shard in diagonal:
            is_needed[candidates] = chunk.occurrences[candidates] != 0
        is_needed[a] = True
        is_needed[b] = True
        needed = np.sort(candidates[is_needed[candidates]])
        new_positions[needed] = np.arange(len(needed))

        occurrences = chunk.occurrences[needed] if shard in diagonal else np.zeros(len(needed), np.int64)
        shard_entries = StoredPairs(new_positions.take(a), new_positions.take(b), entries.weight.take(places))
        yield shard, Change(chunk.words.take(needed), occurrences, shard_entries, factors)


def _shards_of(entries: StoredPairs, hashes: np.ndarray, classes: np.ndarray, grid: int) -> np.ndarray:
    """The hashes decide which word of a pair comes first, since its ids differ from chunk to chunk."""
    class_a = classes.take(entries.a)
    class_b = classes.take(entries.b)
    b_is_first = hashes.take(entries.a) > hashes.take(entries.b)
    return np.where(b_is_first, class_b * grid + class_a, class_a * grid + class_b)


def sum_changes(changes: Iterable[Change], fades: bool, kind: SecondWeight | None) -> Sums:
    """The net effect of one shard's changes, in memory that grows only with the distinct pairs."""
    total = Sums.empty(fades)
    for group in in_groups(changes, lambda change: len(change.entries.a), _ENTRIES_AT_ONCE):
        total = add_sums(total, [change.unsorted_sums(fades) for change in group], kind)
    return total


def add_sums(base: Sums, parts: list[Sums], kind: SecondWeight | None) -> Sums:
    """The base plus the parts, whose keys may be in any order.

    The base's words keep their positions, so its keys stay sorted and only those of the parts are sorted.
    """
    encoded = pa.concat_arrays([base.words, *(part.words for part in parts)]).dictionary_encode()
    words = encoded.dictionary
    ids = encoded.indices.to_numpy()[len(base.words) :]

    occurrences = [np.pad(column, (0, len(words) - len(column))) for column in base.occurrences.columns]
    for number, column in enumerate(occurrences):
        np.add.at(column, ids, np.concatenate([part.occurrences.columns[number] for part in parts]))

    keys, weights = _summed_entries(parts, ids, kind)
    keys, weights = _merged_entries(base, keys, weights)
    return Sums(words, Amounts.from_columns(occurrences), keys, weights)


def _summed_entries(
    parts: list[Sums], ids: np.ndarray, kind: SecondWeight | None
) -> tuple[np.ndarray, Amounts]:
    """The parts' distinct keys in order, and their weights. `ids` has their words' new positions."""
    ids_by_part = split_by_lengths(ids, [len(part.words) for part in parts])
    keys = np.concatenate(
        [_renumbered_keys(part, part_ids, kind) for part, part_ids in zip(parts, ids_by_part, strict=True)]
    )
    order = np.argsort(keys)
    keys = keys.take(order)
    run_starts = np.flatnonzero(np.diff(keys, prepend=-1))

    sums = []
    for number in range(len(parts[0].weights.columns)):
        weights = np.concatenate([part.weights.columns[number] for part in parts]).take(order)
        sums.append(np.add.reduceat(weights, run_starts))
    return keys.take(run_starts), Amounts.from_columns(sums)


def _renumbered_keys(part: Sums, ids: np.ndarray, kind: SecondWeight | None) -> np.ndarray:
    a, b = renumber_entries(*part.positions(), ids, kind)
    return pack_pair(b, a)


def _merged_entries(base: Sums, keys: np.ndarray, weights: Amounts) -> tuple[np.ndarray, Amounts]:
    """The base's keys and weights, with these sorted, distinct ones added. Nothing is sorted again."""
    if not len(keys):
        return base.keys, base.weights
    if not len(base.keys):
        return keys, weights

    places = np.searchsorted(base.keys, keys)
    is_new = base.keys.take(places, mode="clip") != keys
    # In the result, each key has moved on by the number of new keys before it.
    places += np.cumsum(is_new) - is_new
    is_from_base = np.ones(len(base.keys) + int(is_new.sum()), bool)
    is_from_base[places[is_new]] = False

    def with_gaps(base_values: np.ndarray) -> np.ndarray:
        values = np.zeros(len(is_from_base), base_values.dtype)
        values[is_from_base] = base_values
        return values

    merged_keys = with_gaps(base.keys)
    merged_keys[places] = keys
    merged_weights = [with_gaps(column) for column in base.weights.columns]
    for merged, added in zip(merged_weights, weights.columns, strict=True):
        merged[places] += added
    return merged_keys, Amounts.from_columns(merged_weights)


def without_zeros(sums: Sums) -> Sums:
    """The sums without the pairs and the words that no live batch has."""
    is_live = sums.weights.whole != 0
    sums = replace(sums, occurrences=sums.occurrences.without_residue())
    if not is_live.all():
        sums = replace(sums, keys=sums.keys[is_live], weights=sums.weights.take(is_live))

    a, b = sums.positions()
    is_used = sums.occurrences.whole != 0
    is_used[a] = True
    is_used[b] = True
    if is_used.all():
        return sums
    # Closing the gaps in the dictionary keeps the order of its words, and so that of the keys.
    new_positions = np.cumsum(is_used) - 1
    keys = pack_pair(new_positions.take(b), new_positions.take(a))
    return Sums(sums.words.filter(pa.array(is_used)), sums.occurrences.take(is_used), keys, sums.weights)
