"""What survives packing: entries in 64 bits, counts in a block, and vectors in 16 bits."""

import numpy as np
import pytest
from small_fits import ALL_ZERO, DEFAULT, EXTREME, SEEN_ONLY, blocks_of, random_counts, sqrt_expected_of

from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.fitting.block_counts import WantedPairs, look_up_counts
from pmivec_spark.fitting.block_layout import Layout
from pmivec_spark.fitting.blocks import address_entries, assemble_block
from pmivec_spark.fitting.entry_format import EntryFormat
from pmivec_spark.fitting.int16_factor import Int16Factor


def test_an_entry_keeps_its_place_in_the_last_row_that_it_has_bits_for():
    columns = np.arange(2**22)
    rows = np.arange(EntryFormat(len(columns)).max_rows)
    # These columns take 23 bits and the count 26, which leaves 15.
    assert len(rows) == 2**15
    layout = Layout.of(columns // len(rows), np.ones(len(columns), np.float32), SEEN_ONLY)
    pair = Pairs(rows[-1:], columns[-1:], np.array([3]))

    parts = [part for number, part in address_entries(pair, layout, unit=4) if number == 0]
    block = assemble_block(0, parts, layout)
    assert block.words[-1] == rows[-1]
    assert block.columns.tolist() == [columns[-1]]
    assert block.targets == pytest.approx([np.log(3 / 4)])


@pytest.mark.parametrize("objective", [DEFAULT, SEEN_ONLY, ALL_ZERO, EXTREME])
def test_a_block_gives_back_its_counts(objective):
    counts = random_counts(90, words_without_pairs=2)
    sqrt_expected = sqrt_expected_of(counts)
    for block in blocks_of(counts, objective, block_count=3):
        words = block.words.repeat(len(counts))
        columns = np.tile(np.arange(len(counts)), len(block.words))
        wanted = WantedPairs(words, columns, sqrt_expected[words], sqrt_expected[columns])
        looked_up = look_up_counts(block, wanted, objective)
        assert looked_up == pytest.approx(counts[words, columns], rel=2e-3, abs=2e-3)


@pytest.mark.parametrize("scale", [0.0, 1e-9, 1.0, 1e9])
def test_rounding_to_16_bits_keeps_four_digits_at_any_scale(scale):
    matrix = np.random.default_rng(0).normal(0, scale, (1300, 7)).astype(np.float32)
    error = Int16Factor.of(matrix).rows() - matrix
    assert np.abs(error).max() <= 5e-5 * np.abs(matrix).max()
