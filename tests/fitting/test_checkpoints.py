import numpy as np
import pytest

from pmivec_spark.fitting import checkpoints
from pmivec_spark.fitting.als_state import AlsState, random_vectors
from pmivec_spark.fitting.factors import Moments
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.schedule import Schedule
from pmivec_spark.storage.locations import locate


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-200] + bytes(200), lambda b: bytes(len(b)), lambda b: b""])  # fmt: skip
def test_a_damaged_checkpoint_or_another_fit_s_is_not_used(tmp_path, damage):
    unseen_weight, path = np.ones(301, np.float32), tmp_path / "checkpoint"
    start = Int16Factor.of(random_vectors(unseen_weight, 3, (0, 0)))
    fit = AlsState.start(start, Moments.of(start, unseen_weight), np.ones(3), Schedule.start(True, False, 9))
    checkpoints.save(locate(path), "key", fit)
    restored = checkpoints.restore(locate(path), "key")
    assert (
        restored.schedule == fit.schedule
        and (restored.result(unseen_weight)[0] == fit.result(unseen_weight)[0]).all()
    )
    assert checkpoints.restore(locate(path), "another key") is None
    path.write_bytes(damage(path.read_bytes()))
    assert checkpoints.restore(locate(path), "key") is None
