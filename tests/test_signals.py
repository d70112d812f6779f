"""An interrupt reaches the caller as an interrupt, whatever fails while it passes through."""

import signal
import sys
import time

import pytest
from py4j.protocol import Py4JNetworkError

from pmivec_spark.errors import PmivecError, Terminated
from pmivec_spark.signals import stopping_on_sigterm
from pmivec_spark.spark.failures import explaining_failures

CLEAN_UP_FAILURES = [Py4JNetworkError("Answer from Java side is empty"), UnboundLocalError("sockfile")]


@pytest.mark.parametrize("failure", CLEAN_UP_FAILURES)
@pytest.mark.parametrize("interrupt", [Terminated, KeyboardInterrupt])
def test_an_interrupt_is_not_reported_as_a_failure_of_spark_s(interrupt, failure):
    with pytest.raises(KeyboardInterrupt) as caught, explaining_failures():
        try:
            raise interrupt
        finally:
            raise failure
    assert caught.type is interrupt


def test_a_program_that_is_handling_its_own_interrupt_still_sees_our_error():
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        with pytest.raises(PmivecError, match="Spark failed"), explaining_failures():
            raise Py4JNetworkError("refused") from None


def test_sigterm_wins_over_a_clean_up_that_fails_outside_spark():
    with pytest.raises(Terminated), stopping_on_sigterm():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            raise OSError("The store is unreachable.")


def test_sigterm_that_arrives_in_a_finalizer_still_stops_the_run(capsys):
    class Signalled:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    hook = sys.unraisablehook
    with pytest.raises(Terminated), stopping_on_sigterm():
        Signalled()
        time.sleep(30)
    assert capsys.readouterr().err == ""
    assert sys.unraisablehook is hook
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
