"""Opening a published model while a writer may be replacing it, and noticing when there is a newer one.

Readers take no lock. A writer puts a new model's files beside the old ones, switches a pointer (a folder's
manifest, or a lake's ledger), and may then delete the old files. So a reader that finds files missing looks
at the pointer again, and reports damage only if it still names the same model.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from pmivec_spark.errors import InputError, retryable_or
from pmivec_spark.model.model_files import open_record
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage import cache
from pmivec_spark.storage.locations import Location
from pmivec_spark.storage.records import ModelRecord


class Published(NamedTuple):
    """The model that a pointer names: its record, the folder of its files, and its version in a lake."""

    record: ModelRecord
    files: Location
    version: int | str | None = None
    # If there is a cheap way to be certain that the pointer has not moved, this is it.
    is_surely_current: Callable[[], bool] | None = None


# This reads the pointer at a path. Its second argument is a version, or None for the current model.
Finder = Callable[[Location, int | str | None], Published]


def published_in_folder(home: Location, record: ModelRecord | None, version: int | str | None) -> Published:
    """The one model of a folder that `train` wrote. `record` is the one in the folder's manifest."""
    if record is None:
        raise InputError(
            f"{home} holds no finished model. Run `pmivec train` or `pmivec fit` with it as --out."
        )
    if version is not None:
        raise InputError(f"{home} is a single model, and only a lake has versions. Leave out --version.")
    return Published(record, home)


def open_published(home: Location, version: int | str | None, find: Finder) -> StoredModel:
    """Open the model that `find` names. Try again if it was replaced, or if a cached copy was damaged."""
    while True:
        published = find(home, version)
        copies = cache.folder_for_version(home, published.record.folder)
        had_copies = bool(copies and copies.children())
        try:
            model = open_record(published.record, published.files, copies)
        except (OSError, ValueError, EOFError, pa.ArrowException) as error:
            has_dropped_copies = _drop_copies(copies)
            if had_copies and has_dropped_copies:
                continue
            if find(home, version).record != published.record:
                continue
            damaged = InputError(f"The model in {home} has missing or damaged files. Copy or train it again.")
            raise retryable_or(error, home, damaged) from error
        return replace(model, version=published.version, newer=_NewerModel(home, find, published))


def _drop_copies(copies: Location | None) -> bool:
    """Delete the cached copies of a remote model's files. Returns whether they are gone."""
    if copies is None:
        return False
    with suppress(OSError):
        copies.delete()
    return copies.entry() is None


@dataclass
class _NewerModel:
    """Calling this gives the current model of `home`, or None if that is the one that was `opened`."""

    home: Location
    find: Finder
    opened: Published

    def __call__(self) -> StoredModel | None:
        if self.opened.is_surely_current and self.opened.is_surely_current():
            return None
        current = self.find(self.home, None)
        if current.record != self.opened.record:
            return open_published(self.home, None, self.find)
        self.opened = current
        return None
