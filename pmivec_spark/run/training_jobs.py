"""The jobs that write a model's folder. With `job.load`, each returns its model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pmivec_spark import config, pipeline
from pmivec_spark.config import Settings
from pmivec_spark.counting.pmi_stage import tables_sound
from pmivec_spark.errors import InputError
from pmivec_spark.job import Data, Job, corpus_of
from pmivec_spark.loading import open_model
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.model.texts import text_tokenizer
from pmivec_spark.pipeline import Run, Source
from pmivec_spark.read.user_lists import tokenizer_of
from pmivec_spark.run.as_trained import reading_as_trained
from pmivec_spark.storage import folders
from pmivec_spark.storage.locations import Location, PathLike, locate
from pmivec_spark.storage.records import CountsRecord


def train(job: Job, data: Data, out: PathLike) -> StoredModel | None:
    with _writing(job, config.resolve(job.chosen), data, out) as (run, folder):
        trained = pipeline.train(run, _source(run, data, folder.home), folder)
        model = trained.open() if job.load else None  # now, since only Spark may reach the folder
    job.progress.summarize(f"The model is in {out}.", trained.record.counts.figures | trained.record.figures)
    return model


def train_in_memory(job: Job, data: Data) -> StoredModel:
    with job.running(config.resolve(job.chosen), data) as run:
        return pipeline.train(run, _source(run, data, None), None).open()


def count(job: Job, data: Data, out: PathLike) -> None:
    with _writing(job, config.resolve(job.chosen), data, out) as (run, folder):
        counted = pipeline.count(run, _source(run, data, folder.home), folder)
    job.progress.summarize(f"The counts are in {out}.", counted.record.figures)


def fit(job: Job, counts: PathLike, out: PathLike) -> StoredModel | None:
    settings = config.resolve(job.chosen)
    if settings.kind.is_ready_pairs:
        return train(job, counts, out)
    if job.all_local(counts):
        _counts_in(job, locate(counts))
    with _writing(job, settings, None, out, counts) as (run, folder):
        home = run.engine.locate(counts)
        record, run.settings = _counts_in(job, home)
        if not tables_sound(run.engine, tables := record.tables(home, run.engine.locate), record):
            raise InputError(f"The tables in {tables} are missing or damaged. Count the corpus again.")
        trained = pipeline.fit(run, pipeline.Counted(record, tables), folder)
        model = trained.open() if job.load else None
    job.progress.summarize(f"The model is in {out}.", record.figures | trained.record.figures)
    return model


def fold_in(job: Job, model: PathLike, data: Data, out: PathLike) -> StoredModel | None:
    if job.all_local(model):
        open_model(locate(model))
    # Whether rows are baskets, which an event log's settings depend on, is for the model to say.
    with _writing(
        job, config.resolve({"baskets": bool(job.chosen.get("group_by"))} | job.chosen), data, out, model
    ) as (run, folder):
        old = open_model(run.engine.locate(model))
        names = [name for name in config.names_of("counts", "fit") if name not in config.FILES]
        fixed = config.Fixed(names, f"The model {model} was trained", "Leave it out.")
        run.settings = config.resolve(config.inherit(job.chosen, old.settings, fixed=fixed))
        run.settings = run.settings.changed(phrases=False, phrase_list=None)  # the model's own are used
        source = Source.of(run, corpus_of(run, data, folder.home), text_tokenizer(old.tokenizer), old.phrases)
        figures = pipeline.fold_in(run, old, source, folder)
        new = open_model(folder.home) if job.load else None
    job.progress.summarize(f"The model, with {figures['new_words']:,} new words, is in {out}.", figures)
    return new


def _source(run: Run, data: Data, out: Location | None) -> Source:
    return Source.of(run, corpus_of(run, data, out), tokenizer_of(run.settings))


def _counts_in(job: Job, home: Location) -> tuple[CountsRecord, Settings]:
    """The counts in a folder, and the settings with which to fit them."""
    manifest = folders.read_manifest(home)
    counted = manifest and (manifest.counts or (manifest.model and manifest.model.counts))
    if not counted:
        raise InputError(
            f"{home} holds no counts. Make them with `pmivec count`, or add --pairs for a table of pairs."
        )
    names = config.names_of("input", "counts", "split", "vocabulary")
    fixed = config.Fixed(names, f"The counts in {home} were made", "Count again, or leave it out.")
    values = config.inherit(job.chosen, counted.settings, fixed=fixed)
    # A fit reads no input. Of how the counts were made, it needs only whether they are of items.
    return counted, config.resolve(job.chosen | {"items": values["items"]})


@contextmanager
def _writing(
    job: Job, settings: Settings, data: Data | None, out: PathLike, *places: PathLike
) -> Iterator[tuple[Run, folders.ModelFolder]]:
    if job.all_local(out):
        folders.check_writable(locate(out))
    with job.running(settings, data, out, *places) as run, folders.claimed(run.engine.locate(out)) as folder:
        yield run, folder


def retrained(job: Job, model: StoredModel, log: Data, out: PathLike) -> StoredModel:
    """A model like this one, of the log less each group's last step, or less what came after a date."""
    not_inherited = {"source_version", *config.FILES, *config.names_of("split")}
    chosen = {"hold_out_last": "hold_out_after" not in job.chosen} | job.chosen
    chosen = reading_as_trained(model, model.settings.keys() - not_inherited, chosen, job.progress)
    trained = train(replace(job, chosen=chosen, load=True), log, out)
    assert trained is not None
    return trained
