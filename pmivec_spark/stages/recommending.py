"""Recommendations across a cluster: for a log's groups, for a table's rows, and for every item.

Shuffles only a log's events. Every task holds the whole model.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from ..config import Settings
from ..errors import InputError
from ..inputs import columns, logs
from ..kernels.arrays import strides
from ..kernels.text import events as grouping
from ..kernels.text.lookouts import refuse_lists
from ..kernels.text.tokenizers import Split
from ..model import advice, texts
from ..model.recommending import Histories, Recommender
from ..model.stored import StoredModel
from ..spark import compat
from ..spark.flows import Flow
from ..storage import schemas
from . import frames
from .events import Shard

_ROWS_AT_ONCE = 200_000  # of the result
_HISTORY = "_pmivec_history"
_ITEMS_A_TASK = 50_000


class Asking(NamedTuple):
    model: Callable[[], StoredModel]
    allowed: Callable[[], np.ndarray | None]
    top: int
    keep_seen: bool

    def answers(
        self, keyed: Callable[[StoredModel], Iterator[tuple[pa.RecordBatch, Histories]]]
    ) -> Iterator[pa.RecordBatch]:
        """For rows of keys, each with a history: the keys beside each recommendation."""
        recommender = Recommender(model := self.model(), self.allowed())
        for keys, (rows, offsets) in keyed(model):
            for span in strides(len(keys), max(1, _ROWS_AT_ONCE // self.top)):
                own = offsets[span.start : span.stop + 1]
                ranked = recommender.rank(
                    Histories(rows[own[0] : own[-1]], own - own[0]), self.top, self.keep_seen, True
                )
                left, right = keys[span].take(ranked.user), advice.as_rows(model, ranked)
                yield pa.record_batch(
                    [*left.columns, *right.columns], [*left.schema.names, *right.schema.names]
                )


def _schema(keys: pa.Schema) -> pa.Schema:
    for name in {name.lower() for name in keys.names} & set(schemas.RECOMMENDATIONS.names):
        raise InputError(f"The input has a column {name!r}, and so will the result. Rename it.")
    return pa.schema([*keys, *schemas.RECOMMENDATIONS])


def for_items(spark: SparkSession, asking: Asking, items: int, tasks: int) -> DataFrame:
    def answer(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        def keyed(model: StoredModel) -> Iterator[tuple[pa.RecordBatch, Histories]]:
            for rows in (batch["id"].to_numpy() for batch in batches):
                keys = pa.record_batch([model.vocabulary["word"].take(rows).combine_chunks()], ["item"])
                yield keys, Histories(rows, np.arange(len(rows) + 1))

        return asking.answers(keyed)

    schema = compat.from_arrow_schema(_schema(pa.schema([("item", pa.string())])))
    return spark.range(0, items, 1, max(tasks, items // _ITEMS_A_TASK)).mapInArrow(answer, schema)


def for_rows(frame: DataFrame, column: str, source: str, asking: Asking) -> DataFrame:
    """Each row has a history. The other columns are its keys, or if there are none, the history is."""
    columns.check_type("value", column, frames.type_of(frame, column), source)
    kept = [name for name in frame.columns if name != column] or [column]
    schema = compat.from_arrow_schema(_schema(pa.schema((name, pa.string()) for name in kept)))
    schema = type(schema)([*(frame.schema[name] for name in kept), *schema.fields[len(kept) :]])

    def answer(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        def keyed(model: StoredModel) -> Iterator[tuple[pa.RecordBatch, Histories]]:
            for batch in batches:
                values = columns.conform({"value": batch[_HISTORY]}, source)["value"]
                if pa.types.is_large_string(values.type):
                    refuse_lists(values, source)
                yield (
                    batch.select(kept),
                    Histories.known(*model.histories(texts.split_column(values, model.tokenizer))),
                )

        return asking.answers(keyed)

    wanted = [frame[frames.quoted(name)] for name in kept]
    return frame.select(*wanted, frames.column_of(frame, column).alias(_HISTORY)).mapInArrow(answer, schema)


def for_groups(shards: Flow[Shard], settings: Settings, asking: Asking) -> DataFrame:
    """With --gap, a group's history is its last visit."""
    keys = pa.schema((name, pa.string()) for name in settings.group_columns)

    def answer(own: Iterator[Shard]) -> Iterator[pa.RecordBatch]:
        def keyed(model: StoredModel) -> Iterator[tuple[pa.RecordBatch, Histories]]:
            for shard in own:
                events = grouping.in_order(shard.events)
                if settings.pause:
                    visits, ends = grouping.starts(events, settings.pause), grouping.starts(events, None)[1:]
                    events = events.take(np.isin(visits[1:], ends).repeat(np.diff(visits)))
                offsets, named = (
                    grouping.starts(events, None),
                    pa.Table.from_batches(shard.groups).combine_chunks(),
                )
                places = pc.index_in(pa.array(events.group[offsets[:-1]]), named[logs.HASH].chunk(0))
                [batch] = named.select(keys.names).take(places).cast(keys).combine_chunks().to_batches()
                yield batch, Histories.known(*model.histories(Split(events.words, events.codes, offsets)))

        return asking.answers(keyed)

    return shards.pipe(answer).to_frame(lambda batch: batch, _schema(keys))
