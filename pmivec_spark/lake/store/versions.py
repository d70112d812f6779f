"""Opening one of a lake's versions for reading. It takes no lock and needs no Spark."""

from functools import partial

from pmivec_spark.lake.store import ledger
from pmivec_spark.model.published import Published, open_published
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage.locations import Location


def open_version(home: Location, version: int | str | None) -> StoredModel:
    """`version` is a number, "candidate", or None for the current one."""
    return open_published(home, version, _find_version)


def _find_version(home: Location, version: int | str | None) -> Published:
    return published_version(home, ledger.read_state(home), version)


def published_version(home: Location, state: ledger.State, version: int | str | None) -> Published:
    """Find the files of a version in a lake whose ledger has been read."""
    record, files = state.find_model(home, version)
    if version is not None:
        return Published(record, files, version)
    return Published(record, files, state.current, partial(ledger.is_surely_latest, home, state))
