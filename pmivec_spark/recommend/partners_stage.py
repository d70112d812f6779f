"""The stage that chooses each item's strongest partners. `partners.py` defines their strength.

Reads: the counted pairs.
Shuffles: both directions of each pair, 12 bytes each, to the block of their item.
Gives the driver: the partners, a block at a time.
"""

from collections.abc import Iterator

import numpy as np

from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.counting.pmi_stage import slices
from pmivec_spark.model.partner_lists import Partners
from pmivec_spark.recommend import partners
from pmivec_spark.recommend.partners import PartnerLayout
from pmivec_spark.spark import sizing


def choose_partners(counts: Counts, partitions: int | None) -> Iterator[Partners]:
    """The partners of every item, in blocks that follow the order of the ids."""
    assert counts.second_weight_kind is not None
    engine = counts.pairs.engine
    # Sorting an entry takes more memory than the fit needs for one, so these blocks are half as large.
    block_of = sizing.assign_blocks(2 * counts.degrees, partners.MOST_ROWS / 2, partitions, engine.slots())
    row_counts = np.bincount(block_of).tolist()

    with engine.new_owner() as resources:
        layout = engine.share(
            PartnerLayout.of(block_of, counts.marginals, counts.second_weight_kind, counts.unit), resources
        )
        sent = counts.pairs.flat_map(slices).flat_map(lambda pairs: partners.entries(pairs, layout()))
        blocks = sent.shuffle(
            len(row_counts), lambda block, parts: [partners.strongest(parts, row_counts[block])]
        )
        blocks = blocks.keep()
        with blocks.owner:
            yield from blocks.stream()
