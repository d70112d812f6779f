"""Recommendations across a cluster: for a log's groups, for a table's rows, and for every item.

Shuffles only a log's events. Every task holds the whole model.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from pmivec_spark.arrays import strides
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.model import texts
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.read import columns
from pmivec_spark.read.events import grouping, logs
from pmivec_spark.read.events.events_stage import Shard
from pmivec_spark.read.input_checks import refuse_lists
from pmivec_spark.read.sql import frames
from pmivec_spark.recommend import explanations
from pmivec_spark.recommend.ranking import Histories, Recommender
from pmivec_spark.spark import compat
from pmivec_spark.spark.flows import Engine, Flow
from pmivec_spark.storage import schemas
from pmivec_spark.text.token_rows import TokenRows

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
        for keys, histories in keyed(model):
            for span in strides(len(keys), max(1, _ROWS_AT_ONCE // self.top)):
                ranked = recommender.rank(histories.of_users(span), self.top, self.keep_seen, True)
                left, right = keys[span].take(ranked.user), explanations.as_rows(model, ranked)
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
                yield keys, Histories.known(rows, np.arange(len(rows) + 1))

        return asking.answers(keyed)

    schema = compat.from_arrow_schema(_schema(pa.schema([("item", pa.string())])))
    return spark.range(0, items, 1, max(tasks, items // _ITEMS_A_TASK)).mapInArrow(answer, schema)


class Coverage(NamedTuple):
    """How many items the histories have, how many of those the model lacks, and the first such id."""

    items: int = 0
    unknown: int = 0
    example: str | None = None

    @classmethod
    def of(cls, model: StoredModel, words: pa.Array, codes: np.ndarray) -> "Coverage":
        unknown = codes[model.rows_for(words.to_pylist())[codes] < 0]
        return cls(len(codes), len(unknown), words[int(unknown[0])].as_py() if len(unknown) else None)

    @classmethod
    def total(cls, parts: Iterable["Coverage"]) -> "Coverage":
        items, unknown, examples = zip(cls(), *parts, strict=True)
        return cls(sum(items), sum(unknown), min(filter(None, examples), default=None))


def coverage_of_log(parsed: Flow[logs.Log], model: Callable[[], StoredModel]) -> Coverage:
    def cover(parts: Iterator[logs.Log]) -> Iterator[Coverage]:
        loaded = model()
        return (Coverage.of(loaded, log.events.words, log.events.codes) for log in parts)

    return parsed.pipe(cover).total(Coverage.total)


def coverage_of_rows(
    engine: Engine, frame: DataFrame, column: str, source: str, model: Callable[[], StoredModel]
) -> Coverage:
    def cover(batches: Iterator[pa.RecordBatch]) -> Iterator[Coverage]:
        loaded = model()
        for batch in batches:
            items = _items_in(batch[_HISTORY], loaded, source)
            yield Coverage.of(loaded, items.words, items.codes)

    histories = frame.select(frames.column_of(frame, column).alias(_HISTORY))
    return engine.read(histories, cover).total(Coverage.total)


def _items_in(histories: pa.Array, model: StoredModel, source: str) -> TokenRows:
    values = columns.conform({"value": histories}, source)["value"]
    if pa.types.is_large_string(values.type):
        refuse_lists(values, source)
    return TokenRows(*texts.split_column(values, model.tokenizer))


def for_rows(frame: DataFrame, column: str, source: str, asking: Asking) -> DataFrame:
    """Each row has a history. The other columns are its keys, or if there are none, the history is."""
    columns.check_type("value", column, frames.type_of(frame, column), source)
    kept = [name for name in frame.columns if name != column] or [column]
    schema = compat.from_arrow_schema(_schema(pa.schema((name, pa.string()) for name in kept)))
    schema = type(schema)([*(frame.schema[name] for name in kept), *schema.fields[len(kept) :]])

    def answer(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        def keyed(model: StoredModel) -> Iterator[tuple[pa.RecordBatch, Histories]]:
            for batch in batches:
                yield batch.select(kept), Histories.of(model, _items_in(batch[_HISTORY], model, source))

        return asking.answers(keyed)

    wanted = [frame[frames.quoted(name)] for name in kept]
    return frame.select(*wanted, frames.column_of(frame, column).alias(_HISTORY)).mapInArrow(answer, schema)


def for_groups(shards: Flow[Shard], settings: Settings, asking: Asking) -> DataFrame:
    """With --gap, a group's history is its last visit."""
    keys = pa.schema((name, pa.string()) for name in settings.input.group_columns)

    def answer(own: Iterator[Shard]) -> Iterator[pa.RecordBatch]:
        def keyed(model: StoredModel) -> Iterator[tuple[pa.RecordBatch, Histories]]:
            for shard in own:
                events = grouping.in_order(shard.events)
                if settings.input.pause:
                    visits, ends = (
                        grouping.starts(events, settings.input.pause),
                        grouping.starts(events, None)[1:],
                    )
                    events = events.take(np.isin(visits[1:], ends).repeat(np.diff(visits)))
                items = grouping.as_rows(events, None)
                named = pa.Table.from_batches(shard.groups).combine_chunks()
                places = pc.index_in(pa.array(events.group[items.offsets[:-1]]), named[logs.HASH].chunk(0))
                [batch] = named.select(keys.names).take(places).cast(keys).combine_chunks().to_batches()
                yield batch, Histories.of(model, items)

        return asking.answers(keyed)

    return shards.pipe(answer).to_frame(lambda batch: batch, _schema(keys))
