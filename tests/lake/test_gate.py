import pytest

from pmivec_spark.cli import build_parser
from pmivec_spark.lake.limits import Gate
from pmivec_spark.lake.refresh.gate import model_faults


@pytest.mark.parametrize(
    ("flags", "drift", "loss"), [(["--max-drift", "0.25"], 0.3, 1), (["--max-loss-rise", "0.5"], 0, 1.6)]
)
def test_a_limit_that_is_given_is_not_widened_even_if_it_is_the_default(flags, drift, loss):
    def faults(*given, changed_share):
        options = build_parser().parse(["refresh", "lake", *given])
        return model_faults(Gate(options.max_drift, options.max_loss_rise), changed_share, drift, loss, 1)

    assert faults(changed_share=0) and not faults(changed_share=0.5)
    assert " ".join(flags) in faults(*flags, changed_share=0.5)[0]
