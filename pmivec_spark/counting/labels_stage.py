"""Choosing each item's label.

Shuffles: counted labels, by their item. Gives the driver: one label for each item.
"""

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strings
from pmivec_spark.counting import labels
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.counting.vocabulary import merge_words
from pmivec_spark.spark.flows import Flow

_MOST_LABEL_SHARDS = 256


def labelled(vocabulary: pa.Table, chunks: Flow[Chunk]) -> pa.Table:
    """With a column of labels, if any item has one."""
    shards = min(chunks.partitions, _MOST_LABEL_SHARDS)
    sent = chunks.pipe(labels.in_chunks).flat_map(lambda counts: labels.sharded(counts, shards))
    with chunks.engine.holder() as held:
        words = chunks.engine.share(strings(vocabulary["word"]), held)
        chosen = sent.shuffle(shards, lambda _, parts: [labels.chosen(merge_words(parts), words())])
        held.callback(chosen.release)
        ids, names = zip(*chosen.collect(), strict=True)
    places = np.full(len(vocabulary), -1)
    places[np.concatenate(ids)] = np.arange(total := sum(map(len, ids)))
    column = pa.concat_arrays(names).take(pa.array(places, mask=places < 0)).cast(pa.string())
    return vocabulary.append_column("label", column) if total else vocabulary
