"""Jobs that write a table from a model: a vector for each row of text, and each word's neighbours."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as sql

from .. import config
from ..errors import InputError
from ..inputs import files
from ..model.loading import open_model
from ..model.queries import checked_top
from ..model.stored import StoredModel
from ..pipeline import Run
from ..stages import applying
from ..stages.corpus import open_corpus, spark_paths
from ..storage.locations import Location, locate
from .job import Job

MARKER = "_pmivec_table"  # tells a later run that it may replace the folder
_FOUND = "_pmivec_found"


def embed_table(
    job: Job, model: str, version: int | None, inputs: list[str], out: str, output_column: str, guess: bool
) -> None:
    with _applying(job, model, version, inputs, out, guess) as (run, _, shared, target):
        found = files.find(inputs, run.settings, run.engine.locate)
        if any(f"{entry.location}/".startswith(f"{target}/") for entry in found.entries):
            raise InputError(f"--out {out} holds the input. Name another folder.")
        frame = _table(run, found)
        if output_column.lower() in map(str.lower, frame.columns):
            raise InputError(
                f"The input already has a column {output_column!r}. Choose another with --output-column."
            )
        vectors = applying.text_vectors(
            frame, run.settings.column, inputs[0], shared, mean=False, lines="text" in found.by_format
        )
        found_in, seen = sql.col(_FOUND), Observation()
        zeros = ~sql.exists(found_in["vector"], lambda x: x != 0)
        figures = {"rows": sql.lit(1), "zeros": zeros.cast("int"), "unknown": found_in["unknown"]}
        frame = frame.withColumn(_FOUND, vectors).observe(
            seen, *(sql.sum(x).alias(n) for n, x in figures.items())
        )
        _write(run, frame.withColumn(output_column, found_in["vector"]).drop(_FOUND), target)
        rows, empty, unknown = (seen.get[name] or 0 for name in figures)
        job.progress.say(f"{rows:,} rows are in {out}; {empty:,} have no known word, and zeros.")
        if unknown:
            cure = "" if guess else " --guess gives them vectors from their spelling."
            job.progress.say(f"{unknown:,} tokens were left out as unknown.{cure}")


def neighbors_table(job: Job, model: str, version: int | None, out: str, top: int) -> None:
    checked_top(top)
    with _applying(job, model, version, None, out) as (run, source, shared, target):
        tasks = run.settings.partitions or run.engine.slots()
        _write(run, applying.neighbor_table(run.engine.spark, shared, len(source), top, tasks), target)
        job.progress.say(
            f"The neighbours of {int(source.inverse_lengths.astype(bool).sum()):,} words are in {out}."
        )


@contextmanager
def _applying(
    job: Job, model: str, version: int | None, inputs: list[str] | None, out: str, guess: bool = False
) -> Iterator[tuple[Run, StoredModel, Callable[[], StoredModel], Location]]:
    if job.all_local(model, out):
        open_model(locate(model), version)
        _check_target(locate(out))
    with job.running(config.resolve(job.chosen), inputs, model, out) as run:
        source, target = open_model(run.engine.locate(model), version), run.engine.locate(out)
        _check_target(target)
        yield run, source, run.engine.share(source.portable(guess), run.engine), target


def _check_target(target: Location) -> None:
    entry = target.entry()
    if entry and (not entry.is_folder or (target.children() and not (target / MARKER).entry())):
        raise InputError(f"{target} exists and is not a table that pmivec wrote. Name a new or empty folder.")


def _table(run: Run, found: files.Inputs) -> DataFrame:
    """Every column is kept, so Spark's own readers do the parsing."""
    (kind, entries), *others = found.by_format.items()
    if others or kind == "csv" or (kind == "delta" and entries[1:]):
        raise InputError(
            "The input must be one Delta table, or files all of Parquet, JSON Lines or text. Convert it."
        )
    if kind == "delta":
        return next(iter(open_corpus(run.engine, found, run.settings).frames.values()))
    paths, reader = spark_paths(entries), run.engine.spark.read
    if kind == "text":
        return reader.text(paths).toDF("text")
    return reader.parquet(*paths) if kind == "parquet" else reader.json(paths, mode="FAILFAST")


def _write(run: Run, frame: DataFrame, target: Location) -> None:
    """The earlier table goes only after the new one is complete."""
    earlier = [
        child.location for child in target.children() if child.location.name.lstrip(".").startswith("part-")
    ]
    (target / MARKER).write_json({})
    (target / "_temporary").delete()  # of a killed run, whose tasks' files would be committed with ours
    with run.progress.stage("table"):
        frame.write.mode("append").parquet(target.hadoop_uri)
    for file in earlier:
        file.delete()
