"""A checkpoint gives back the state that was saved, or nothing."""

import numpy as np
import pytest
from small_fits import fit, random_counts

from pmivec_spark.fitting import checkpoints
from pmivec_spark.fitting.kernels.numpy_kernel import numpy_kernel
from pmivec_spark.storage.locations import locate

WORD_COUNT = 301
DAMAGES = {
    "cut short": lambda content: content[:-9],
    "a hole at the end": lambda content: content[:-200] + bytes(200),
    "all zeros": lambda content: bytes(len(content)),
    "empty": lambda content: b"",
}


@pytest.fixture(scope="module")
def state():
    return fit(random_counts(WORD_COUNT), 3, passes=5, kernel=numpy_kernel).state


@pytest.fixture
def path(tmp_path, state):
    with open(tmp_path / "checkpoint", "wb") as stream:
        checkpoints.write_head(stream, "key", state)
    return tmp_path / "checkpoint"


def test_a_restored_state_gives_the_same_vectors(path, state):
    restored, tail = checkpoints.restore(locate(path), "key")
    assert restored.schedule == state.schedule
    assert len(tail) == 0
    np.testing.assert_array_equal(restored.core_vectors(), state.core_vectors())


def test_another_fit_s_checkpoint_is_not_used(path):
    assert checkpoints.restore(locate(path), "another key") is None


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_checkpoint_is_not_used(path, damage):
    path.write_bytes(DAMAGES[damage](path.read_bytes()))
    assert checkpoints.restore(locate(path), "key") is None
