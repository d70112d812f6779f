"""Dropping repeated rows on Spark, for --dedupe.

It reads the rows twice, from Spark's cache. The first pass gives the driver their size. The second shuffles
them by their content, so that equal rows meet in one task, which holds its whole shard in memory. A row that
is repeated within one batch is sent only once.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import in_groups, joined_batches
from pmivec_spark.read import duplicates
from pmivec_spark.read.formats.parsing import Rows
from pmivec_spark.read.notices import is_notice, make_notice
from pmivec_spark.read.pieces import PIECE_BYTES, is_part_of_line
from pmivec_spark.spark import sizing
from pmivec_spark.spark.flows import Flow


class _Message(NamedTuple):
    """A batch on its way to a shard."""

    rows: pa.RecordBatch
    source: str
    dropped: int = 0  # the repeats that the sender has already left out
    is_exempt: bool = False  # whether it passes through without being compared


def without_duplicates(batches: Flow[Rows]) -> Flow[Rows]:
    """The distinct rows, and notices that count the others."""
    batches = batches.keep()
    total_bytes = batches.map(_byte_size).total(sum)
    shard_count = sizing.task_count(total_bytes, sizing.INPUT_BYTES, batches.engine.slots())
    return batches.flat_map(lambda batch: _send(batch, shard_count)).shuffle(shard_count, _receive)


def _byte_size(batch: Rows) -> int:
    rows, _source = batch
    return rows.nbytes


def _send(batch: Rows, shard_count: int) -> Iterator[tuple[int, _Message]]:
    rows, source = batch
    if is_notice(rows) or is_part_of_line(rows):
        yield 0, _Message(rows, source, is_exempt=True)
        return
    for shard, distinct in duplicates.distinct_rows_by_shard(rows, shard_count):
        yield shard, _Message(distinct.rows, source, distinct.dropped)


def _receive(_shard: int, messages: Iterator[_Message]) -> Iterator[Rows]:
    compared: list[_Message] = []
    for message in messages:
        if message.is_exempt:
            yield message.rows, message.source
        else:
            compared.append(message)
    if not compared:
        return

    is_first = duplicates.is_first_occurrence(
        pa.concat_arrays([duplicates.row_keys(message.rows) for message in compared])
    )
    dropped = sum(message.dropped for message in compared) + int((~is_first).sum())
    # The dropped rows were read too, and no later step will see them to count them.
    yield make_notice({"rows": dropped, "duplicate_rows": dropped}), compared[0].source
    yield from _join_small_batches(_filter_rows(compared, is_first))


def _filter_rows(messages: list[_Message], mask: np.ndarray) -> Iterator[_Message]:
    """`mask` covers the rows of all the messages, end to end."""
    start = 0
    for message in messages:
        end = start + len(message.rows)
        yield message._replace(rows=message.rows.filter(pa.array(mask[start:end])))
        start = end


def _join_small_batches(messages: Iterable[_Message]) -> Iterator[Rows]:
    """Join neighbouring batches of one source and schema into batches of the usual size."""
    runs = groupby(messages, lambda message: (message.source, message.rows.schema.serialize()))
    for (source, _schema), run in runs:
        for batches in in_groups((message.rows for message in run), lambda rows: rows.nbytes, PIECE_BYTES):
            yield joined_batches(batches).replace_schema_metadata(batches[0].schema.metadata), source
