import numpy as np
import pytest

from pmivec_spark.engine import cells


def test_a_large_object_crosses_in_small_cells_in_any_order():
    arrays = [np.arange(1_000_000), np.arange(3)]
    sent = list(cells.packed(enumerate(arrays), None))
    assert len(sent) == 5 and max(len(payload) for _, payload in sent) < cells.FRAGMENT_BYTES + 100
    small, large = cells.unpacked(sent[::-1])
    assert (large == arrays[0]).all() and (small == arrays[1]).all()
    with pytest.raises(RuntimeError):
        list(cells.unpacked(sent[1:]))
