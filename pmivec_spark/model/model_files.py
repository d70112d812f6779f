"""Open the files that a model's record names."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pmivec_spark.model.partner_lists import Partners
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage import cache, checksums, records, schemas
from pmivec_spark.storage.locations import Location, locate
from pmivec_spark.storage.records import ModelRecord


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
