"""The stage that writes a model's vectors, most of which may be on the executors.

Reads: the first rows, which the driver has, and a kept flow of the others.
Shuffles: nothing on a plain path. On a remote store, the vectors, by their place in the file.
Writes: the vocabulary from the driver, and one file of vectors (see `spark/file_parts.py`).
"""

import numpy as np
import pyarrow as pa

from pmivec_spark.model import saving
from pmivec_spark.spark.file_parts import Part, write_parts
from pmivec_spark.spark.flows import Flow
from pmivec_spark.storage import records
from pmivec_spark.storage.locations import Location

_FLOAT32 = np.dtype("<f4")


def write_vectors(
    files: Location,
    vocabulary: pa.Table,
    dim: int,
    head: np.ndarray,
    rest: Flow[tuple[int, np.ndarray]] | None,
) -> int:
    """Write the vocabulary and its vectors. Returns how many of those are all zeros.

    `head` has the first rows. `rest` has all others, in any order, as (first id, rows of consecutive ids).
    """
    if rest is None:
        return saving.write_files(files, vocabulary, dim, [head])

    header = np.frombuffer(records.vectors_header((len(vocabulary), dim)), np.uint8)
    row_bytes = dim * _FLOAT32.itemsize

    def place_in_file(numbered_rows: tuple[int, np.ndarray]) -> Part:
        first_id, rows = numbered_rows
        return len(header) + int(first_id) * row_bytes, np.asarray(rows, _FLOAT32)

    zero_vectors = _check_and_count_zeros(head)
    zero_vectors += write_parts(
        files / records.VECTORS_FILE,
        size=len(header) + len(vocabulary) * row_bytes,
        head=[header, np.asarray(head, _FLOAT32)],
        parts=rest.map(place_in_file),
        tally=_check_and_count_zeros,
    )
    records.write_table(files / records.WORDS_FILE, vocabulary)
    return zero_vectors


def _check_and_count_zeros(vectors: np.ndarray) -> int:
    records.check_finite(vectors)
    return saving.count_zero_vectors(vectors)
