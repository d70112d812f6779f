"""Jobs that write a table from a model: its vectors, neighbours, texts' vectors, or recommendations."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as sql

from pmivec_spark import config
from pmivec_spark.counting.chunks import added_tallies
from pmivec_spark.errors import InputError
from pmivec_spark.job import Job
from pmivec_spark.loading import open_model
from pmivec_spark.model import vectors_stage
from pmivec_spark.model.search import checked_top
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.pipeline import Run
from pmivec_spark.progress import Progress
from pmivec_spark.read import columns, files
from pmivec_spark.read.corpus_stage import logs_of, open_corpus
from pmivec_spark.read.events import events_stage
from pmivec_spark.read.sql import frames
from pmivec_spark.read.tallies import check_tally
from pmivec_spark.recommend import explanations, recommendations_stage
from pmivec_spark.run.as_trained import reading_as_trained
from pmivec_spark.spark.catalog import Table
from pmivec_spark.spark.writing import write_parquet
from pmivec_spark.storage import table_folders
from pmivec_spark.storage.locations import TABLE, Location, is_table, locate

_FOUND = "_pmivec_found"
_MOST_UNKNOWN = 0.9  # the share of the histories' items that the model may lack
Target = Location | Table


def embed_table(
    job: Job,
    model: str,
    version: int | str | None,
    inputs: list[str],
    out: str,
    output_column: str,
    guess: bool,
) -> None:
    with _applying(job, model, version, inputs, out, guess) as (run, source, shared, target):
        found = _inputs(run, inputs, target)
        frame, column = _table(run, found)
        if output_column.lower() in map(str.lower, frame.columns):
            raise InputError(
                f"The input already has a column {output_column!r}. Choose another with --output-column."
            )
        vectors = vectors_stage.text_vectors(
            frame, column, inputs[0], shared, mean=False, lines="text" in found.by_format
        )
        found_in, seen = sql.col(_FOUND), Observation()
        zeros = ~sql.exists(found_in["vector"], lambda x: x != 0)
        figures = {"rows": sql.lit(1), "zeros": zeros.cast("int"), "unknown": found_in["unknown"]}
        frame = frame.withColumn(_FOUND, vectors)
        sums = [sql.sum(x).alias(name) for name, x in figures.items()]
        if isinstance(target, Location):
            frame = frame.observe(seen, *sums)
        else:  # some catalogs' writers never report what was observed
            frame = frame.persist()
            run.engine.callback(frame.unpersist)
        _write(run, frame.withColumn(output_column, found_in["vector"]).drop(_FOUND), target)
        totals = seen.get if isinstance(target, Location) else frame.agg(*sums).collect()[0].asDict()
        rows, empty, unknown = (totals[name] or 0 for name in figures)
        job.progress.say(f"{rows:,} rows are in {out}; {empty:,} have no known word, and zeros.")
        if unknown:
            suggests_guess = source.could_guess and not guess
            cure = " --guess gives them vectors from their spelling." if suggests_guess else ""
            job.progress.say(f"{unknown:,} tokens were left out as unknown.{cure}")


def neighbors_table(job: Job, model: str, version: int | str | None, out: str, top: int) -> None:
    checked_top(top)
    with _applying(job, model, version, None, out) as (run, source, shared, target):
        tasks = run.settings.run.partitions or run.engine.slots()
        _write(run, vectors_stage.neighbor_table(run.engine.spark, shared, len(source), top, tasks), target)
        job.progress.say(
            f"The neighbours of {int(source.inverse_lengths.astype(bool).sum()):,} words are in {out}."
        )


def recommend_table(
    job: Job, model: str, version: int | str | None, inputs: list[str], out: str, top: int, keep_seen: bool,
    filters: tuple[list[str] | None, list[str], int],
) -> None:  # fmt: skip
    """`filters` are the items to allow, those to deny, and the least count."""
    checked_top(top)
    reading = {name: job.chosen.pop(name) for name in config.LOG_READING if name in job.chosen}
    if reading and not inputs:
        raise InputError(f"{config.flag(next(iter(reading)))} is for the users' histories. Name an input.")
    with _applying(job, model, version, inputs or None, out) as (run, source, shared, target):
        for note in explanations.notes(source, allow=filters[0] or [], deny=filters[1]):
            job.progress.warn(note)
        mask = run.engine.share(explanations.allowed(source, *filters), run.engine)
        asking, tasks = (
            recommendations_stage.Asking(shared, mask, top, keep_seen),
            run.settings.run.partitions,
        )
        if not inputs:
            frame = recommendations_stage.for_items(
                run.engine.spark, asking, len(source), tasks or run.engine.slots()
            )
            _write(run, frame, target)
            return job.progress.say(f"The next items for {len(source):,} items are in {out}.")
        run.settings = settings = config.resolve(_reading_histories(job, source, reading))
        found = _inputs(run, inputs, target)
        if not settings.input.is_event_log:
            table, column = _table(run, found)
            frame = recommendations_stage.for_rows(table, column, inputs[0], asking)
            coverage = recommendations_stage.coverage_of_rows(run.engine, table, column, inputs[0], shared)
            _check_coverage(coverage, source, job.progress)
            _write(run, frame, target)
            return job.progress.say(f"The recommendations are in {out}.")

        corpus = open_corpus(run.engine, found, settings)
        parsed = logs_of(run.engine, corpus, settings, with_groups=True).keep()
        tally = parsed.map(lambda log: log.read.tally + Counter(tokens=len(log.spelled))).total(added_tallies)
        check_tally(tally, settings, run.progress)
        coverage = recommendations_stage.coverage_of_log(parsed, shared)
        _check_coverage(coverage, source, job.progress)

        shards = events_stage.shards_of(parsed, settings, keep_every_item=True)
        _write(run, recommendations_stage.for_groups(shards, settings, asking), target)
        figures = {**tally, "items": len(source), "unknown_items": coverage.unknown}
        job.progress.summarize(f"The recommendations are in {out}.", figures)


def _reading_histories(job: Job, model: StoredModel, named: dict[str, Any]) -> dict[str, Any]:
    """The columns that the user named, and for the rest the model's own. A --column alone names histories."""
    chosen = job.chosen | named
    if "column" in named and "group_by" not in named and named["column"] != model.settings["column"]:
        return reading_as_trained(model, (), chosen, job.progress)
    inherited = (name for name in (*config.LOG_READING, "input_format") if name != "gap")
    settings = reading_as_trained(model, inherited, chosen, job.progress)
    return settings | {"baskets": model.kind.is_unordered and not settings.get("order_by"), "items": True}


