"""Items' names. Each (item, label) is counted as if it were a word, and an item's commonest label wins."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import pack_pair, route, strings
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.counting.vocabulary import WordCounts, combine_words, ids_in, word_hashes

MOST_CHARACTERS = 300
_JOINT = "\x1f"  # an item may hold it, but no label does


def counted(words: pa.Array, codes: np.ndarray, labels: pa.Array) -> Chunk:
    """Of events whose items are `words[codes]`."""
    encoded = labels.dictionary_encode(null_encoding="encode")
    names = pc.replace_substring(strings(encoded.dictionary).fill_null(""), _JOINT, " ")
    names = pc.utf8_slice_codeunits(pc.utf8_trim_whitespace(names), 0, MOST_CHARACTERS)
    keys, counts = np.unique(pack_pair(codes, encoded.indices.to_numpy()), return_counts=True)
    named = pc.not_equal(names, "").to_numpy(zero_copy_only=False)[keys & 0xFFFFFFFF]
    keys, joint = keys[named], pa.scalar(_JOINT, pa.large_string())
    both = pc.binary_join_element_wise(words.take(keys >> 32), names.take(keys & 0xFFFFFFFF), joint)
    return Chunk(both, counts[named])


def in_chunks(chunks: Iterable[Chunk]) -> Iterator[WordCounts]:
    found = (chunk.labels for chunk in chunks)
    return combine_words(WordCounts(each.words, each.occurrences) for each in found if each)


def _halves(counts: WordCounts) -> tuple[pa.Array, pa.Array]:
    parts = pc.split_pattern(counts.words, _JOINT, max_splits=1, reverse=True)
    return pc.list_element(parts, 0), pc.list_element(parts, 1)


def sharded(counts: WordCounts, shards: int) -> Iterator[tuple[int, WordCounts]]:
    shard_of = (word_hashes(_halves(counts)[0]) % np.uint64(shards)).astype(np.int32)
    return ((shard, counts.take(positions)) for shard, positions in route(shard_of, shards))


def chosen(counts: WordCounts, vocabulary: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The ids of the vocabulary's items among `counts`, and their labels."""
    items, labels = _halves(counts.most_frequent(None))
    ids, firsts = np.unique(ids_in(items, vocabulary), return_index=True)
    return ids[ids >= 0], labels.take(firsts[ids >= 0])
