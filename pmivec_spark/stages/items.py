"""What a model of items has beside its vectors: labels, each item's strongest partners, and trials.

Shuffles: counted labels, by their item; and both directions of each pair, 12 bytes each, by their item.
Gives the driver: a label for each item; the partners, a block at a time; and up to 30,000 trials.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ..cluster import sizing
from ..kernels.arrays import strings
from ..kernels.counting import labels, partners
from ..kernels.counting.chunks import Chunk
from ..kernels.counting.partners import Layout, Partners
from ..kernels.counting.vocabulary import merge_words
from ..kernels.text.holding_out import first_trials
from ..spark.flows import Flow
from .pairs import Counts
from .pmi import slices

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


def trials_of(chunks: Flow[Chunk]) -> pa.Table:
    return chunks.flat_map(lambda chunk: [] if chunk.trials is None else [chunk.trials]).total(first_trials)


def partners_of(counts: Counts, partitions: int | None) -> Iterator[Partners]:
    """Blocks of items, in order."""
    assert counts.detailed and counts.detail
    engine = counts.pairs.engine
    # Sorting takes more memory than a block of the fit does.
    block_of = sizing.runs(2 * counts.degrees, partners.MOST_ROWS / 2, partitions, engine.slots())
    with engine.holder() as held:
        shared = engine.share(Layout.of(block_of, counts.marginals, counts.detail, counts.unit), held)
        sent = counts.detailed.flat_map(slices).flat_map(lambda pairs: partners.entries(pairs, shared()))
        sizes = np.bincount(block_of).tolist()
        kept = sent.shuffle(
            len(sizes), lambda number, parts: [partners.strongest(parts, sizes[number])]
        ).keep()
        with kept.held:
            yield from kept.stream()
