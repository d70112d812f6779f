"""The first rows of some of the input's files, read without Spark, and what share of the input they are."""

import math
from typing import NamedTuple

import pyarrow.parquet as pq

from pmivec_spark.config import Settings
from pmivec_spark.read import files
from pmivec_spark.read.formats import parsing
from pmivec_spark.read.formats.parsing import Rows
from pmivec_spark.storage.locations import Entry, locate_stored

SAMPLED_FILES = 32


class Sample(NamedTuple):
    rows: list[Rows]
    scale: float  # how many times larger the input is
    inputs: files.Inputs


def sample(paths: list[str], settings: Settings, wanted: int) -> Sample:
    """About `wanted` bytes of rows, as they are once unpacked.

    A Delta table is judged by its data files, which may include some that it has dropped.
    """
    inputs = files.find(paths, settings, locate_stored)
    found = [(kind, file) for kind, group in inputs.by_format.items() if kind != "delta" for file in group]
    found += [
        ("parquet", file) for table in inputs.by_format.get("delta", []) for file in files.data_files(table)
    ]
    found.sort(key=lambda each: -each[1].size)
    chosen = found[:: max(1, math.ceil(len(found) / SAMPLED_FILES))]
    chosen_bytes, rows, sampled = sum(file.size for _, file in chosen) or 1, list[Rows](), 0.0
    for kind, file in chosen:
        own, share = _first_rows(file, kind, settings, max(1 << 16, wanted * file.size // chosen_bytes))
        rows, sampled = rows + own, sampled + share * file.size
    return Sample(rows, max(1.0, sum(file.size for _, file in found) / (sampled or 1)), inputs)


def _first_rows(file: Entry, kind: str, settings: Settings, wanted: int) -> tuple[list[Rows], float]:
    (system, path), rows, size = file.location.arrow(), [], 0
    with system.open_input_file(path) as stream:
        for each in parsing.rows_of(str(file.location), kind, settings, stream, size=wanted // 4):
            rows.append(each)
            if (size := size + each[0].nbytes) >= wanted:
                if kind != "parquet":
                    return rows, stream.tell() / file.size
                return rows, sum(len(batch) for batch, _ in rows) / pq.read_metadata(stream).num_rows
    return rows, 1.0
