"""Open a stored model, from its own folder or from a lake."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..errors import InputError, unless_passing
from ..kernels.counting.partners import Partners
from ..storage import cache, checksums, ledger, records, schemas
from ..storage.folders import read_manifest
from ..storage.locations import Location, locate, locate_stored
from ..storage.records import ModelRecord
from .queries import Model
from .stored import StoredModel


def load(path: "str | os.PathLike[str]", version: int | str | None = None, *, guess: bool = False) -> Model:
    """The model in a folder, or a lake's current one or earlier `version`. No JVM is started.

    The `version` "candidate" is the last model that a lake's gate stopped.
    With `guess`, a word outside the vocabulary gets a vector from its spelling, in every query.
    """
    return Model(replace(open_model(locate_stored(path), version), guess=guess))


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
                raise unless_passing(error, home, InputError(lasting)) from error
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


def open_record(record: ModelRecord, home: Location, copies: Location | None = None) -> StoredModel:
    @contextmanager
    def checked(name: str) -> Iterator[Path]:
        file = home / record.folder / name
        with (cache.fetched(file, copies) if copies else file).reading() as path:
            checksums.check_samples(path, record.checksums.get(name))
            yield path

    def array(name: str) -> np.ndarray:
        with checked(name) as path:
            if name == records.PARTNERS_FILE:
                return np.asarray(np.memmap(path, schemas.PARTNER, "r"))
            return np.load(path, mmap_mode="r", allow_pickle=False)

    with checked(records.WORDS_FILE) as path:
        vocabulary = records.read_table(locate(path))
    vectors, partners = array(records.VECTORS_FILE), None
    if vectors.shape != (len(vocabulary), len(record.signs)):
        raise ValueError("the vectors do not match the words")
    if record.figures.get("partners"):
        partners = Partners(np.asarray(array(records.PARTNER_OFFSETS_FILE)), array(records.PARTNERS_FILE))
    return StoredModel(vocabulary, vectors, record, home, partners=partners)
