"""Pair counts, and the PMI table.

Reads: the chunks. Shuffles: pairs, already summed within each task, by their rarer word.
Gives the driver: each word's marginal. Writes: the vocabulary, and one Parquet file a shard.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql.pandas.types import from_arrow_schema

from ..config import Settings
from ..engine.flows import Engine, Flow
from ..errors import InputError, PmivecError
from ..kernels import pairs as kernel
from ..kernels.arrays import in_groups
from ..kernels.chunks import Chunk
from ..kernels.pairs import Pairs
from ..kernels.vocabulary import WordCounts, with_ids
from ..sizing import pair_shards
from ..storage import records, schemas
from ..storage.locations import LocalLocation, Location

_ROWS_AT_ONCE = 1 << 20


@dataclass
class Counts:
    """All that a fit needs. `vocabulary` is the table of that name; a count is a weight over `unit`."""

    vocabulary: pa.Table
    pairs: Flow[Pairs]
    pair_count: int
    unit: int

    @property
    def marginals(self) -> np.ndarray:
        return self.vocabulary["marginal"].to_numpy()


def count_pairs(
    chunks: Flow[Chunk], vocabulary: WordCounts, tally: Counter[str], settings: Settings
) -> Counts:
    engine, size = chunks.engine, len(vocabulary.words)
    shards = settings.partitions or pair_shards(tally["pair_events"], size, engine.cores)
    # The look-up stays shared until the run ends: a lost shard is counted again.
    held = engine.resources()
    words = held.enter_context(engine.share(vocabulary.words))

    def send(own: Iterator[Chunk]) -> Iterator[tuple[int, Pairs]]:
        found = (pairs for chunk, ids in with_ids(own, words()) for pairs in chunk.pairs(ids))
        return (addressed for pairs in kernel.combine(found, size) for addressed in pairs.sharded(shards))

    def add(parts: Iterator[np.ndarray]) -> np.ndarray:
        return sum(parts, np.zeros(size + 1, np.int64))

    pairs = chunks.pipe(send).shuffle(shards, lambda _, parts: [kernel.merge(parts, size)]).keep()
    pairs.held.callback(held.close)
    totals = pairs.map(lambda shard: np.append(shard.marginals(size), len(shard.a))).total(add)
    if not totals[-1]:
        raise InputError(
            "There are no pairs: no two different words of the vocabulary are near each other in a row. "
            "Put whole sentences or sequences on each row, or lower --min-count."
        )
    table = [np.arange(size), vocabulary.words, vocabulary.counts // settings.resolution, totals[:-1]]
    return Counts(
        pa.table(table, schemas.VOCABULARY.names).cast(schemas.VOCABULARY),
        pairs,
        int(totals[-1]),
        settings.weight_unit,
    )


def write_tables(counts: Counts, tables: Location) -> int:
    """Returns the size of the PMI table in bytes."""
    engine, folder = counts.pairs.engine, tables / records.PMI_FOLDER
    records.write_table(tables / records.VOCABULARY_FILE, counts.vocabulary)
    with engine.share(counts.marginals) as marginals:

        def rows(shard: Pairs) -> pa.RecordBatch:
            return pa.record_batch(
                [*shard, kernel.counted_pmi(shard, marginals()).astype(np.float32)], schema=schemas.PMI
            )

        if _is_direct(engine, folder):
            counts.pairs.map(rows).map(partial(_write_file, folder)).collect()
        else:
            frame = counts.pairs.flat_map(_slices).to_frame(rows, from_arrow_schema(schemas.PMI))
            # The manifest commits the table, so a committer's second rename of each file is waste.
            frame.write.option("mapreduce.fileoutputcommitter.algorithm.version", 2).parquet(
                folder.hadoop_uri
            )
    if not (size := records.pmi_bytes(tables)):
        raise InputError(
            f"The executors do not see the driver's {tables}. Give --out on a shared file system."
        )
    return size


def read_tables(engine: Engine, tables: Location, record: records.CountsRecord) -> Counts:
    if not records.tables_intact(tables, record):
        raise InputError(f"The tables in {tables} are missing or were changed. Count the corpus again.")
    files = [entry.location for entry in records.parquet_files(tables / records.PMI_FOLDER)]
    if _is_direct(engine, tables):
        tasks = min(len(files), 4 * engine.cores)
        pairs = engine.spread([files[task::tasks] for task in range(tasks)]).flat_map(_read_file)
    else:
        frame = engine.spark.read.schema(from_arrow_schema(schemas.PMI)).parquet(
            (tables / records.PMI_FOLDER).spark_pattern
        )
        pairs = engine.read(frame.select(*Pairs._fields), _joined)
    return Counts(
        records.read_table(tables / records.VOCABULARY_FILE),
        pairs,
        record.figures["pairs"],
        record.weight_unit,
    )


def _is_direct(engine: Engine, location: Location) -> bool:
    """Tasks that share the driver's disk use pyarrow, and spare the JVM a row for every pair."""
    return engine.shared_disk and isinstance(location, LocalLocation)


def _write_file(folder: Location, rows: pa.RecordBatch) -> None:
    if len(rows):  # a shard's first pair names its file, so a task that is run again replaces it
        with (folder / f"part-{rows['b'][0].as_py():08d}.parquet").writing() as path:
            pq.write_table(pa.table(rows), path, **schemas.PMI_WRITING)


def _read_file(file: Location) -> Iterator[Pairs]:
    try:
        with pq.ParquetFile(file.uri) as parquet:
            yield from _joined(parquet.iter_batches(_ROWS_AT_ONCE, columns=Pairs._fields, use_threads=False))
    except (OSError, pa.ArrowException) as error:
        raise PmivecError(f"{file} is damaged. Delete its folder and count the corpus again.") from error


def _slices(shard: Pairs) -> Iterator[Pairs]:
    return (
        Pairs(*(column[top : top + _ROWS_AT_ONCE] for column in shard))
        for top in range(0, len(shard.a), _ROWS_AT_ONCE)
    )


def _joined(batches: Iterator[pa.RecordBatch]) -> Iterator[Pairs]:
    for group in in_groups(batches, len, _ROWS_AT_ONCE):
        yield Pairs(
            *(column.to_numpy() for column in (pa.concat_batches(group) if group[1:] else group[0]).columns)
        )
