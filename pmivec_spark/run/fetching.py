"""Bringing a table's rows, or those that meet --where, to the commands that otherwise need no Spark."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.job import Job, corpus_of
from pmivec_spark.read.sample_stage import draw_sample


class FetchedRows(NamedTuple):
    path: str  # of a local Parquet file
    settings: Settings  # with which to read it
    share: float  # of the input's rows that it holds


@contextmanager
def fetch_rows(job: Job, settings: Settings, inputs: list[str], most_bytes: int) -> Iterator[FetchedRows]:
    """Fetch up to about `most_bytes` into a temporary file. Spark's run has ended before the block begins."""
    with tempfile.TemporaryDirectory(prefix="pmivec-") as folder:
        file = Path(folder, "rows.parquet")
        with job.running(settings, inputs) as run:
            sample = draw_sample(run.engine, corpus_of(run, inputs, None), settings, most_bytes, file)
        if not sample.row_count:
            raise InputError(f"The input is empty: {', '.join(inputs)} gave no rows. Check it, and --where.")
        yield FetchedRows(str(file), sample.settings, sample.row_count / sample.input_row_count)
