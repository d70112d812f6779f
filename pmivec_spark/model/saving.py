"""Write a model's files: its vectors, its vocabulary and, for items, its partners. No JVM is needed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strides
from pmivec_spark.model.partner_lists import Partners
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage import checksums, records, schemas
from pmivec_spark.storage.folders import ModelFolder
from pmivec_spark.storage.locations import Location
from pmivec_spark.storage.records import CountsRecord

_VECTORS_AT_ONCE = 100_000


def count_zero_vectors(vectors: np.ndarray) -> int:
    return int((~vectors.any(axis=1)).sum())


def vectors_in_parts(model: StoredModel) -> Iterator[np.ndarray]:
    """The model's vectors in consecutive parts, so that work on a large model needs little memory."""
    return (model.vectors[span] for span in strides(len(model), _VECTORS_AT_ONCE))


def write_files(files: Location, vocabulary: pa.Table, dim: int, parts: Iterable[np.ndarray]) -> int:
    """Write the vocabulary, and its vectors as they arrive in parts. Returns how many are all zeros."""
    zero_vectors = 0

    def tallied_parts() -> Iterator[np.ndarray]:
        nonlocal zero_vectors
        for part in parts:
            zero_vectors += count_zero_vectors(part)
            yield part

    records.write_vectors(files / records.VECTORS_FILE, (len(vocabulary), dim), tallied_parts())
    records.write_table(files / records.WORDS_FILE, vocabulary)
    return zero_vectors


def _write_partners(files: Location, partners: Partners, items: int) -> None:
    """Write the partner lists of a model with `items` items. Those past the last list get empty ones."""
    with (files / records.PARTNERS_FILE).writing() as path, open(path, "wb") as stream:
        stream.write(partners.entries.view(np.uint8).data)
    write_partner_offsets(files, partners.padded(items).offsets)


def write_partner_offsets(files: Location, offsets: np.ndarray) -> None:
    with (files / records.PARTNER_OFFSETS_FILE).writing() as path, open(path, "wb") as stream:
        np.save(stream, offsets)


def store_copy(
    model: StoredModel,
    folder: ModelFolder,
    new_words: pa.Table | None = None,
    new_vectors: Iterable[np.ndarray] = (),
) -> None:
    """Publish a model in a folder, with any new words added at its end. Its tables stay where they are."""
    vocabulary = model.vocabulary
    if new_words is not None:
        vocabulary = append_words(vocabulary, new_words)

    files_name = records.new_folder_name("vectors")
    files = folder.home / files_name
    zero_vectors = write_files(files, vocabulary, model.dim, chain(vectors_in_parts(model), new_vectors))
    if model.partners:
        _write_partners(files, model.partners, len(vocabulary))

    record = replace(
        model.record,
        key="",  # no training run may take the copy for its own finished work
        folder=files_name,
        counts=_counts_seen_from(folder.home, model),
        figures=model.record.figures | {"words": len(vocabulary), "zero_vectors": zero_vectors},
        checksums=checksums.compute(files, records.MODEL_FILES),
    )
    folder.commit(model=record)


def _counts_seen_from(new_home: Location, model: StoredModel) -> CountsRecord:
    """The model's record of its counts, naming their folder in a way that still holds in `new_home`."""
    counts = model.record.counts
    if model.home is None or model.home.uri == new_home.uri:
        return counts
    if not counts.folder or counts.elsewhere:
        return counts
    return replace(counts, folder=(model.home / counts.folder).uri)


def append_words(vocabulary: pa.Table, new_words: pa.Table) -> pa.Table:
    """The vocabulary with some words at its end. A column that they lack is null for them."""
    columns = {
        "id": len(vocabulary) + np.arange(len(new_words)),
        "word": new_words["word"],
        "count": new_words["count"],
        # The new words are in no PMI table, and a marginal of 0 says so.
        "marginal": np.zeros(len(new_words), np.int64),
    }
    new_rows = pa.table(columns, schema=schemas.VOCABULARY)
    for name in ("label", "last_seen", "new"):
        if name in new_words.schema.names:
            new_rows = new_rows.append_column(name, new_words[name])
    return pa.concat_tables([vocabulary, new_rows], promote_options="default")
