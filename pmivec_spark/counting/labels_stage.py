"""The stage that chooses each item's label.

Reads: the counted labels that the chunks carry.
Shuffles: those counts, by a hash of their item.
Gives the driver: one label for each item of the vocabulary.
"""

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strings
from pmivec_spark.counting import labels
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.counting.vocabulary import merge_words
from pmivec_spark.counting.word_index import WordIndex
from pmivec_spark.spark.flows import Flow

_MOST_SHARDS = 256


def add_labels(vocabulary: pa.Table, chunks: Flow[Chunk]) -> pa.Table:
    """The vocabulary with a column `label`, or as it was if no item has one."""
    ids, item_labels = _choose_labels(vocabulary, chunks)
    if not len(ids):
        return vocabulary
    places = np.full(len(vocabulary), -1)
    places[ids] = np.arange(len(ids))
    column = item_labels.take(pa.array(places, mask=places < 0))
    return vocabulary.append_column("label", column.cast(pa.string()))


def _choose_labels(vocabulary: pa.Table, chunks: Flow[Chunk]) -> tuple[np.ndarray, pa.Array]:
    """The ids of the items that have a label, and those labels."""
    shards = min(chunks.partitions, _MOST_SHARDS)
    sent = chunks.pipe(labels.in_chunks).flat_map(lambda counts: labels.sharded(counts, shards))
    with chunks.engine.new_owner() as resources:
        index = chunks.engine.share(WordIndex.of(strings(vocabulary["word"])), resources)
        chosen = sent.shuffle(shards, lambda _, parts: [labels.commonest_labels(merge_words(parts), index())])
        resources.callback(chosen.release)
        by_shard = chosen.collect()
    all_ids = np.concatenate([ids for ids, _ in by_shard])
    all_labels = pa.concat_arrays([shard_labels for _, shard_labels in by_shard])
    return all_ids, all_labels
