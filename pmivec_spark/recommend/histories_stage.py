"""Read users' histories for `recommend-table`, and check that the model knows their items.

The histories are an event log, which is shuffled by group as for training, or a table with one in each row.
The driver gets only counts of the items. The result is a lazy DataFrame of recommendations.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import add_tallies
from pmivec_spark.errors import InputError
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.progress import Progress
from pmivec_spark.read.corpus_stage import logs_of, open_corpus
from pmivec_spark.read.events import events_stage
from pmivec_spark.read.events.logs import Log
from pmivec_spark.read.files import Inputs
from pmivec_spark.read.sql import frames
from pmivec_spark.read.sql.whole_tables import read_whole_table
from pmivec_spark.read.tallies import check_tally
from pmivec_spark.recommend import recommendations_stage
from pmivec_spark.recommend.recommendations_stage import Request
from pmivec_spark.spark.flows import Engine

# If the model lacks a larger share of the histories' items, the ids are taken to be of another kind.
_MOST_UNKNOWN_SHARE = 0.9


class Recommendations(NamedTuple):
    frame: DataFrame
    figures: dict[str, int] | None = None  # For an event log, these say what was read and dropped.


class Coverage(NamedTuple):
    """How many items the histories have, how many of those the model lacks, and one such id."""

    item_count: int = 0
    unknown_count: int = 0
    example: str | None = None

    @classmethod
    def of(cls, model: StoredModel, ids: pa.Array, codes: np.ndarray) -> "Coverage":
        """The coverage of the items `ids[codes]`."""
        is_unknown_id = model.find_rows(ids.to_pylist()) < 0
        unknown_codes = codes[is_unknown_id[codes]]
        example = ids[int(unknown_codes[0])].as_py() if len(unknown_codes) else None
        return cls(len(codes), len(unknown_codes), example)

    @classmethod
    def total(cls, parts: Iterable["Coverage"]) -> "Coverage":
        parts = list(parts)
        return cls(
            item_count=sum(part.item_count for part in parts),
            unknown_count=sum(part.unknown_count for part in parts),
            example=min((part.example for part in parts if part.example), default=None),
        )


class HistoryReader(NamedTuple):
    """It lives on the driver. Tasks get only its `request`."""

    engine: Engine
    settings: Settings
    progress: Progress
    model: StoredModel
    request: Request

    def recommend(self, inputs: Inputs, source: str) -> Recommendations:
        """`source` names the input in messages."""
        if self.settings.input.is_event_log:
            return self._recommend_for_log(inputs)
        return self._recommend_for_rows(inputs, source)

    def _recommend_for_rows(self, inputs: Inputs, source: str) -> Recommendations:
        shared_model = self.request.model
        settings = self.settings

        def measure(batches: Iterator[pa.RecordBatch]) -> Iterator[Coverage]:
            model = shared_model()
            for batch in batches:
                items = recommendations_stage.split_histories(batch["history"], model, source, settings)
                yield Coverage.of(model, items.words, items.codes)

        table, column = read_whole_table(self.engine, inputs, self.settings, self.progress)
        frame = recommendations_stage.for_rows(table, column, source, settings, self.request)
        histories = table.select(frames.column_of(table, column).alias("history"))
        self._check_coverage(self.engine.read(histories, measure).total(Coverage.total))
        return Recommendations(frame)

    def _recommend_for_log(self, inputs: Inputs) -> Recommendations:
        shared_model = self.request.model

        def measure(task_logs: Iterator[Log]) -> Iterator[Coverage]:
            model = shared_model()
            return (Coverage.of(model, log.events.words, log.events.codes) for log in task_logs)

        corpus = open_corpus(self.engine, inputs, self.settings)
        parsed = logs_of(self.engine, corpus, self.settings, with_groups=True).keep()
        tally = parsed.map(_tally_of).total(add_tallies)
        check_tally(tally, self.settings, self.progress)
        coverage = parsed.pipe(measure).total(Coverage.total)
        self._check_coverage(coverage)

        shards, placeholder_count = events_stage.histories_of(parsed, self.settings)
        tally.update(untimed_rows=placeholder_count, tokens=-placeholder_count)
        frame = recommendations_stage.for_groups(shards, self.settings.input, self.request)
        return Recommendations(
            frame, {**tally, "items": len(self.model), "unknown_items": coverage.unknown_count}
        )

    def _check_coverage(self, coverage: Coverage) -> None:
        """A history of unknown ids gets the best-sellers, so with mismatched ids everyone silently would."""
        if coverage.example is None:
            return
        finding = (
            f"The model lacks {coverage.unknown_count:,} of the {coverage.item_count:,} items "
            f"in the histories, such as {coverage.example[:40]!r}"
        )
        if coverage.unknown_count > _MOST_UNKNOWN_SHARE * coverage.item_count:
            raise InputError(
                f"{finding}; its own ids are like {self.model.words[0][:40]!r}. "
                "Check --column and how the ids are spelled, or train on this log."
            )
        self.progress.warn(f"{finding}. Those were skipped.")


def _tally_of(log: Log) -> Counter[str]:
    return log.tally_chunk.tally + Counter(tokens=log.event_count)
