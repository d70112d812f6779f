"""One writer at a time on a remote file system, which has no lock, and may have no conditional write.

A writer puts down a claim and then lists the claims. Of two at once, at least one sees the other's.
The holder keeps replacing its claim with one of a new name, so no clocks are compared: a claim that
stays as it is for long enough was left by a run that died. Listings must show every finished write,
as they do on HDFS and the large object stores.
"""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pmivec_spark.errors import BusyError
from pmivec_spark.storage.folders import LOCK
from pmivec_spark.storage.locations import Location

RENEWAL_SECONDS, DEAD_SECONDS = 3.0, 30.0


class _Lease:
    def __init__(self, home: Location) -> None:
        self.home, self.prefix = home, f"{LOCK}-{uuid.uuid4().hex}-"
        self.turn, self.lost, self.renewing = 0, False, threading.Lock()

    def _claim(self, turn: int) -> Location:
        return self.home / f"{self.prefix}{turn}"

    def _claims(self, ours: bool = False) -> set[str]:
        names = (child.location.name for child in self.home.children())
        return {
            name for name in names if name.startswith(f"{LOCK}-") and name.startswith(self.prefix) == ours
        }

    def take(self) -> None:
        busy = BusyError(f"Another run is writing to {self.home}. Try again when it has ended.")
        watched = others = self._claims()
        deadline = time.monotonic() + DEAD_SECONDS
        while others and time.monotonic() < deadline:
            time.sleep(RENEWAL_SECONDS / 3)
            if (others := self._claims()) - watched:
                raise busy
        for name in others:
            (self.home / name).delete()
        self._claim(0).write_json({})
        if self._claims():
            raise busy

    def renew(self) -> None:
        """The new claim comes first, so a run that deletes the old one as dead then sees the new one."""
        with self.renewing:
            if not self.lost:
                self._claim(self.turn + 1).write_json({})
                self.lost = self._claim(self.turn).entry() is None
                self.turn += 1
                self._claim(self.turn - 1).delete()
        if self.lost:
            raise BusyError(f"Another run took over {self.home}, so this one stopped. Run it again.")

    def keep_up(self, ended: threading.Event) -> None:
        while not ended.wait(RENEWAL_SECONDS):
            with suppress(Exception):  # the holder finds out when it next confirms
                self.renew()

    def release(self) -> None:
        with suppress(Exception):  # or the next writer waits for the claim to die
            for name in self._claims(ours=True):
                (self.home / name).delete()


@contextmanager
def leased(home: Location) -> Iterator[Callable[[], None]]:
    """Gives a function to call before each commit, which raises if this run was taken for dead."""
    lease, ended = _Lease(home), threading.Event()
    renewer = threading.Thread(target=lease.keep_up, args=[ended], daemon=True)
    try:
        lease.take()
        renewer.start()
        yield lease.renew
    finally:
        ended.set()
        if renewer.is_alive():
            renewer.join()
        lease.release()
