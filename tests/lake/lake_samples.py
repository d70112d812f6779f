"""A small lake with a secret in one batch, and the ways in which the tests look into a lake's files."""

from contextlib import contextmanager
from unittest import mock

import in_process
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder
from helpers import topic_rows, write_rows

from pmivec_spark.lake import Lake
from pmivec_spark.spark import session

FORCED_FIT = {"dim": 6, "passes": 2, "min_count": 1, "force": True}
# They sort first and last, so they are the words that a Delta writer's statistics would quote.
SECRETS = ["aaaasecret", "zzzzsecret"]
BATCHES = {
    "a": topic_rows(200, 1),
    "b": topic_rows(200, 2) + [[*SECRETS, "t0w0"]] * 9,
    "c": topic_rows(200, 3),
}


def make_lake(folder):
    """Version 1 has the batch a, and version 2 all three. Their input is beside the lake, as a.txt and so on."""
    lake = Lake(folder / "lake")
    with commands_in_process():
        for name, rows in BATCHES.items():
            lake.ingest(write_rows(folder / f"{name}.txt", rows), name)
            if name != "b":
                lake.refresh(**FORCED_FIT)
    return folder / "lake"


@contextmanager
def commands_in_process():
    """For a test that needs Spark only to play a SQL user, pmivec's own commands can do without it."""
    with mock.patch.object(session, "running", in_process.running):
        yield


def rows_in(batch_names):
    return [row for name in batch_names for row in BATCHES[name]]


def values_in(table, column):
    """This uses deltalake's own engine, since its pyarrow reader needs a newer pyarrow than our oldest."""
    query = QueryBuilder().register("lake_table", DeltaTable(table))
    result = query.execute(f"SELECT {column} FROM lake_table").read_all()
    return set(result[column].to_pylist())


def files_holding(folder, word):
    """The files that have the word among their bytes or, once unpacked, among their values."""
    return [file for file in folder.rglob("*") if file.is_file() and _holds(file, word)]


def _holds(file, word):
    if word.encode() in file.read_bytes():
        return True
    return file.suffix == ".parquet" and word in str(pq.ParquetFile(file).read().to_pylist())
