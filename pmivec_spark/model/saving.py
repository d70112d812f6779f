"""Write a model's files. No JVM is needed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import offsets_of
from pmivec_spark.model.partner_lists import Partners
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage import checksums, records, schemas
from pmivec_spark.storage.folders import ModelFolder
from pmivec_spark.storage.locations import Location


def write_files(files: Location, vocabulary: pa.Table, dim: int, parts: Iterable[np.ndarray]) -> int:
    """Returns the number of vectors that are all zeros."""
    zeros = 0

    def counting() -> Iterator[np.ndarray]:
        nonlocal zeros
        for part in parts:
            zeros += int((~part.any(axis=1)).sum())
            yield part

    records.write_vectors(files / records.VECTORS_FILE, (len(vocabulary), dim), counting())
    records.write_table(files / records.WORDS_FILE, vocabulary)
    return zeros


def write_partners(files: Location, blocks: Iterable[Partners], items: int) -> int:
    """Returns their number. Items past the last block have none."""
    lengths = []
    with (files / records.PARTNERS_FILE).writing() as path, open(path, "wb") as stream:
        for block in blocks:
            stream.write(block.entries.view(np.uint8).data)
            lengths.append(np.diff(block.offsets))
    offsets = offsets_of(np.concatenate(lengths))
    with (files / records.PARTNER_OFFSETS_FILE).writing() as path, open(path, "wb") as stream:
        np.save(stream, np.pad(offsets, (0, items + 1 - len(offsets)), "edge"))
    return int(offsets[-1])


def store_copy(
    model: StoredModel,
    folder: ModelFolder,
    new_words: pa.Table | None = None,
    more: Iterable[np.ndarray] = (),
) -> None:
    """Publish a model, and perhaps new words with `more` vectors, in a folder. Its tables stay put."""
    vocabulary = model.vocabulary if new_words is None else _extended(model.vocabulary, new_words)
    name, counted = records.new_folder("vectors"), model.record.counts
    own = (model.vectors[top : top + 100_000] for top in range(0, len(model), 100_000))
    zeros = write_files(folder.home / name, vocabulary, model.dim, chain(own, more))
    if model.partners:
        write_partners(folder.home / name, [model.partners], len(vocabulary))
    if model.home and model.home.uri != folder.home.uri and counted.folder and not counted.elsewhere:
        counted = replace(counted, folder=(model.home / counted.folder).uri)
    figures = model.record.figures | {"words": len(vocabulary), "zero_vectors": zeros}
    sums = checksums.of(folder.home / name, records.MODEL_FILES)
    folder.commit(
        model=replace(model.record, key="", folder=name, counts=counted, figures=figures, checksums=sums)
    )


def _extended(vocabulary: pa.Table, new_words: pa.Table) -> pa.Table:
    """The new words are in no PMI table, and a marginal of 0 says so."""
    ids = len(vocabulary) + np.arange(len(new_words))
    added = {"id": ids, "word": new_words["word"], "count": new_words["count"], "marginal": 0 * ids}
    new = pa.table(added, schema=schemas.VOCABULARY)
    if "label" in new_words.schema.names:
        new = new.append_column("label", new_words["label"])
    return pa.concat_tables([vocabulary, new], promote_options="default")
