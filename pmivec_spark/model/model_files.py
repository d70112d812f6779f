"""Open the files that a model's record names.

The vectors and the partners are mapped into memory and not read, so a large model opens at once.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from pmivec_spark.model.partner_lists import Partners
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage import cache, checksums, records, schemas
from pmivec_spark.storage.locations import Location, locate
from pmivec_spark.storage.records import ModelRecord


def open_record(record: ModelRecord, home: Location, copies: Location | None = None) -> StoredModel:
    """The model that a record in `home` describes. `copies` is a local cache for remote files."""
    files = _ModelFiles(record, home, copies)
    vocabulary = files.read_vocabulary()
    vectors = files.map_array(records.VECTORS_FILE)
    if vectors.shape != (len(vocabulary), len(record.signs)):
        raise ValueError("the vectors do not match the words")

    partners = files.map_partners() if record.figures.get("partners") else None
    return StoredModel(vocabulary, vectors, record, home, partners=partners)


@dataclass
class _ModelFiles:
    record: ModelRecord
    home: Location
    copies: Location | None

    def read_vocabulary(self) -> pa.Table:
        with self._checked_path(records.WORDS_FILE) as path:
            return records.read_table(locate(path))

    def map_array(self, name: str) -> np.ndarray:
        with self._checked_path(name) as path:
            return np.load(path, mmap_mode="r", allow_pickle=False)

    def map_partners(self) -> Partners:
        offsets = self.map_array(records.PARTNER_OFFSETS_FILE)
        with self._checked_path(records.PARTNERS_FILE) as path:
            entries = np.memmap(path, schemas.PARTNER, "r")
        # Plain arrays over the same memory are quicker to index than memmaps.
        return Partners(np.asarray(offsets), np.asarray(entries))

    @contextmanager
    def _checked_path(self, name: str) -> Iterator[Path]:
        """A local path to the file, once samples of it have matched the record's checksum."""
        file = self.home / self.record.folder / name
        if self.copies:
            file = cache.fetch(file, self.copies)
        with file.reading() as path:
            checksums.check_samples(path, self.record.checksums.get(name))
            yield path
