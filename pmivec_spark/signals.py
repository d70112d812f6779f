"""Stopping cleanly on Ctrl-C, or on a scheduler's SIGTERM.

Either one raises an exception wherever the main thread happens to be, which is often deep inside pyspark.
"""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pmivec_spark.errors import Terminated

# A signal that is sent again waits this long, so that it arrives after the finalizer that swallowed it.
_RESEND_SECONDS = 0.1


@contextmanager
def keeping_interrupts() -> Iterator[None]:
    """If clean-up code fails while an interrupt passes through it, raise the interrupt and not that failure.

    An interrupt makes py4j close its connections, so pyspark's own clean-up can find the JVM unreachable.
    """
    # The caller may already be handling an interrupt of its own, which must not be raised again here.
    outer_error = sys.exc_info()[1]
    try:
        yield
    except Exception as error:
        earlier = error.__context__
        while earlier is not None and earlier is not outer_error:
            if isinstance(earlier, KeyboardInterrupt):
                raise earlier from None
            earlier = earlier.__context__
        raise


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    """Raise `Terminated` on SIGTERM. By default Python ends at once, leaving data in temporary folders."""
    # Only the main thread may set a handler, and a handler that the calling program has set is left alone.
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    usual_hook = sys.unraisablehook

    def resend_if_swallowed(ignored: "sys.UnraisableHookArgs") -> None:
        """Python ignores an exception that is raised in a finalizer, and py4j runs many finalizers."""
        if isinstance(ignored.exc_value, Terminated):
            signal.signal(signal.SIGTERM, _raise_terminated)
            threading.Timer(_RESEND_SECONDS, os.kill, (os.getpid(), signal.SIGTERM)).start()
        else:
            usual_hook(ignored)

    sys.unraisablehook = resend_if_swallowed
    signal.signal(signal.SIGTERM, _raise_terminated)
    try:
        # Clean-up can also fail outside a Spark session.
        with keeping_interrupts():
            yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        sys.unraisablehook = usual_hook


def _raise_terminated(*_: object) -> None:
    # A second SIGTERM must not cut the clean-up short.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Terminated
