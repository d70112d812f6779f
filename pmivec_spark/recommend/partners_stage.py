"""The stage that chooses each item's strongest partners. `partners.py` defines their strength.

Reads: the counted pairs.
Shuffles: both directions of each pair, 12 bytes each, to the block of their item. A task leaves out those
    that it can tell are too weak.
Gives the driver: the number of each item's partners, a byte each.
Writes: the partners from the executors (see `spark/file_parts.py`), and their offsets from the driver.
"""

from collections.abc import Iterator

import numpy as np

from pmivec_spark.arrays import offsets_of
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.counting.pmi_stage import slices
from pmivec_spark.model import saving
from pmivec_spark.model.partner_lists import Partners
from pmivec_spark.recommend import partners
from pmivec_spark.recommend.partners import PartnerLayout
from pmivec_spark.spark import sizing
from pmivec_spark.spark.file_parts import Part, write_parts
from pmivec_spark.spark.flows import Flow
from pmivec_spark.storage import records
from pmivec_spark.storage.locations import Location
from pmivec_spark.storage.schemas import PARTNER

# This is a block's number, and the partners of its items.
_Block = tuple[int, Partners]


def write_partners(files: Location, counts: Counts, partitions: int | None) -> int:
    """Write the partners of every item among a model's files, and return how many there are in all."""
    blocks = _blocks_of_partners(counts, partitions).pin()
    with blocks.owner:
        lengths = blocks.map(_list_lengths).collect()
        block_sizes = np.array([block_lengths.sum(dtype=np.int64) for block_lengths in lengths])
        block_offsets = offsets_of(block_sizes * PARTNER.itemsize)

        def place_in_file(block: _Block) -> Part:
            number, lists = block
            return block_offsets[number], lists.entries

        file = files / records.PARTNERS_FILE
        partner_count = write_parts(file, block_offsets[-1], [], blocks.map(place_in_file), tally=len)
    saving.write_partner_offsets(files, offsets_of(np.concatenate(lengths)))
    return partner_count


def _list_lengths(block: _Block) -> np.ndarray:
    _, lists = block
    return np.diff(lists.offsets).astype(np.min_scalar_type(partners.PARTNERS_PER_ITEM))


def choose_partners(counts: Counts, partitions: int | None) -> Iterator[Partners]:
    """Bring the partners of every item to the driver, in blocks that follow the order of the ids."""
    blocks = _blocks_of_partners(counts, partitions).keep()
    with blocks.owner:
        yield from (lists for _, lists in blocks.stream())


def _blocks_of_partners(counts: Counts, partitions: int | None) -> Flow[_Block]:
    """Make a flow whose partition k has block k."""
    assert counts.second_weight_kind is not None
    engine = counts.pairs.engine
    entries = partners.expected_entries(counts.marginals, counts.pair_count, counts.pairs.partitions)
    # Sorting an entry takes more memory than the fit needs for one, so these blocks are half as large.
    block_of = sizing.assign_blocks(2 * entries, partners.MOST_ROWS / 2, partitions, engine.slots())
    row_counts = np.bincount(block_of).tolist()

    resources = engine.new_owner()
    layout = engine.share(
        PartnerLayout.of(block_of, counts.marginals, counts.second_weight_kind, counts.unit), resources
    )
    sent = counts.pairs.flat_map(slices).pipe(lambda parts: partners.entries(parts, layout()))
    blocks = sent.shuffle(
        len(row_counts), lambda number, parts: [(number, partners.strongest(parts, row_counts[number]))]
    )
    # The layout must last as long as the blocks do, since a lost block is computed again.
    blocks.owner.callback(resources.close)
    return blocks
