"""--dedupe. Shuffles: the rows, by their content, each once from a batch. A task holds its share of them."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import in_groups, joined_batches
from pmivec_spark.read import duplicates
from pmivec_spark.read.formats.parsing import Rows
from pmivec_spark.read.notices import is_notice, notice
from pmivec_spark.read.pieces import PIECE_BYTES
from pmivec_spark.spark import sizing
from pmivec_spark.spark.flows import Flow


def without_duplicates(rows: Flow[Rows]) -> Flow[Rows]:
    rows = rows.keep()
    shards = sizing.tasks(
        rows.map(lambda each: each[0].nbytes).total(sum), sizing.INPUT_BYTES, rows.engine.slots()
    )

    def send(each: Rows) -> Iterator[tuple[int, Any]]:
        if is_notice(each[0]) or b"ahead" in (each[0].schema.metadata or {}):  # a part of a line is no row
            yield 0, (*each, None)
        else:
            yield from (
                (shard, (own, each[1], more)) for shard, own, more in duplicates.sharded(each[0], shards)
            )

    def receive(_: int, parts: Iterator[Any]) -> Iterator[Rows]:
        found, dropped = [], 0
        for own, source, more in parts:
            if more is None:
                yield own, source
            else:
                found.append((own, source))
                dropped += more
        if not found:
            return
        first = duplicates.firsts(pa.concat_arrays([duplicates.keys_of(own) for own, _ in found]))
        masks = np.split(first, np.cumsum([len(own) for own, _ in found])[:-1])
        yield notice(dict.fromkeys(("rows", "duplicate_rows"), dropped + int((~first).sum()))), found[0][1]
        kept = (
            (own.filter(pa.array(mask)), source) for (own, source), mask in zip(found, masks, strict=True)
        )
        for (source, _), run in groupby(kept, lambda each: (each[1], each[0].schema.serialize())):
            for group in in_groups((own for own, _ in run), lambda own: own.nbytes, PIECE_BYTES):
                yield joined_batches(group).replace_schema_metadata(group[0].schema.metadata), source

    return rows.flat_map(send).shuffle(shards, receive)
