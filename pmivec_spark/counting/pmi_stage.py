"""The stage that writes the counts as tables, and reads them back for a fit.

Reads: the shards of pairs, where the pairs stage left them.
Shuffles: nothing.
Writes: the vocabulary from the driver, and from each task one Parquet file of the PMI table.
"""

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import in_groups, strides
from pmivec_spark.config import SecondWeight, Settings
from pmivec_spark.counting.pairs import Pairs, counted_pmi, fingerprint, sqrt_expected_of
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.errors import InputError, NotSharedError
from pmivec_spark.spark import parquet_io, sizing
from pmivec_spark.spark.failures import explaining_failures
from pmivec_spark.spark.flows import Engine
from pmivec_spark.storage import checksums, records, schemas
from pmivec_spark.storage.locations import Location

# Later stages take this many pairs at once, which bounds their temporaries.
_PAIRS_AT_ONCE = 1 << 19
# Small row groups let the look-up of one word's pairs skip most of a file.
_ROW_GROUP_SIZE = 1 << 18


def slices(pairs: Pairs, size: int = _PAIRS_AT_ONCE) -> Iterator[Pairs]:
    """Consecutive views of at most `size` pairs."""
    for span in strides(len(pairs.a), size):
        yield pairs.take(span)


def write_tables(counts: Counts, tables: Location) -> int:
    """Write the vocabulary and the PMI table into a folder. Returns the PMI table's size in bytes."""
    records.write_table(tables / records.VOCABULARY_FILE, counts.vocabulary)
    schema = _pmi_schema(counts.second_weight_kind)
    with ExitStack() as resources:
        sqrt_expected = counts.pairs.engine.share(sqrt_expected_of(counts.marginals), resources)
        row_groups = counts.pairs.flat_map(lambda shard: slices(shard, _ROW_GROUP_SIZE))
        batches = row_groups.map(lambda pairs: _pmi_rows(pairs, sqrt_expected(), schema))
        files = parquet_io.write_batches(batches, schema, tables / records.PMI_FOLDER, schemas.PMI_WRITING)
    return sum(file.size for file in files)


def _pmi_schema(second_weight_kind: SecondWeight | None) -> pa.Schema:
    if second_weight_kind is None:
        return schemas.PMI
    return schemas.PMI.append(pa.field(second_weight_kind.value, pa.int64()))


def _pmi_rows(pairs: Pairs, sqrt_expected: np.ndarray, schema: pa.Schema) -> pa.RecordBatch:
    columns = [pairs.a, pairs.b, pairs.weight, counted_pmi(pairs, sqrt_expected)]
    if pairs.second_weight is not None:
        columns.append(pairs.second_weight)
    return pa.record_batch(columns, schema=schema)


def read_tables(engine: Engine, tables: Location, record: records.CountsRecord) -> Counts:
    """The counts in a folder of tables. Each job that uses the pairs reads them from their files."""
    if not records.tables_intact(tables, record):
        raise InputError(f"The tables in {tables} are missing or were changed. Count the corpus again.")
    second_weight_kind = Settings.of(**record.settings).kind.second_weight_kind
    schema = pa.schema(field for field in _pmi_schema(second_weight_kind) if field.name != "pmi")
    pair_count = record.figures["pairs"]
    tasks = sizing.task_count(pair_count, sizing.SHARD_PAIRS, engine.slots())
    files = records.parquet_files(tables / records.PMI_FOLDER)
    pairs = parquet_io.read_batches(engine, files, schema, tasks, _pairs_of_rows, _damaged)
    vocabulary = records.read_table(tables / records.VOCABULARY_FILE)
    return Counts(vocabulary, pairs, pair_count, record.weight_unit, second_weight_kind)


def _pairs_of_rows(batches: Iterator[pa.RecordBatch]) -> Iterator[Pairs]:
    for group in in_groups(batches, len, _PAIRS_AT_ONCE):
        table = pa.Table.from_batches(group)
        yield Pairs(*(column.to_numpy() for column in table.columns))


def _damaged(file: Location) -> InputError:
    return InputError(f"{file} is damaged. Delete its folder and count the corpus again.")


def tables_are_sound(engine: Engine, tables: Location, record: records.CountsRecord) -> bool:
    """Whether the files are as they were written. This reads them all.

    The small files have checksums. The PMI table must add up to the marginals in the vocabulary.
    """
    try:
        if checksums.changed_files(tables, record.checksums):
            return False
        counts = read_tables(engine, tables, record)
        with counts.pairs.owner, explaining_failures():
            of_pairs = counts.pairs.map(_fingerprint_of_pairs).total(sum)
    except NotSharedError:
        raise
    except InputError:
        return False
    of_marginals = fingerprint(np.arange(len(counts.marginals)), counts.marginals)
    return of_pairs % 2**64 == of_marginals


def _fingerprint_of_pairs(pairs: Pairs) -> int:
    return fingerprint(pairs.a, pairs.weight) + fingerprint(pairs.b, pairs.weight)
