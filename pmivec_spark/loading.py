"""Open a stored model, from its own folder or from a lake."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from pmivec_spark.errors import InputError, retryable_or
from pmivec_spark.lake.store import ledger
from pmivec_spark.model.model_files import open_record
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage import cache
from pmivec_spark.storage.folders import read_manifest
from pmivec_spark.storage.locations import Location
from pmivec_spark.storage.records import ModelRecord


class _Published(NamedTuple):
    record: ModelRecord
    files: Location
    state: ledger.State | None = None


def open_model(home: Location, version: int | str | None = None) -> StoredModel:
    while True:
        record, files, state = _published(home, version)
        copies = cache.copies_of(home, record.folder)
        cached = bool(copies and copies.children())
        try:
            model = open_record(record, files, copies)
        except (OSError, ValueError, EOFError, pa.ArrowException) as error:
            if copies:  # which may be what is damaged
                with suppress(OSError):
                    copies.delete()
                cached &= copies.entry() is None
            if not cached and _published(home, version).record == record:  # else a run replaced it as we read
                lasting = f"The model in {home} has missing or damaged files. Copy or train it again."
                raise retryable_or(error, home, InputError(lasting)) from error
        else:
            number = state.current if state and version is None else version
            return replace(
                model, version=number, newer=_Watch(home, record, state if version is None else None)
            )


@dataclass
class _Watch:
    """Gives the current model of `home`, unless that is `record`. With `state`, it need read nothing."""

    home: Location
    record: ModelRecord
    state: ledger.State | None

    def __call__(self) -> StoredModel | None:
        if self.state and ledger.still_latest(self.home, self.state):
            return None
        if (now := _published(self.home, None)).record != self.record:
            return open_model(self.home)
        self.state = now.state
        return None


def _published(home: Location, version: int | str | None) -> _Published:
    manifest = read_manifest(home)
    if manifest is None:
        if state := ledger.latest(home):
            return _Published(*state.model(home, version), state)
        problem = "is not a pmivec model or lake" if home.entry() else "does not exist"
        raise InputError(f"{home} {problem}. Name the folder that `pmivec train` wrote with --out.")
    if manifest.model is None:
        raise InputError(
            f"{home} holds no finished model. Run `pmivec train` or `pmivec fit` with it as --out."
        )
    if version is not None:
        raise InputError(f"{home} is a single model, and only a lake has versions. Leave out --version.")
    return _Published(manifest.model, home)
