"""What a manifest says about counts and models, and the files that they name."""

import hashlib
import io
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

# These files are in a model's `vectors-` subfolder.
VECTORS_FILE = "vectors.npy"
WORDS_FILE = "words.parquet"
PARTNERS_FILE = "partners.bin"
PARTNER_OFFSETS_FILE = "partner-offsets.npy"
MODEL_FILES = (VECTORS_FILE, WORDS_FILE, PARTNERS_FILE, PARTNER_OFFSETS_FILE)

# These are in the counts' `tables-` subfolder.
VOCABULARY_FILE = "vocabulary/part-00000.parquet"
PMI_FOLDER = "pmi"
HOLDOUT_CASES_FILE = "trials.parquet"
SAMPLE_FILE = "sample.parquet"
# This folder has a second vocabulary and PMI table, which were counted from the held-out rows.
HELD_OUT_FOLDER = "held-out"
# These files have checksums. The PMI table is too large for one process to read through, so it is checked
# against the vocabulary's marginals instead.
TABLE_FILES = (VOCABULARY_FILE, HOLDOUT_CASES_FILE, SAMPLE_FILE, f"{HELD_OUT_FOLDER}/{VOCABULARY_FILE}")


@dataclass(frozen=True)
class CountsRecord:
    """A finished count: where its tables are, and what they were made from."""

    # The key identifies the input and the settings. It is None if the input cannot be told from another.
    key: str | None
    # This is the name of a subfolder beside the manifest, or the address of tables that are elsewhere.
    folder: str
    settings: dict[str, Any]
    tokenizer: dict[str, Any]
    # Weights are stored as integers, of which this many make a weight of 1.
    weight_unit: int
    pmi_bytes: int
    figures: dict[str, int]
    seconds: dict[str, float]
    checksums: Checksums = field(default_factory=dict)

    @property
    def elsewhere(self) -> bool:
        """Whether the tables are outside the model's folder."""
        return "/" in self.folder

    def tables(self, home: Location, locate: Callable[[str], Location] = locate) -> Location:
        """Locate the tables' folder, given the folder of the manifest."""
        return locate(self.folder) if self.elsewhere else home / self.folder


@dataclass(frozen=True)
class ModelRecord:
    """A finished fit: where its vectors are, and the counts and settings that they came from."""

    key: str
    folder: str
    counts: CountsRecord
    settings: dict[str, Any]
    # Each dimension has a sign, +1 or -1, with which it enters the inner product.
    signs: list[int]
    losses: list[float]
    figures: dict[str, int]
    seconds: dict[str, float]
    written_by: str = __version__
    checksums: Checksums = field(default_factory=dict)
    # This is a `recommend.rule.Rule` as JSON. A model without one is ranked by plain weights.
    rule: dict[str, Any] | None = None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ModelRecord":
        counts = CountsRecord(**stored["counts"])
        return cls(**{**stored, "counts": counts})


def key_of(*parts: Any) -> str:
    """Hash all that decides a result, so that equal keys mean equal results.

    A new release may compute otherwise, so the version is part of every key.
    """
    text = json.dumps([__version__, *parts], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def new_folder_name(kind: str) -> str:
    """Make a new name for a subfolder of results, such as vectors-81d04e6a52fc."""
    return f"{kind}-{uuid.uuid4().hex[:12]}"


def check_format(stored: Any, name: str, version: int, where: Location) -> None:
    """Raise ValueError for another program's JSON, and InputError for a newer release's."""
    if stored["format"] != name:
        raise ValueError(f"its format is not {name}")
    if stored["format_version"] > version:
        raise InputError(
            f"{where} has format version {stored['format_version']}, and this pmivec reads up to {version}. "
            "Upgrade pmivec."
        )


def parquet_files(folder: Location) -> list[Entry]:
    """List a folder's Parquet files in the order of their names, without any hidden ones."""
    by_name = {entry.location.name: entry for entry in folder.children()}
    return [
        by_name[name] for name in sorted(by_name) if name.endswith(".parquet") and not name.startswith(".")
    ]


def tables_intact(tables: Location, record: CountsRecord) -> bool:
    """Whether the PMI table has its recorded size and the vocabulary is there. No file is read."""
    pmi_bytes = sum(entry.size for entry in parquet_files(tables / PMI_FOLDER))
    return pmi_bytes == record.pmi_bytes and (tables / VOCABULARY_FILE).entry() is not None


def read_table(file: Location) -> pa.Table:
    with file.reading() as path, pq.ParquetFile(path) as parquet:
        return parquet.read(use_threads=False)


def write_table(file: Location, table: pa.Table) -> None:
    with file.writing() as path:
        pq.write_table(table, path, use_dictionary=False)


def vectors_header(shape: tuple[int, int]) -> bytes:
    """The start of a .npy file of vectors. Their float32 rows follow it."""
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return stream.getvalue()


def write_vectors(file: Location, shape: tuple[int, int], parts: Iterable[np.ndarray]) -> None:
    """Write a .npy file a part at a time, so that it need never be in memory whole."""
    rows = 0
    with file.writing() as path, open(path, "wb") as stream:
        stream.write(vectors_header(shape))
        for part in parts:
            check_finite(part)
            stream.write(np.ascontiguousarray(part, "<f4").data)
            rows += len(part)
        if rows != shape[0]:
            raise PmivecError(f"The fit gave {rows:,} vectors for {shape[0]:,} words. Nothing was published.")


def check_finite(values: np.ndarray | float) -> None:
    if not np.isfinite(values).all():
        raise DivergedError("The fit gave values that are not finite, and was not published. Raise --ridge.")
