"""A trained model applied across a cluster: to a column of texts, and to all its own words.

Shuffles nothing. Every task holds the whole model.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from pmivec_spark.arrays import offsets_of, string_bytes
from pmivec_spark.config import Settings
from pmivec_spark.model import search
from pmivec_spark.model.export import export_rows
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.read import columns
from pmivec_spark.read.formats.lines import refuse_wide
from pmivec_spark.read.sql.frames import column_of, names_in, type_of
from pmivec_spark.spark.compat import from_arrow_schema
from pmivec_spark.storage import schemas

_WORDS_A_TASK = 20_000


def text_vectors(
    frame: DataFrame,
    column: str | None,
    source: str,
    model: Callable[[], StoredModel],
    mean: bool,
    lines: bool = False,
) -> Column:
    """A struct: the sum of each row's word vectors, or with `mean` that over its number of tokens,
    as `vector`; and the number of tokens left out, as `unknown`.

    Rows that are `lines` of text files are checked as they would be for training.
    """
    name = columns.choose(names_in(frame), Settings.of(column=column), source)["value"]
    columns.check_type("value", name, kind := type_of(frame, name), source)
    # As bytes and strings, since pandas would decode text unchecked, and turn integers with nulls to floats.
    is_text = not pa.types.is_nested(kind)
    values = column_of(frame, name).cast("binary" if is_text else "array<string>")

    def embed(batches: Iterator[pd.Series]) -> Iterator[pd.DataFrame]:
        own = model()
        for batch in batches:
            given = pa.array(
                batch.to_numpy(), pa.large_binary() if is_text else pa.large_list(pa.large_string())
            )
            rows = columns.conform({"value": given.view(pa.large_string()) if is_text else given}, source)
            if lines:
                refuse_wide(bytes(string_bytes(rows["value"])[1][:4096]).decode(errors="replace"), source)
            split = own.split(rows["value"])
            vectors, found = own.sums(split)
            if mean:
                vectors /= np.maximum(np.diff(split.offsets), 1)[:, None]
            unknown = np.diff(offsets_of(~found.usable[split.codes])[split.offsets])
            yield pd.DataFrame({"vector": pd.Series(list(vectors), dtype=object), "unknown": unknown})

    return sql.pandas_udf(embed, "vector array<float>, unknown long")(values)  # type: ignore[call-overload]


def neighbor_table(
    spark: SparkSession, model: Callable[[], StoredModel], words: int, top: int, tasks: int
) -> DataFrame:
    def find(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        own = model()
        names = own.vocabulary["word"].combine_chunks()
        for batch in batches:
            rows = batch["id"].to_numpy()
            rows = rows[own.inverse_lengths[rows] > 0]
            found, scores = search.best(
                search.unit(own.vectors[rows]), own.vectors, top, rows[:, None].tolist(), own.inverse_lengths
            )
            query, rank = np.nonzero(scores > -np.inf)
            table = [
                names.take(rows[query]),
                (rank + 1).astype(np.int32),
                names.take(found[query, rank]),
                scores[query, rank],
            ]
            yield pa.record_batch(table, schema=schemas.NEIGHBORS)

    ids = spark.range(0, words, 1, max(tasks, words // _WORDS_A_TASK))
    return ids.mapInArrow(find, from_arrow_schema(schemas.NEIGHBORS))


def vector_table(spark: SparkSession, model: Callable[[], StoredModel], words: int) -> DataFrame:
    def rows(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for first in (first for batch in batches for first in batch["id"].to_pylist()):
            yield from export_rows(model(), slice(first, first + _WORDS_A_TASK)).to_batches()

    starts = spark.range(0, words, _WORDS_A_TASK, -(-words // (10 * _WORDS_A_TASK)))
    return starts.mapInArrow(rows, from_arrow_schema(schemas.EXPORT))
