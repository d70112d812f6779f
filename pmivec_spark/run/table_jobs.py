"""Jobs that write a table from a model: texts' vectors, neighbours, recommendations, or its own vectors."""

import os
from typing import NamedTuple

import numpy as np
from pyspark.sql import Column, DataFrame, Observation
from pyspark.sql import functions as sql

from pmivec_spark import config
from pmivec_spark.errors import InputError
from pmivec_spark.job import Job
from pmivec_spark.model import vectors_stage, word_forms
from pmivec_spark.model.export import export_schema
from pmivec_spark.model.neighbors import neighbors_stage
from pmivec_spark.model.neighbors.candidates import Candidates, TableRequest
from pmivec_spark.model.neighbors.effort import estimate_recall
from pmivec_spark.model.search import checked_top
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.model.text_queries import choose_weighting
from pmivec_spark.progress import Progress
from pmivec_spark.read.sql.whole_tables import read_whole_table
from pmivec_spark.recommend import explanations, history_settings, recommendations_stage
from pmivec_spark.recommend.histories_stage import HistoryReader
from pmivec_spark.recommend.item_filter import ItemFilter
from pmivec_spark.recommend.recommendations_stage import Request
from pmivec_spark.run.as_trained import reading_as_trained
from pmivec_spark.run.table_runs import TableRun, start_table_run
from pmivec_spark.spark.restrictions import cache_if_allowed
from pmivec_spark.storage.locations import Location

_EMBEDDED = "_pmivec_embedded"


class _EmbeddingTotals(NamedTuple):
    rows: int
    zero_rows: int
    unknown_tokens: int


def embed_table(
    job: Job,
    model: str,
    version: int | str | None,
    inputs: list[str],
    out: str,
    output_column: str,
    guess: bool,
    weighting: str | None = None,
) -> None:
    """Write every column of the input, and each row's vector."""
    settings = config.resolve(job.chosen)
    with start_table_run(job, settings, model, version, out, inputs=inputs, guess=guess) as run:
        weighting = choose_weighting(run.model, weighting)
        frame, column = read_whole_table(
            run.engine, run.find_inputs(inputs, settings), settings, job.progress
        )
        if output_column.lower() in map(str.lower, frame.columns):
            raise InputError(
                f"The input already has a column {output_column!r}. Choose another with --output-column."
            )
        embedded = vectors_stage.text_vectors(frame, column, inputs[0], run.shared_model, weighting)
        totals = _write_embedded(run, frame, embedded, output_column)

        job.progress.say(
            f"{totals.rows:,} rows are in {out}; {totals.zero_rows:,} have no known word, and zeros."
        )
        if totals.unknown_tokens:
            suggests_guess = run.model.could_guess and not guess
            cure = " --guess gives them vectors from their spelling." if suggests_guess else ""
            job.progress.say(f"{totals.unknown_tokens:,} tokens were left out as unknown.{cure}")


def _write_embedded(
    run: TableRun, frame: DataFrame, embedded: Column, output_column: str
) -> _EmbeddingTotals:
    """Write the table and add up its figures, computing the vectors only once."""
    frame = frame.withColumn(_EMBEDDED, embedded)
    vector = sql.col(_EMBEDDED)["vector"]
    is_zero = ~sql.exists(vector, lambda number: number != 0)
    sums = [
        sql.sum(sql.lit(1)).alias("rows"),
        sql.sum(is_zero.cast("int")).alias("zero_rows"),
        sql.sum(sql.col(_EMBEDDED)["unknown"]).alias("unknown_tokens"),
    ]

    def write(rows: DataFrame) -> None:
        run.write(rows.withColumn(output_column, vector).drop(_EMBEDDED))

    if isinstance(run.target, Location):
        observation = Observation()
        write(frame.observe(observation, *sums))
        totals = observation.get
    else:  # Some catalogs' writers never report what was observed.
        cache_if_allowed(frame, run.engine)
        write(frame)
        totals = frame.agg(*sums).collect()[0].asDict()
    return _EmbeddingTotals(**{name: total or 0 for name, total in totals.items()})


