"""A trained model applied across a cluster: to a column of texts, and to all its own words.

Every task holds the whole model, so nothing is shuffled. Each function gives a lazy column or DataFrame.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from pmivec_spark.arrays import offsets_of
from pmivec_spark.config import Settings
from pmivec_spark.model.export import export_rows
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.read import columns
from pmivec_spark.read.sql import frames
from pmivec_spark.spark.compat import from_arrow_schema

SharedModel = Callable[[], StoredModel]  # A task calls it to get the model.

MEAN = "mean"
_WORDS_PER_BATCH = 20_000
_EXPORTED_BATCHES_PER_TASK = 10


def text_vectors(
    frame: DataFrame, column: str | None, source: str, model: SharedModel, weighting: str
) -> Column:
    """A struct for each row, with the fields `vector` and `unknown`.

    `weighting` is a choice of --weighting, or `MEAN` for the plain sum over the row's number of tokens.
    `unknown` is the number of tokens that were left out.
    """
    name = columns.choose(frames.names_in(frame), Settings.of(column=column), source)["value"]
    column_type = frames.type_of(frame, name)
    columns.check_type("value", name, column_type, source)
    is_text = not pa.types.is_nested(column_type)

    def embed(batches: Iterator[pd.Series]) -> Iterator[pd.DataFrame]:
        loaded_model = model()
        for batch in batches:
            yield _embed_rows(loaded_model, _to_arrow(batch, is_text, source), weighting)

    # These casts keep pandas from decoding text unchecked, and from turning integers with nulls into floats.
    values = frames.column_of(frame, name).cast("binary" if is_text else "array<string>")
    return sql.pandas_udf(embed, "vector array<float>, unknown long")(values)  # type: ignore[call-overload]


def _to_arrow(batch: pd.Series, is_text: bool, source: str) -> pa.Array:
    if is_text:
        values = pa.array(batch.to_numpy(), pa.large_binary()).view(pa.large_string())
    else:
        values = pa.array(batch.to_numpy(), pa.large_list(pa.large_string()))
    return columns.conform({"value": values}, source)["value"]


def _embed_rows(model: StoredModel, values: pa.Array, weighting: str) -> pd.DataFrame:
    tokens = model.split(values)
    vectors, looked_up = model.sum_texts(tokens, "plain" if weighting == MEAN else weighting)
    if weighting == MEAN:
        vectors /= np.maximum(np.diff(tokens.offsets), 1)[:, None]
    unknown_before = offsets_of(~looked_up.usable[tokens.codes])
    unknown_counts = np.diff(unknown_before[tokens.offsets])
    return pd.DataFrame({"vector": pd.Series(list(vectors), dtype=object), "unknown": unknown_counts})


def vector_table(spark: SparkSession, model: SharedModel, word_count: int, schema: pa.Schema) -> DataFrame:
    """Each word with its count, its vector and any label, as the `schema` of `export.py` has them."""

    def export(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for start in batch["id"].to_pylist():
                yield from export_rows(model(), slice(start, start + _WORDS_PER_BATCH)).to_batches()

    tasks = math.ceil(word_count / (_EXPORTED_BATCHES_PER_TASK * _WORDS_PER_BATCH))
    starts = spark.range(0, word_count, _WORDS_PER_BATCH, tasks)
    return starts.mapInArrow(export, from_arrow_schema(schema))
