"""Choosing each item's strongest partners.

Shuffles: both directions of each pair, 12 bytes each, by their item.
Gives the driver: the partners, a block at a time.
"""

from collections.abc import Iterator

import numpy as np

from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.counting.pmi_stage import slices
from pmivec_spark.model.partner_lists import Partners
from pmivec_spark.recommend import partners
from pmivec_spark.recommend.partners import Layout
from pmivec_spark.spark import sizing


def partners_of(counts: Counts, partitions: int | None) -> Iterator[Partners]:
    """Blocks of items, in order."""
    assert counts.detailed and counts.second_weight_kind
    engine = counts.pairs.engine
    # Sorting takes more memory than a block of the fit does.
    block_of = sizing.runs(2 * counts.degrees, partners.MOST_ROWS / 2, partitions, engine.slots())
    with engine.holder() as held:
        shared = engine.share(
            Layout.of(block_of, counts.marginals, counts.second_weight_kind, counts.unit), held
        )
        sent = counts.detailed.flat_map(slices).flat_map(lambda pairs: partners.entries(pairs, shared()))
        sizes = np.bincount(block_of).tolist()
        kept = sent.shuffle(
            len(sizes), lambda number, parts: [partners.strongest(parts, sizes[number])]
        ).keep()
        with kept.held:
            yield from kept.stream()
