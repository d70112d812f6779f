"""What a manifest says about counts and models, and the files that they name."""

import hashlib
import json
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pmivec_spark.errors import DivergedError, InputError, PmivecError
from pmivec_spark.storage.checksums import Checksums
from pmivec_spark.storage.locations import Entry, Location, locate
from pmivec_spark.version import __version__

VECTORS_FILE = "vectors.npy"
WORDS_FILE = "words.parquet"
VOCABULARY_FILE = "vocabulary/part-00000.parquet"
PARTNERS_FILE, PARTNER_OFFSETS_FILE = "partners.bin", "partner-offsets.npy"
HOLDOUT_CASES_FILE = "trials.parquet"
PMI_FOLDER = "pmi"
HELD_OUT_FOLDER = "held-out"  # beside those two, with two more like them
MODEL_FILES = (VECTORS_FILE, WORDS_FILE, PARTNERS_FILE, PARTNER_OFFSETS_FILE)
# The PMI table is too large for one process to sum. It is held to the vocabulary's marginals.
TABLE_FILES = (VOCABULARY_FILE, HOLDOUT_CASES_FILE, f"{HELD_OUT_FOLDER}/{VOCABULARY_FILE}")


@dataclass(frozen=True)
class CountsRecord:
    key: str | None  # of the input and settings; None if the input cannot be told from another
    folder: str  # a name beside the manifest, or the address of tables that are elsewhere
    settings: dict[str, Any]
    tokenizer: dict[str, Any]
    weight_unit: int
    pmi_bytes: int
    figures: dict[str, int]
    seconds: dict[str, float]
    checksums: Checksums = field(default_factory=dict)

    @property
    def elsewhere(self) -> bool:
        return "/" in self.folder

    def tables(self, home: Location, locate: Callable[[str], Location] = locate) -> Location:
        return locate(self.folder) if self.elsewhere else home / self.folder


@dataclass(frozen=True)
class ModelRecord:
    key: str
    folder: str
    counts: CountsRecord
    settings: dict[str, Any]
    signs: list[int]
    losses: list[float]
    figures: dict[str, int]
    seconds: dict[str, float]
    written_by: str = __version__
    checksums: Checksums = field(default_factory=dict)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ModelRecord":
        return cls(**{**stored, "counts": CountsRecord(**stored["counts"])})


def key_of(*parts: Any) -> str:
    """Equal keys mean equal results. A new release may compute otherwise, so it is part of each."""
    return hashlib.sha256(json.dumps([__version__, *parts], sort_keys=True).encode()).hexdigest()[:32]


def new_folder(kind: str) -> str:
    return f"{kind}-{uuid.uuid4().hex[:12]}"


def check_format(stored: Any, name: str, version: int, where: Location) -> None:
    if stored["format"] != name:
        raise ValueError(f"its format is not {name}")
    if stored["format_version"] > version:
        raise InputError(
            f"{where} has format version {stored['format_version']}, and this pmivec reads up to {version}. "
            "Upgrade pmivec."
        )


def parquet_files(folder: Location) -> list[Entry]:
    entries = [
        e for e in folder.children() if e.location.name.endswith(".parquet") and e.location.name[0] != "."
    ]
    return sorted(entries, key=lambda entry: entry.location.name)


def pmi_bytes(tables: Location) -> int:
    return sum(entry.size for entry in parquet_files(tables / PMI_FOLDER))


def tables_intact(tables: Location, record: CountsRecord) -> bool:
    return pmi_bytes(tables) == record.pmi_bytes and (tables / VOCABULARY_FILE).entry() is not None


def read_table(file: Location) -> pa.Table:
    with file.reading() as path, pq.ParquetFile(path) as parquet:
        return parquet.read(use_threads=False)


def write_table(file: Location, table: pa.Table) -> None:
    with file.writing() as path:
        pq.write_table(table, path, use_dictionary=False)


def write_vectors(file: Location, shape: tuple[int, int], parts: Iterable[np.ndarray]) -> None:
    """Write a .npy file a part at a time, so that it need never be in memory whole."""
    rows = 0
    with file.writing() as path, open(path, "wb") as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": shape})
        for part in parts:
            check_finite(part)
            stream.write(np.ascontiguousarray(part, "<f4").data)
            rows += len(part)
        if rows != shape[0]:
            raise PmivecError(f"The fit gave {rows:,} vectors for {shape[0]:,} words. Nothing was published.")


def check_finite(values: np.ndarray | float) -> None:
    if not np.isfinite(values).all():
        raise DivergedError("The fit gave values that are not finite, and was not published. Raise --ridge.")