def _check_coverage(coverage: recommendations_stage.Coverage, model: StoredModel, progress: Progress) -> None:
    """A history of unknown ids gets best-sellers, so with mismatched ids everyone would."""
    if coverage.example is None:
        return
    found = (
        f"The model lacks {coverage.unknown:,} of the {coverage.items:,} items in the histories, "
        f"such as {coverage.example[:40]!r}"
    )
    if coverage.unknown > _MOST_UNKNOWN * coverage.items:
        raise InputError(
            f"{found}; its own ids are like {model.words[0][:40]!r}. "
            "Check --column and how the ids are spelled, or train on this log."
        )
    progress.warn(f"{found}. Those were skipped.")


def export_table(job: Job, model: StoredModel | str, version: int | str | None, out: str) -> None:
    with _applying(job, model, version, None, os.fspath(out)) as (run, source, shared, target):
        _write(run, vectors_stage.vector_table(run.engine.spark, shared, len(source)), target)
        job.progress.say(f"The vectors of {len(source):,} words are in {out}.")
        if negative := int((source.signs < 0).sum()):
            job.progress.warn(
                f"A table has no place for signs. For PMI, subtract the last {negative} dimensions."
            )


def export_loaded_model(model: StoredModel, out: str) -> None:
    """Write a model that is already open to a catalog table, with Spark's default settings."""
    export_table(Job({}, Progress(quiet=True)), model, None, out)


@contextmanager
def _applying(
    job: Job,
    model: StoredModel | str,
    version: int | str | None,
    inputs: list[str] | None,
    out: str,
    guess: bool = False,
) -> Iterator[tuple[Run, StoredModel, Callable[[], StoredModel], Target]]:
    places = [model] if isinstance(model, str) else []
    if places and job.all_local(*places):
        # A damaged model, or --guess with a model of items, is refused here before Spark starts.
        replace(open_model(locate(places[0]), version), guess=guess)
    if not is_table(out) and job.all_local(out):
        table_folders.check_replaceable(locate(out))
    with job.running(config.resolve(job.chosen), inputs, *places, out) as run:
        source = open_model(run.engine.locate(model), version) if isinstance(model, str) else model
        target: Target = (
            Table(run.engine.spark, out.removeprefix(TABLE)) if is_table(out) else run.engine.locate(out)
        )
        if isinstance(target, Table):
            target.check_writable()
        else:
            table_folders.check_replaceable(target)
        yield run, source, run.engine.share(source.portable(guess), run.engine), target


def _inputs(run: Run, inputs: list[str], target: Target) -> files.Inputs:
    if isinstance(target, Location):
        named = (run.engine.locate(path) for path in inputs if not is_table(path))
        holds = any(f"{each.identity}/".startswith(f"{target.identity}/") for each in named)
    else:
        tables = (Table(target.spark, path.removeprefix(TABLE)) for path in inputs if is_table(path))
        place = (target.details() or {}).get("Location")
        holds = bool(place) and any(table.existing().get("Location") == place for table in tables)
    if holds:
        raise InputError(f"--out {target} holds the input. Name another place.")
    found = files.find(
        inputs, run.settings, run.engine.locate, target if isinstance(target, Location) else None
    )
    for warning in found.warnings():
        run.progress.warn(warning)
    return found


def _table(run: Run, found: files.Inputs) -> tuple[DataFrame, str]:
    """Every column is kept, so Spark's own readers do the parsing. Also gives the column of text."""
    tables = len(found.tables) + len(found.by_format.get("delta", []))
    if tables + len(found.by_format.keys() - {"delta"}) > 1:
        raise InputError(
            "The input must be one table, or files all of Parquet, JSON Lines or text. Convert it."
        )
    if tables:
        [(name, frame)] = open_corpus(run.engine, found, run.settings).frames.items()
        chosen = columns.choose(frames.names_in(frame), run.settings, name)
        return frames.filtered(frame, run.settings.input.where, name), chosen["value"]
    [(kind, entries)] = found.by_format.items()
    frame, chosen = frames.whole_table(run.engine, kind, entries, run.settings)
    return frame.drop(frames.SOURCE), chosen["value"]


def _write(run: Run, frame: DataFrame, target: Target) -> None:
    """The earlier table goes only after the new one is complete."""
    with run.progress.stage("table"):
        if isinstance(target, Table):
            return target.replace(frame)
        with table_folders.replacing(target) as draft:
            write_parquet(frame, draft)
