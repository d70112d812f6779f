"""Spreading pieces over tasks by their content, so that the order of the rows makes no difference."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import in_groups, joined_batches, mixed, offsets_of, route, string_bytes, strings
from pmivec_spark.read.pieces import PIECE_BYTES, Piece


def keyed(piece: Piece, partitions: int) -> Iterator[tuple[int, Piece]]:
    if piece.key is not None:
        yield piece.key, piece
        return
    sums = np.sum(
        [byte_sums(piece.rows[name]) for name in piece.rows.schema.names if name != "weight"], axis=0
    )
    for partition, rows in route(mixed(sums) % partitions, partitions):
        yield partition, piece._replace(rows=piece.rows.take(rows))


def byte_sums(column: pa.Array) -> np.ndarray:
    """A weak hash of each row, but one that costs a single pass and no Python."""
    is_list = pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
    offsets, data = string_bytes(strings(column.flatten() if is_list else column).fill_null(""))
    if is_list:
        offsets = offsets[offsets_of(pc.list_value_length(column).fill_null(0).to_numpy())]
    sums, filled = np.diff(offsets).astype(np.uint64) << np.uint64(32), np.flatnonzero(np.diff(offsets))
    sums[filled] += np.add.reduceat(np.frombuffer(data, np.uint8), offsets[filled], dtype=np.uint32)
    return sums


def rejoined(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Neighbouring small pieces of one source and shape, as pieces of the usual size."""
    for (source, long, _), run in groupby(
        pieces, lambda p: (p.source, p.key is not None, p.rows.schema.serialize())
    ):
        if long:
            yield from run
        else:
            for group in in_groups((piece.rows for piece in run), lambda rows: rows.nbytes, PIECE_BYTES):
                yield Piece(joined_batches(group), source)
