"""Spreading the rows of a few large files over all the tasks, so that every slot has some to tokenize.

A row's task follows from the row's content. When Spark runs a failed task again, the rows may come in
another order, and dealing them out in turn would then lose some and count others twice.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import in_groups, joined_batches, mixed, offsets_of, route, string_bytes, strings
from pmivec_spark.read.pieces import PIECE_BYTES, Piece


def route_piece(piece: Piece, partitions: int) -> Iterator[tuple[int, Piece]]:
    """Divide a piece's rows among the partitions. A piece that has a key of its own stays whole."""
    if piece.key is not None:
        yield piece.key, piece
        return
    hashed_columns = [name for name in piece.rows.schema.names if name != "weight"]
    hashes = np.sum([weak_hashes(piece.rows[name]) for name in hashed_columns], axis=0)
    for partition, positions in route(mixed(hashes) % partitions, partitions):
        yield partition, piece._replace(rows=piece.rows.take(positions))


def weak_hashes(column: pa.Array) -> np.ndarray:
    """Hash each string or list: its length in bytes in the high 32 bits, and its bytes' sum in the low ones.

    That is enough to spread rows evenly, and it costs a single pass and no Python.
    """
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        item_offsets, data = string_bytes(strings(column.flatten()).fill_null(""))
        first_items = offsets_of(pc.list_value_length(column).fill_null(0).to_numpy())
        offsets = item_offsets[first_items]
    else:
        offsets, data = string_bytes(strings(column).fill_null(""))

    lengths = np.diff(offsets)
    hashes = lengths.astype(np.uint64) << np.uint64(32)
    # `reduceat` would give an empty row the next row's first byte.
    nonempty = np.flatnonzero(lengths)
    hashes[nonempty] += np.add.reduceat(np.frombuffer(data, np.uint8), offsets[nonempty], dtype=np.uint32)
    return hashes


def join_small_pieces(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Join the small pieces that a task received into pieces of the usual size.

    Only neighbours of one source and schema are joined, and never a piece that stayed whole.
    """
    runs = groupby(pieces, lambda piece: (piece.source, piece.key is not None, piece.rows.schema.serialize()))
    for (source, stayed_whole, _schema), run in runs:
        if stayed_whole:
            yield from run
            continue
        for batches in in_groups((piece.rows for piece in run), lambda rows: rows.nbytes, PIECE_BYTES):
            yield Piece(joined_batches(batches), source)
