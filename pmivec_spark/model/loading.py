"""Open a stored model, from its own folder or from a lake."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..errors import InputError, unless_passing
from ..kernels.counting.partners import Partners
from ..storage import checksums, ledger, records, schemas
from ..storage.folders import read_manifest
from ..storage.locations import Location, locate, locate_stored
from ..storage.records import ModelRecord
from .queries import Model
from .stored import StoredModel


def load(path: "str | os.PathLike[str]", version: int | None = None, *, guess: bool = False) -> Model:
    """The model in a folder, or a lake's current one or earlier `version`. No JVM is started.

    With `guess`, a word outside the vocabulary gets a vector from its spelling, in every query.
    """
    return Model(replace(open_model(locate_stored(path), version), guess=guess))


def open_model(home: Location, version: int | None = None) -> StoredModel:
    while True:
        record, files_home = _published(home, version)
        try:
            return open_record(record, files_home)
        except (OSError, ValueError, EOFError, pa.ArrowException) as error:
            if _published(home, version)[0] == record:  # else a run replaced it as we read; read that
                lasting = f"The model in {home} has missing or damaged files. Copy or train it again."
                raise unless_passing(error, home, InputError(lasting)) from error


def _published(home: Location, version: int | None) -> tuple[ModelRecord, Location]:
    manifest = read_manifest(home)
    if manifest is None:
        if state := ledger.latest(home):
            return state.model(home, version)
        problem = "is not a pmivec model or lake" if home.entry() else "does not exist"
        raise InputError(f"{home} {problem}. Name the folder that `pmivec train` wrote with --out.")
    if manifest.model is None:
        raise InputError(
            f"{home} holds no finished model. Run `pmivec train` or `pmivec fit` with it as --out."
        )
    if version is not None:
        raise InputError(f"{home} is a single model, and only a lake has versions. Leave out --version.")
    return manifest.model, home


def open_record(record: ModelRecord, home: Location) -> StoredModel:
    @contextmanager
    def checked(name: str) -> Iterator[Path]:
        with (home / record.folder / name).reading() as path:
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
