"""A quick hash of words, and its uses: to find the distinct words, and their ids in a vocabulary.

Arrow's `index_in` builds a hash table of the whole vocabulary for each look-up, in every task. This index is
built once and is a plain array, which the tasks of a host share. So a look-up's time and memory follow the
number of words that are asked for.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import offsets_of, pack_pair, spans, strides, string_bytes, strings, unpack_pair
from pmivec_spark.counting.pairs import STRIDE

_BLOCK_BYTES = 8
# Mask k keeps the first k bytes of a block.
_BYTE_MASKS = np.array([(1 << 8 * count) - 1 for count in range(_BLOCK_BYTES + 1)], np.uint64)
# These are the constants of the generator SplitMix64.
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)


def quick_hashes(words: pa.Array) -> np.ndarray:
    """64 bits for each word, the same in every process. What is stored must use `word_hashes`."""
    words = strings(words)
    hashes = np.empty(len(words), np.uint64)
    for span in strides(len(words), STRIDE):
        hashes[span] = _hash_by_blocks(words[span])
    return hashes


def _hash_by_blocks(words: pa.Array) -> np.ndarray:
    """Cut each word into blocks of 8 bytes, hash each with its distance from the word's end, and add up."""
    offsets, data = string_bytes(words)
    block_counts = np.maximum((np.diff(offsets) + _BLOCK_BYTES - 1) // _BLOCK_BYTES, 1)
    places_in_word = _BLOCK_BYTES * spans(np.zeros_like(block_counts), block_counts)
    starts = offsets[:-1].repeat(block_counts) + places_in_word
    bytes_left = offsets[1:].repeat(block_counts) - starts

    # Element k of this view is the 8 bytes from offset k on.
    padded = b"".join([data, bytes(_BLOCK_BYTES)])
    block_at: np.ndarray = np.ndarray(len(data) + 1, "<u8", padded, strides=(1,))
    blocks = block_at[starts] & _BYTE_MASKS.take(bytes_left, mode="clip")
    block_hashes = _scrambled(blocks + bytes_left.astype(np.uint64) * _INCREMENT)
    if len(block_hashes) == len(words):
        return block_hashes
    return np.add.reduceat(block_hashes, offsets_of(block_counts)[:-1])


def _scrambled(numbers: np.ndarray) -> np.ndarray:
    """The last step of SplitMix64, after which every bit depends on every bit of the input."""
    numbers = (numbers ^ numbers >> np.uint64(30)) * _FIRST_MULTIPLIER
    numbers = (numbers ^ numbers >> np.uint64(27)) * _SECOND_MULTIPLIER
    return numbers ^ numbers >> np.uint64(31)


def _sorted_keys(words: pa.Array) -> np.ndarray:
    """For each word, 31 bits of its hash packed above its position."""
    short_hashes = quick_hashes(words) >> np.uint64(33)
    keys = pack_pair(short_hashes, np.arange(len(words)))
    keys.sort()
    return keys


def encode_words(words: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct words in the order in which they first come, and each word's position among them.

    Arrow's `dictionary_encode` gives the same, but more slowly once its table outgrows the processor's cache.
    """
    hashes, positions = unpack_pair(_sorted_keys(words))
    run_starts = np.flatnonzero(np.diff(hashes, prepend=-1))
    first_positions = np.empty(len(words), np.int32)
    first_positions[positions] = positions[run_starts].repeat(np.diff(run_starts, append=len(words)))

    # The few words that only share their hash with an earlier one are left to Arrow.
    own_positions = np.arange(len(words), dtype=np.int32)
    repeats = np.flatnonzero(first_positions != own_positions)
    differs = pc.not_equal(words.take(repeats), words.take(first_positions[repeats]))
    collided = repeats[differs.to_numpy(zero_copy_only=False)]
    collided_words = words.take(collided)
    first_positions[collided] = collided[pc.index_in(collided_words, collided_words).to_numpy()]

    is_first = first_positions == own_positions
    code_at_position = np.cumsum(is_first, dtype=np.int32) - 1
    return words.filter(pa.array(is_first)), code_at_position.take(first_positions)


class WordIndex(NamedTuple):
    """A vocabulary's distinct words, and their ids in the order of their hashes."""

    words: pa.Array
    keys: np.ndarray

    @classmethod
    def of(cls, words: pa.Array) -> "WordIndex":
        return cls(words, _sorted_keys(words))

    def ids_of(self, words: pa.Array) -> np.ndarray:
        """Each word's id, or -1. The words themselves are compared, so equal hashes do no harm."""
        ids = np.full(len(words), -1, np.int32)
        # Sorted hashes are found several times faster, since each search starts where the last one ended.
        hashes, positions = unpack_pair(_sorted_keys(words))
        places = np.searchsorted(self.keys, pack_pair(hashes, np.zeros_like(hashes)))

        # Each round tries the next word of the same hash, for those words that are not found yet.
        while len(self.keys) and len(positions):
            found_hashes, found_ids = unpack_pair(self.keys.take(places, mode="clip"))
            has_same_hash = (found_hashes == hashes) & (places < len(self.keys))
            is_same_word = pc.equal(words.take(positions), self.words.take(found_ids))
            is_found = is_same_word.to_numpy(zero_copy_only=False)
            ids[positions[is_found]] = found_ids[is_found]

            unsettled = np.flatnonzero(has_same_hash & ~is_found)
            hashes = hashes[unsettled]
            positions = positions[unsettled]
            places = places[unsettled] + 1
        return ids
