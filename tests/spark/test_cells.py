"""Objects come back from their cells as they went in."""

import tempfile
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pmivec_spark.spark import cells


def test_a_large_object_crosses_in_small_cells_in_any_order():
    large = np.arange(1_000_000)
    small = np.arange(3)
    sent = cells.pack_one(large) + cells.pack_one(small)
    # 8 MB fill 17 fragments of 480 KiB, and the small array takes one more.
    assert len(sent) == 18
    assert max(len(cell) for cell in sent) < cells.FRAGMENT_BYTES + 100

    received_small, received_large = cells.unpack(reversed(sent))
    assert np.array_equal(received_large, large)
    assert np.array_equal(received_small, small)


def test_a_lost_fragment_is_an_error():
    sent = cells.pack_one(np.arange(1_000_000))
    with pytest.raises(RuntimeError, match="only part of an array"):
        list(cells.unpack(sent[1:]))


@given(st.lists(st.integers(0, 300), max_size=4), st.booleans())
def test_arrays_of_any_size_come_back_from_fragments_and_from_files(sizes, in_a_file):
    arrays = [np.arange(size, dtype=np.uint8) for size in sizes]
    words = pa.array(["é", None])
    addressed_items = [(0, (arrays, words)), (1, "next")]
    with patch.object(cells, "FRAGMENT_BYTES", 128), tempfile.TemporaryDirectory() as folder:
        sent = [cell for _, cell in cells.pack(addressed_items, folder if in_a_file else None)]
        (received_arrays, received_words), second_item = cells.unpack(sent)

    assert [array.tolist() for array in received_arrays] == [array.tolist() for array in arrays]
    assert received_words == words
    assert second_item == "next"
    if in_a_file:
        # The folder has been deleted by now.
        with pytest.raises(cells.MissingFile):
            list(cells.unpack(sent))
