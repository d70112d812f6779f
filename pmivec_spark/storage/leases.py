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

# The holder replaces its claim this often.
RENEWAL_SECONDS = 3.0
# A claim that has not been replaced for this long is taken to be a dead run's.
DEAD_SECONDS = 30.0
_CLAIM_PREFIX = f"{LOCK}-"


class _Lease:
    """One run's claims. Each is a small file, named .pmivec.lock-<the run's id>-<the renewal's number>."""

    def __init__(self, home: Location) -> None:
        self._home = home
        self._our_prefix = f"{_CLAIM_PREFIX}{uuid.uuid4().hex}-"
        self._renewals = 0
        self._is_lost = False
        # Both the background thread and the run itself renew the lease.
        self._renewing = threading.Lock()

    def _claim_file(self, renewal: int) -> Location:
        return self._home / f"{self._our_prefix}{renewal}"

    def _list_claims(self) -> set[str]:
        names = (child.location.name for child in self._home.children())
        return {name for name in names if name.startswith(_CLAIM_PREFIX)}

    def _list_rival_claims(self) -> set[str]:
        return {name for name in self._list_claims() if not name.startswith(self._our_prefix)}

    def _busy_error(self) -> BusyError:
        return BusyError(f"Another run is writing to {self._home}. Try again when it has ended.")

    def take(self) -> None:
        """Put down the first claim. Raises BusyError if a live run has one too."""
        for name in self._wait_for_dead_claims():
            (self._home / name).delete()
        self._claim_file(0).write_json({})
        if self._list_rival_claims():
            raise self._busy_error()

    def _wait_for_dead_claims(self) -> set[str]:
        """Watch other runs' claims until they go or prove dead, and return the dead ones."""
        first_seen = self._list_rival_claims()
        remaining = first_seen
        deadline = time.monotonic() + DEAD_SECONDS
        while remaining and time.monotonic() < deadline:
            time.sleep(RENEWAL_SECONDS / 3)
            remaining = self._list_rival_claims()
            # Only a live run puts down a new claim.
            if remaining - first_seen:
                raise self._busy_error()
        return remaining

    def renew(self) -> None:
        """Replace our claim with a new one. Raises BusyError if another run has deleted it as dead."""
        with self._renewing:
            if not self._is_lost:
                old_claim = self._claim_file(self._renewals)
                # The new claim comes first, so a run that deletes the old one as dead then sees the new one.
                self._claim_file(self._renewals + 1).write_json({})
                self._is_lost = old_claim.entry() is None
                self._renewals += 1
                old_claim.delete()
        if self._is_lost:
            raise BusyError(f"Another run took over {self._home}, so this one stopped. Run it again.")

    def renew_until(self, ended: threading.Event) -> None:
        while not ended.wait(RENEWAL_SECONDS):
            # The run learns of a lost lease when it renews before its next commit.
            with suppress(Exception):
                self.renew()

    def release(self) -> None:
        # If this fails, the next writer merely waits for the claim to prove dead.
        with suppress(Exception):
            for name in self._list_claims():
                if name.startswith(self._our_prefix):
                    (self._home / name).delete()


@contextmanager
def leased(home: Location) -> Iterator[Callable[[], None]]:
    """Hold the lease on a folder.

    This gives a function to call before each commit, which raises if this run was taken for dead.
    """
    lease = _Lease(home)
    ended = threading.Event()
    renewer = threading.Thread(target=lease.renew_until, args=[ended], daemon=True)
    try:
        lease.take()
        renewer.start()
        yield lease.renew
    finally:
        ended.set()
        if renewer.is_alive():
            renewer.join()
        lease.release()