def neighbors_table(
    job: Job, model: str, version: int | str | None, out: str, request: TableRequest, exact: bool = False
) -> None:
    """Write each word's nearest words. A large model's come from an index, unless `exact` is set."""
    checked_top(request.top)
    with start_table_run(job, config.resolve(job.chosen), model, version, out) as run:
        if request.skip_forms:
            word_forms.check_has_forms(run.model)
        word_count = int(np.count_nonzero(run.model.inverse_lengths))
        candidate_count = len(Candidates.of(run.model, request).rows)
        if word_count and not candidate_count:
            raise InputError(f"No word was seen {request.min_count:,} times. Lower --min-count.")
        index = None if exact else _index_for_neighbors(run, candidate_count, request)
        run.write(
            neighbors_stage.neighbor_table(
                run.engine.spark, run.shared_model, index, word_count, request, run.least_tasks()
            )
        )
        job.progress.say(f"The neighbours of {word_count:,} words are in {out}.")
        if index:
            job.progress.say(
                f"They come from an index, with a recall of {estimate_recall(index.bands):.1%} on a sample. "
                "--exact finds them all, and takes longer."
            )


def _index_for_neighbors(
    run: TableRun, word_count: int, request: TableRequest
) -> neighbors_stage.SharedIndex | None:
    if not neighbors_stage.is_worth_an_index(word_count, request.top):
        return None
    if not neighbors_stage.executors_have_faiss(run.engine):
        run.progress.warn(
            f"An executor cannot import faiss, so every pair of {word_count:,} words is scored, slowly. "
            "Install the extra `neighbors` or faiss-cpu there, or give --exact."
        )
        return None
    with run.progress.stage("index"):
        return neighbors_stage.build_index(run.engine, run.shared_model, word_count, request)


def recommend_table(
    job: Job,
    model: str,
    version: int | str | None,
    inputs: list[str],
    out: str,
    top: int,
    keep_seen: bool,
    filters: ItemFilter,
) -> None:
    """Write recommendations for the histories in the input or, without input, for every item."""
    checked_top(top)
    reading_flags = [name for name in config.LOG_READING if name in job.chosen]
    if reading_flags and not inputs:
        raise InputError(f"{config.flag(reading_flags[0])} is for the users' histories. Name an input.")
    # The reading flags may be incomplete until the model has added its own, so Spark starts without them.
    settings = config.resolve(
        {name: value for name, value in job.chosen.items() if name not in reading_flags}
    )

    with start_table_run(job, settings, model, version, out, inputs=inputs or None) as run:
        for note in explanations.notes(run.model, allow=filters.allow or [], deny=filters.deny):
            job.progress.warn(note)
        allowed = run.engine.share(filters.mask(run.model), run.engine)
        request = Request(run.shared_model, allowed, top, keep_seen)
        if inputs:
            _recommend_for_histories(job, run, request, inputs, out)
        else:
            item_count = len(run.model)
            run.write(
                recommendations_stage.for_items(run.engine.spark, request, item_count, run.least_tasks())
            )
            job.progress.say(f"The next items for {item_count:,} items are in {out}.")


def _recommend_for_histories(job: Job, run: TableRun, request: Request, inputs: list[str], out: str) -> None:
    inherited_names = history_settings.inherited_names(run.model, job.chosen)
    values = reading_as_trained(run.model, inherited_names, job.chosen, job.progress)
    settings = history_settings.resolve_for_histories(run.model, job.chosen, values)

    reader = HistoryReader(run.engine, settings, job.progress, run.model, request)
    recommendations = reader.recommend(run.find_inputs(inputs, settings), inputs[0])
    run.write(recommendations.frame)
    headline = f"The recommendations are in {out}."
    if recommendations.figures is None:
        job.progress.say(headline)
    else:
        job.progress.summarize(headline, recommendations.figures)


def export_table(job: Job, model: StoredModel | str, version: int | str | None, out: str) -> None:
    with start_table_run(job, config.resolve(job.chosen), model, version, os.fspath(out)) as run:
        schema = export_schema(run.model)
        run.write(vectors_stage.vector_table(run.engine.spark, run.shared_model, len(run.model), schema))
        job.progress.say(f"The vectors of {len(run.model):,} words are in {out}.")
        if negative_count := np.count_nonzero(run.model.signs < 0):
            job.progress.warn(
                f"A table has no place for signs. For PMI, subtract the last {negative_count} dimensions."
            )


def export_loaded_model(model: StoredModel, out: str) -> None:
    """Write a model that is already open to a catalog table, with Spark's default settings."""
    export_table(Job({}, Progress(quiet=True)), model, None, out)
