"""A trained model applied across a cluster: to a column of texts, and to all its own words.

Shuffles nothing. Every task holds the whole model.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type

from ..config import Settings
from ..inputs import columns, parsing
from ..model import search, texts
from ..model.export import as_lists
from ..model.queries import Model
from ..storage import schemas
from .corpus import column_of

_WORDS_A_TASK = 20_000


def portable(model: Model) -> Model:
    """A copy to send to tasks, without the folder that they may not reach."""
    return Model(model._vocabulary, np.asarray(model.vectors), model._record, None)


def text_vectors(
    frame: DataFrame,
    column: str | None,
    source: str,
    model: Callable[[], Model],
    mean: bool,
    lines: bool = False,
) -> Column:
    """The sum of each row's word vectors; or with `mean`, that over its number of tokens.

    Rows that are `lines` of text files are checked as they would be for training.
    """
    name = columns.choose(frame.columns, Settings(column=column), source)["value"]
    columns.check_type("value", name, to_arrow_type(frame.schema[name].dataType), source)

    def embed(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
        own = model()
        for values in batches:
            rows = columns.conform({"value": values}, source)
            rows = parsing.text_rows(rows["value"], source) if lines else rows
            split = texts.split_column(rows["value"], own._tokenizer)
            vectors = texts.sums(own._bag(split), own.vectors)
            if mean:
                vectors /= np.maximum(np.diff(split.offsets), 1)[:, None]
            yield as_lists(vectors)

    return sql.arrow_udf(embed, "array<float>")(column_of(frame, name))  # type: ignore[call-overload]


def neighbor_table(
    spark: SparkSession, model: Callable[[], Model], words: int, top: int, tasks: int
) -> DataFrame:
    def find(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        own = model()
        names = own._vocabulary["word"].combine_chunks()
        for batch in batches:
            rows = batch["id"].to_numpy()
            rows = rows[own._inverse_lengths[rows] > 0]
            found, scores = search.best(
                search.unit(own.vectors[rows]), own.vectors, top, rows[:, None].tolist(), own._inverse_lengths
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
