"""Rows of a table, or those that meet --where, brought to the commands that otherwise need no Spark."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import functions as sql

from pmivec_spark.arrays import batch_of, columns_of
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.job import Job, corpus_of
from pmivec_spark.read import columns
from pmivec_spark.read.corpus_stage import roles_in
from pmivec_spark.read.pieces import BYTES_PER_TOKEN
from pmivec_spark.read.sql import frames

# What a local file calls each role, so that the usual readers find it.
_NAMES = {"value": "text", "weight": "count"}


@contextmanager
def fetched(
    job: Job, settings: Settings, inputs: list[str], most_bytes: int
) -> Iterator[tuple[str, Settings, float]]:
    """A local Parquet file of up to about `most_bytes`, the settings that read it, and its share of rows."""
    with tempfile.TemporaryDirectory(prefix="pmivec-") as folder:
        file = Path(folder, "rows.parquet")
        with job.running(settings, inputs) as run:
            corpus = corpus_of(run, inputs, None)
            parts = [
                frames.by_role(
                    frames.filtered(frame, settings.input.where, name),
                    columns.choose(frames.names_in(frame), settings, name),
                    name,
                )
                for name, frame in corpus.frames.items()
            ]
            for kind in corpus.files.by_format.keys() - {"delta"}:
                parts.append(
                    roles_in(run.engine, kind, corpus.files.by_format[kind], settings)[0].drop(frames.SOURCE)
                )
            frame = reduce(lambda one, other: one.unionByName(other), parts)
            name, kind = frame.dtypes[0]
            size = (
                sql.size(name) * BYTES_PER_TOKEN
                if kind.startswith("array")
                else sql.octet_length(frame[name].cast("string"))
            )
            total, rows = frame.agg(sql.sum(size + 1), sql.count("*")).collect()[0]
            share = min(1.0, most_bytes / max(total or 1, 1))
            if groups := [name for name in frame.columns if name.startswith("group")]:  # are drawn whole
                sample = frame.where(sql.pmod(sql.xxhash64(*groups), sql.lit(2**30)) < share * 2**30)
            else:
                sample = frame.sample(fraction=share, seed=0)
            batches = run.engine.read(sample, iter).keep().stream()
            taken = _store(
                file,
                (batch_of({_NAMES.get(role, role): x for role, x in columns_of(b).items()}) for b in batches),
            )
        if not taken:
            raise InputError(f"The input is empty: {', '.join(inputs)} gave no rows. Check it, and --where.")
        weights = settings.input.weight_column and "count"
        reading = settings.changed(
            column=None, weight_column=weights, where=None, input_format=None, encoding=None
        )
        if groups:
            order = "order" if "order" in frame.columns else None
            reading = reading.changed(group_by=",".join(groups), order_by=order, label=None)
        yield str(file), reading, taken / rows


def _store(file: Path, batches: Iterator[pa.RecordBatch]) -> int:
    if (first := next(batches, None)) is None:
        return 0
    with pq.ParquetWriter(file, first.schema) as writer:
        writer.write_batch(first)
        for batch in batches:
            writer.write_batch(batch)
    return pq.read_metadata(file).num_rows
