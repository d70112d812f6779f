"""Items' labels, such as the names of products.

A log may give one item different labels in different events, and the commonest one wins. To count them, an
item and its label are joined into one string, which is then counted as if it were a word.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import pack_pair, strings, unpack_pair
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.counting.vocabulary import WordCounts, combine_words
from pmivec_spark.counting.word_index import WordIndex, quick_hashes

# A longer label is cut short.
MOST_CHARACTERS = 300
# This stands between an item and its label. It is taken out of labels, so the last one in a string is ours.
_SEPARATOR = "\x1f"


def count_labels(words: pa.Array, codes: np.ndarray, labels: pa.Array) -> Chunk:
    """Count the labels of events whose items are `words[codes]`. A blank label is not counted."""
    encoded = labels.dictionary_encode(null_encoding="encode")
    distinct_labels = cleaned_labels(encoded.dictionary)
    keys, counts = np.unique(pack_pair(codes, encoded.indices.to_numpy()), return_counts=True)
    item_codes, label_codes = unpack_pair(keys)

    is_filled = pc.not_equal(distinct_labels, "").to_numpy(zero_copy_only=False)[label_codes]
    labelled_items = pc.binary_join_element_wise(
        words.take(item_codes[is_filled]),
        distinct_labels.take(label_codes[is_filled]),
        pa.scalar(_SEPARATOR, pa.large_string()),
    )
    return Chunk(labelled_items, counts[is_filled])


def cleaned_labels(labels: pa.Array) -> pa.Array:
    """The labels as they are stored, with the empty string for a missing one."""
    labels = strings(labels).fill_null("")
    labels = pc.replace_substring(labels, _SEPARATOR, " ")
    labels = pc.utf8_trim_whitespace(labels)
    return pc.utf8_slice_codeunits(labels, 0, MOST_CHARACTERS)


def in_chunks(chunks: Iterable[Chunk]) -> Iterator[WordCounts]:
    """The counted labels that the chunks carry, summed a bufferful at a time."""
    parts = (WordCounts.of(chunk.labels) for chunk in chunks if chunk.labels)
    return combine_words(parts)


def sharded(counts: WordCounts, shards: int) -> Iterator[tuple[int, WordCounts]]:
    """Divide counted labels so that all those of one item meet in one shard."""
    items, _ = _items_and_labels(counts)
    return counts.sharded(quick_hashes(items), shards)


def commonest_labels(counts: WordCounts, vocabulary: WordIndex) -> tuple[np.ndarray, pa.Array]:
    """The ids of the vocabulary's items that have a label in `counts`, and the commonest label of each."""
    items, labels = _items_and_labels(counts.most_frequent(None))
    ids, first_places = np.unique(vocabulary.ids_of(items), return_index=True)
    is_known = ids >= 0
    return ids[is_known], labels.take(first_places[is_known])


def _items_and_labels(counts: WordCounts) -> tuple[pa.Array, pa.Array]:
    halves = pc.split_pattern(counts.words, _SEPARATOR, max_splits=1, reverse=True)
    return pc.list_element(halves, 0), pc.list_element(halves, 1)
