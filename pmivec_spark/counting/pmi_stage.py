"""The stored tables: the vocabulary, and the PMI table with a Parquet file for each shard.

Shuffles nothing.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import in_groups, strides
from pmivec_spark.config import Settings
from pmivec_spark.counting.pairs import Detailed, Pairs, counted_pmi, fingerprint, sqrt_expected_of
from pmivec_spark.counting.pairs_stage import Counts, counts_of
from pmivec_spark.errors import InputError, NotSharedError
from pmivec_spark.spark import parquet_io, sizing
from pmivec_spark.spark.failures import translated
from pmivec_spark.spark.flows import Engine, Flow
from pmivec_spark.storage import checksums, records, schemas
from pmivec_spark.storage.locations import Location

_ROWS_AT_ONCE = 1 << 19
_ROW_GROUP_SIZE = 1 << 18
P = TypeVar("P", Pairs, Detailed)


def _schema(second_weight_kind: str | None) -> pa.Schema:
    return schemas.PMI.append(pa.field(second_weight_kind, pa.int64())) if second_weight_kind else schemas.PMI


def write_tables(counts: Counts, tables: Location) -> int:
    """Returns the size of the PMI table in bytes."""
    folder = tables / records.PMI_FOLDER
    records.write_table(tables / records.VOCABULARY_FILE, counts.vocabulary)
    schema, pairs = _schema(counts.second_weight_kind), cast(Flow[Any], counts.detailed or counts.pairs)
    with ExitStack() as held:
        sqrt_expected = counts.pairs.engine.share(sqrt_expected_of(counts.marginals), held)

        def rows(pairs: Pairs) -> pa.RecordBatch:
            return pa.record_batch(
                [*pairs[:3], counted_pmi(pairs, sqrt_expected()), *pairs[3:]], schema=schema
            )

        batches = pairs.flat_map(lambda shard: slices(shard, _ROW_GROUP_SIZE)).map(rows)
        files = parquet_io.write_batches(batches, schema, folder, schemas.PMI_WRITING)
    return sum(entry.size for entry in files)


def read_tables(engine: Engine, tables: Location, record: records.CountsRecord) -> Counts:
    if not records.tables_intact(tables, record):
        raise InputError(f"The tables in {tables} are missing or were changed. Count the corpus again.")
    folder, pair_count = tables / records.PMI_FOLDER, record.figures["pairs"]
    second_weight_kind = Settings.of(**record.settings).kind.second_weight_kind
    schema = pa.schema(field for field in _schema(second_weight_kind) if field.name != "pmi")
    tasks = sizing.tasks(pair_count, sizing.SHARD_PAIRS, engine.slots())
    pairs = parquet_io.read_batches(engine, records.parquet_files(folder), schema, tasks, _joined, _damaged)
    vocabulary = records.read_table(tables / records.VOCABULARY_FILE)
    return counts_of(vocabulary, pairs, pair_count, record.weight_unit, second_weight_kind)


def tables_sound(engine: Engine, tables: Location, record: records.CountsRecord) -> bool:
    """Whether the files are as they were written. It reads them all."""
    try:
        if checksums.changed(tables, record.checksums):
            return False
        counts = read_tables(engine, tables, record)
        with counts.pairs.held, translated():
            total = counts.pairs.map(
                lambda own: fingerprint(own.a, own.weight) + fingerprint(own.b, own.weight)
            ).total(sum)
    except NotSharedError:
        raise
    except InputError:
        return False
    return total % 2**64 == fingerprint(np.arange(len(counts.marginals)), counts.marginals)


def _damaged(file: Location) -> InputError:
    return InputError(f"{file} is damaged. Delete its folder and count the corpus again.")


def slices(shard: P, size: int = _ROWS_AT_ONCE) -> Iterator[P]:
    return (type(shard)(*(column[span] for column in shard)) for span in strides(len(shard.a), size))


def _joined(batches: Iterator[pa.RecordBatch]) -> Iterator[Any]:
    for group in in_groups(batches, len, _ROWS_AT_ONCE):
        columns = [column.to_numpy() for column in pa.Table.from_batches(group).columns]
        yield (Detailed if len(columns) == len(Detailed._fields) else Pairs)(*columns)
