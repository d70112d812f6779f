"""Recommendations across a cluster: for every item, for a table's rows, and for the groups of an event log.

Every task holds the whole model, and nothing is shuffled here. Each function gives a lazy DataFrame, with a
row for each recommendation: the columns that say whom it is for, and then those of `schemas.RECOMMENDATIONS`.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from pmivec_spark.arrays import strides
from pmivec_spark.config import InputSettings, Settings
from pmivec_spark.errors import InputError
from pmivec_spark.model import texts
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.read import columns, item_rows
from pmivec_spark.read.events import grouping, logs
from pmivec_spark.read.events.events_stage import Shard
from pmivec_spark.read.events.grouping import Events
from pmivec_spark.read.input_checks import refuse_lists
from pmivec_spark.read.sql import frames
from pmivec_spark.recommend import explanations
from pmivec_spark.recommend.histories import Histories
from pmivec_spark.recommend.ranking import Recommender
from pmivec_spark.spark import compat
from pmivec_spark.spark.flows import Flow
from pmivec_spark.storage import schemas
from pmivec_spark.text.token_rows import TokenRows

_RESULT_ROWS_AT_ONCE = 200_000
_ITEMS_PER_TASK = 50_000
_HISTORY = "_pmivec_history"


class Users(NamedTuple):
    """Some users: a row of identifying columns for each, and their histories in the same order."""

    keys: pa.RecordBatch
    histories: Histories


class Request(NamedTuple):
    """What is asked for every user. Tasks call the two functions to get the values that were shared."""

    model: Callable[[], StoredModel]
    allowed: Callable[[], np.ndarray | None]  # a mask of the items that may be recommended
    top: int
    keep_seen: bool

    def answer(self, model: StoredModel, batches: Iterable[Users]) -> Iterator[pa.RecordBatch]:
        recommender = Recommender(model, self.allowed())
        users_at_once = max(1, _RESULT_ROWS_AT_ONCE // self.top)
        for keys, histories in batches:
            for span in strides(len(keys), users_at_once):
                ranked = recommender.rank(histories.of_users(span), self.top, self.keep_seen, True)
                users = keys[span].take(ranked.user)
                items = explanations.as_record_batch(model, ranked)
                yield pa.record_batch(
                    [*users.columns, *items.columns], users.schema.names + items.schema.names
                )


def _check_key_names(names: Iterable[str]) -> None:
    for name in map(str.lower, names):
        if name in schemas.RECOMMENDATIONS.names:
            raise InputError(f"The input has a column {name!r}, and so will the result. Rename it.")


def for_items(spark: SparkSession, request: Request, item_count: int, tasks: int) -> DataFrame:
    """Recommend for each item of the model, as if it were a whole history."""

    def answer(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        model = request.model()
        return request.answer(model, (_items_as_users(model, batch["id"].to_numpy()) for batch in batches))

    schema = pa.schema([("item", pa.string()), *schemas.RECOMMENDATIONS])
    ids = spark.range(0, item_count, 1, max(tasks, item_count // _ITEMS_PER_TASK))
    return ids.mapInArrow(answer, compat.from_arrow_schema(schema))


def _items_as_users(model: StoredModel, ids: np.ndarray) -> Users:
    keys = pa.record_batch([model.vocabulary["word"].take(ids).combine_chunks()], ["item"])
    return Users(keys, Histories.from_rows(ids, np.arange(len(ids) + 1)))


def for_rows(frame: DataFrame, column: str, source: str, settings: Settings, request: Request) -> DataFrame:
    """Recommend for the history in each row. The other columns identify it or, if there are none, it does."""
    columns.check_type("value", column, frames.type_of(frame, column), source)
    key_names = [name for name in frame.columns if name != column] or [column]
    _check_key_names(key_names)

    def as_users(batch: pa.RecordBatch, model: StoredModel) -> Users:
        items = split_histories(batch[_HISTORY], model, source, settings)
        return Users(batch.select(key_names), Histories.from_token_rows(model, items))

    def answer(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        model = request.model()
        return request.answer(model, (as_users(batch, model) for batch in batches))

    keys = [frame[frames.quote(name)] for name in key_names]
    key_fields = [frame.schema[name] for name in key_names]
    schema = StructType([*key_fields, *compat.from_arrow_schema(schemas.RECOMMENDATIONS).fields])
    return frame.select(*keys, frames.column_of(frame, column).alias(_HISTORY)).mapInArrow(answer, schema)


def split_histories(histories: pa.Array, model: StoredModel, source: str, settings: Settings) -> TokenRows:
    """The item ids in a column of arrays, or of text that is cut as the model's own input was."""
    values = columns.conform({"value": histories}, source)["value"]
    if pa.types.is_large_string(values.type):
        refuse_lists(values, source)
        values = item_rows.split_items(values, settings, source)
    split = texts.split_column(values, model.tokenizer)
    return TokenRows(*item_rows.with_ids_read(split, settings.input, source, Counter()))


def for_groups(shards: Flow[Shard], reading: InputSettings, request: Request) -> DataFrame:
    """Recommend for each group of a log. With --gap, a group's history is its last visit."""
    _check_key_names(reading.group_columns)
    key_schema = pa.schema((name, pa.string()) for name in reading.group_columns)

    def answer(task_shards: Iterator[Shard]) -> Iterator[pa.RecordBatch]:
        model = request.model()
        users = (_groups_as_users(shard, model, key_schema, reading.pause) for shard in task_shards)
        return request.answer(model, users)

    schema = pa.schema([*key_schema, *schemas.RECOMMENDATIONS])
    return shards.pipe(answer).to_frame(lambda batch: batch, schema)


def _groups_as_users(shard: Shard, model: StoredModel, key_schema: pa.Schema, pause: float | None) -> Users:
    events = grouping.sort_events(shard.events)
    if pause:
        events = _last_visits(events, pause)
    items = grouping.as_rows(events, None)

    # Events carry only a hash of their group, and its columns came separately.
    groups = pa.Table.from_batches(shard.groups).combine_chunks()
    hashes = pa.array(events.group[items.offsets[:-1]])
    places = pc.index_in(hashes, groups[logs.GROUP_HASH].chunk(0))
    [keys] = groups.select(key_schema.names).take(places).cast(key_schema).combine_chunks().to_batches()
    return Users(keys, Histories.from_token_rows(model, items))


def _last_visits(events: Events, pause: float) -> Events:
    """Keep the visits that end where their group does. The events must be in order."""
    visit_bounds = grouping.group_offsets(events, pause)
    group_ends = grouping.group_offsets(events, None)[1:]
    is_last_visit = np.isin(visit_bounds[1:], group_ends)
    return events.take(is_last_visit.repeat(np.diff(visit_bounds)))
