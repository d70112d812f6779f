"""The stored tables: the vocabulary, and the PMI table with a Parquet file for each shard.

Shuffles nothing. Tasks open a plain path themselves, which spares the JVM a row for every pair.
Other file systems go through Spark SQL, which has their connectors and credentials.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pmivec_spark.arrays import in_groups, strides
from pmivec_spark.config import Settings
from pmivec_spark.counting.pairs import Detailed, Pairs, counted_pmi, fingerprint, sqrt_expected_of
from pmivec_spark.counting.pairs_stage import Counts, counts_of
from pmivec_spark.errors import InputError, retryable_or
from pmivec_spark.spark import compat, sizing
from pmivec_spark.spark.failures import translated
from pmivec_spark.spark.flows import Engine, Flow
from pmivec_spark.spark.writing import write_parquet
from pmivec_spark.storage import checksums, records, schemas
from pmivec_spark.storage.locations import LocalLocation, Location

_ROWS_AT_ONCE = 1 << 19
P = TypeVar("P", Pairs, Detailed)


def _schema(second_weight_kind: str | None) -> pa.Schema:
    return schemas.PMI.append(pa.field(second_weight_kind, pa.int64())) if second_weight_kind else schemas.PMI


def write_tables(counts: Counts, tables: Location) -> int:
    """Returns the size of the PMI table in bytes."""
    folder, unseen = tables / records.PMI_FOLDER, not_shared(tables)
    records.write_table(tables / records.VOCABULARY_FILE, counts.vocabulary)
    schema, pairs = _schema(counts.second_weight_kind), cast(Flow[Any], counts.detailed or counts.pairs)
    with ExitStack() as held:
        sqrt_expected = counts.pairs.engine.share(sqrt_expected_of(counts.marginals), held)

        def rows(pairs: Pairs) -> pa.RecordBatch:
            return pa.record_batch(
                [*pairs[:3], counted_pmi(pairs, sqrt_expected()), *pairs[3:]], schema=schema
            )

        def write(shard: Pairs) -> None:
            if (tables / records.VOCABULARY_FILE).entry() is None:
                raise unseen
            if len(shard.a):  # its first pair names its file, so a task that is run again replaces it
                with (folder / f"part-{shard.b[0]:08d}.parquet").writing() as path:
                    pq.write_table(pa.table(rows(shard)), path, **schemas.PMI_WRITING)

        if isinstance(folder, LocalLocation):
            pairs.map(write).collect()
        else:
            write_parquet(pairs.flat_map(slices).to_frame(rows, schema), folder)
    if not (size := records.pmi_bytes(tables)):
        raise unseen
    return size


def not_shared(tables: Location) -> InputError:
    return InputError(f"The executors do not see the driver's {tables}. Use a shared file system.")


def read_tables(engine: Engine, tables: Location, record: records.CountsRecord) -> Counts:
    if not records.tables_intact(tables, record):
        raise InputError(f"The tables in {tables} are missing or were changed. Count the corpus again.")
    folder, pair_count = tables / records.PMI_FOLDER, record.figures["pairs"]
    second_weight_kind = Settings.of(**record.settings).kind.second_weight_kind
    names = [name for name in _schema(second_weight_kind).names if name != "pmi"]
    if isinstance(folder, LocalLocation):
        files = [entry.location for entry in records.parquet_files(folder)]
        tasks = sizing.tasks(pair_count, sizing.SHARD_PAIRS, engine.slots())
        # Row groups are dealt out, so a table counted on a small cluster is read by all of a large one.
        parts = [
            (file, part, -(-tasks // len(files))) for file in files for part in range(-(-tasks // len(files)))
        ]
        tasks = min(tasks, len(parts))
        pairs = engine.spread([parts[task::tasks] for task in range(tasks)]).flat_map(
            lambda part: _read_file(*part, names)
        )
    else:
        frame = engine.spark.read.schema(compat.from_arrow_schema(_schema(second_weight_kind))).parquet(
            folder.spark_pattern
        )
        pairs = engine.read(frame.select(*names), _joined)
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
    except InputError as error:
        if "do not see" in str(error):
            raise
        return False
    return total % 2**64 == fingerprint(np.arange(len(counts.marginals)), counts.marginals)


def _read_file(file: Location, part: int, parts: int, names: list[str]) -> Iterator[Any]:
    try:
        with pq.ParquetFile(file.uri) as parquet:
            groups = range(part, parquet.num_row_groups, parts)
            yield from _joined(parquet.iter_batches(_ROWS_AT_ONCE, groups, names, use_threads=False))
    except FileNotFoundError as error:
        raise not_shared(file) from error
    except (OSError, pa.ArrowException) as error:
        lasting = InputError(f"{file} is damaged. Delete its folder and count the corpus again.")
        raise retryable_or(error, file, lasting) from error


def slices(shard: P) -> Iterator[P]:
    return (type(shard)(*(column[span] for column in shard)) for span in strides(len(shard.a), _ROWS_AT_ONCE))


def _joined(batches: Iterator[pa.RecordBatch]) -> Iterator[Any]:
    for group in in_groups(batches, len, _ROWS_AT_ONCE):
        columns = [column.to_numpy() for column in pa.Table.from_batches(group).columns]
        yield (Detailed if len(columns) == len(Detailed._fields) else Pairs)(*columns)
