"""A sample for `preview` and `plan`: the first rows of some of the input's files, read without Spark."""

import math
from typing import NamedTuple

import pyarrow.parquet as pq

from pmivec_spark.config import Settings
from pmivec_spark.read import files
from pmivec_spark.read.formats import parsing
from pmivec_spark.read.formats.lines import InputFile
from pmivec_spark.read.formats.parsing import Rows
from pmivec_spark.storage.locations import Entry, locate_stored

_MOST_SAMPLED_FILES = 32
_LEAST_BYTES_OF_A_FILE = 1 << 16


class Sample(NamedTuple):
    rows: list[Rows]
    scale: float  # how many times larger the whole input is
    inputs: files.Inputs


def read_sample(paths: list[str], settings: Settings, wanted_bytes: int) -> Sample:
    """Read about `wanted_bytes` of unpacked rows, from files of all sizes and from each in proportion."""
    inputs = files.find(paths, settings, locate_stored)
    largest_first = sorted(_data_files(inputs), key=lambda entry: -entry[0].size)
    step = max(1, math.ceil(len(largest_first) / _MOST_SAMPLED_FILES))
    chosen_files = largest_first[::step]
    chosen_bytes = sum(file.size for file, _ in chosen_files) or 1

    rows: list[Rows] = []
    sampled_bytes = 0.0
    for file, format_name in chosen_files:
        quota = max(_LEAST_BYTES_OF_A_FILE, wanted_bytes * file.size // chosen_bytes)
        file_rows, share = _read_start(file, format_name, settings, quota)
        rows += file_rows
        sampled_bytes += share * file.size
    input_bytes = sum(file.size for file, _ in largest_first)
    return Sample(rows, max(1.0, input_bytes / (sampled_bytes or 1)), inputs)


def _data_files(inputs: files.Inputs) -> list[tuple[Entry, str]]:
    """Each file with its format. A Delta table stands for all its data files, even dropped ones."""
    data_files = []
    for format_name, entries in inputs.by_format.items():
        if format_name != "delta":
            data_files += [(file, format_name) for file in entries]
    for table in inputs.by_format.get("delta", []):
        data_files += [(file, "parquet") for file in files.data_files(table)]
    return data_files


def _read_start(
    file: Entry, format_name: str, settings: Settings, wanted_bytes: int
) -> tuple[list[Rows], float]:
    """The file's first rows, and the share of the file that they are."""
    file_system, path = file.location.arrow()
    rows: list[Rows] = []
    bytes_read = 0
    with file_system.open_input_file(path) as stream:
        input_file = InputFile(str(file.location), stream, block_size=wanted_bytes // 4)
        for batch, source in parsing.read_rows(input_file, format_name, settings):
            rows.append((batch, source))
            bytes_read += batch.nbytes
            if bytes_read < wanted_bytes:
                continue
            if format_name == "parquet":  # It is not read from front to back, so the position says nothing.
                return rows, sum(len(batch) for batch, _ in rows) / pq.read_metadata(stream).num_rows
            return rows, stream.tell() / file.size
    return rows, 1.0
