"""The jobs that write a model's folder: train, count, fit and fold-in.

Each claims the folder, runs the pipeline and prints a summary. With `job.load` it also returns its model,
which it opens while Spark is still running, since perhaps only Spark can reach the folder.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pmivec_spark import config, pipeline
from pmivec_spark.config import Settings
from pmivec_spark.counting.pmi_stage import tables_are_sound
from pmivec_spark.errors import InputError
from pmivec_spark.job import Data, Job, corpus_of
from pmivec_spark.loading import open_model
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.model.texts import text_tokenizer
from pmivec_spark.read import id_spellings
from pmivec_spark.read.user_lists import tokenizer_of
from pmivec_spark.recommend import history_settings
from pmivec_spark.run.as_trained import reading_as_trained
from pmivec_spark.storage import folders
from pmivec_spark.storage.locations import Location, PathLike, locate
from pmivec_spark.storage.records import CountsRecord
from pmivec_spark.training.context import Run
from pmivec_spark.training.count_records import CountResult
from pmivec_spark.training.held_out_tables import gather_cases
from pmivec_spark.training.sources import CorpusSource


def train(job: Job, data: Data, out: PathLike) -> StoredModel | None:
    settings = config.resolve(job.chosen)
    with _writing(job, settings, data, out) as (run, folder):
        source = _source_of(run, data, folder.home)
        trained = pipeline.train(run, source, folder)
        model = trained.open() if job.load else None
    job.progress.summarize(f"The model is in {out}.", trained.record.counts.figures | trained.record.figures)
    return model


def train_in_memory(job: Job, data: Data) -> StoredModel:
    """Train and store nothing, as a Spark ML estimator does."""
    settings = config.resolve(job.chosen)
    with job.running(settings, data) as run:
        source = _source_of(run, data, None)
        return pipeline.train(run, source, None).open()


def retrained(job: Job, model: StoredModel, log: Data, out: PathLike, customer: str | None) -> StoredModel:
    """Train a model like this one for `evaluate`, on the log less each last step or what follows a date."""
    not_inherited = {"source_version", *config.FILES, *config.names_of("split")}
    inherited = model.settings.keys() - not_inherited
    chosen = {"hold_out_last": "hold_out_after" not in job.chosen} | job.chosen
    chosen = reading_as_trained(model, inherited, chosen, job.progress)
    job = replace(job, chosen=chosen, load=True)
    if not customer:
        trained = train(job, log, out)
        assert trained is not None
        return trained

    by_customer = history_settings.by_customer(chosen, customer)
    # This holds one session open for both readings of the log.
    with job.running(config.resolve(chosen), log, out) as run:
        trained = train(job, log, out)
        assert trained is not None
        cases = gather_cases(_source_of(Run(run.engine, by_customer, job.progress), log, None).chunks())
    return replace(trained, cases=cases)


def count(job: Job, data: Data, out: PathLike) -> None:
    settings = config.resolve(job.chosen)
    with _writing(job, settings, data, out) as (run, folder):
        source = _source_of(run, data, folder.home)
        counted = pipeline.count(run, source, folder)
    job.progress.summarize(f"The counts are in {out}.", counted.record.figures)


def fit(job: Job, counts: PathLike, out: PathLike) -> StoredModel | None:
    """`counts` is a folder that `count` or `train` wrote or, with --pairs, a user's table of pairs."""
    settings = config.resolve(job.chosen)
    if settings.kind.is_ready_pairs:
        return train(job, counts, out)
    if job.all_local(counts):
        # A mistake is refused here, before Spark starts.
        _fit_settings(job, locate(counts))

    with _writing(job, settings, None, out, counts) as (run, folder):
        home = run.engine.locate(counts)
        run.settings = _fit_settings(job, home)
        record = _counts_in(home)
        tables = record.tables(home, run.engine.locate)
        if not tables_are_sound(run.engine, tables, record):
            raise InputError(f"The tables in {tables} are missing or damaged. Count the corpus again.")
        trained = pipeline.fit(run, CountResult(record, tables), folder)
        model = trained.open() if job.load else None
    job.progress.summarize(f"The model is in {out}.", record.figures | trained.record.figures)
    return model


def _counts_in(home: Location) -> CountsRecord:
    manifest = folders.read_manifest(home)
    if manifest and manifest.counts:
        return manifest.counts
    if manifest and manifest.model:
        return manifest.model.counts
    raise InputError(
        f"{home} holds no counts. Make them with `pmivec count`, or add --pairs for a table of pairs."
    )


def _fit_settings(job: Job, counts: Location) -> Settings:
    names = config.names_of("input", "counts", "split", "vocabulary")
    fixed = config.Fixed(names, f"The counts in {counts} were made", "Count again, or leave it out.")
    values = config.inherit(job.chosen, _counts_in(counts).settings, fixed=fixed)
    # A fit reads no input. Of how the counts were made, it needs only whether they are of items.
    return config.resolve(job.chosen | {"items": values["items"]})


def fold_in(job: Job, model: PathLike, data: Data, out: PathLike) -> StoredModel | None:
    """Store in `out` the model with vectors for the new words of `data`."""
    # Until the model is open, only the user's own settings are known. They are enough to start Spark.
    settings = Settings.of(**job.chosen)
    if job.all_local(model):
        settings = _fold_in_settings(job, open_model(locate(model)), model)

    with _writing(job, settings, data, out, model) as (run, folder):
        old_model = open_model(run.engine.locate(model))
        run.settings = _fold_in_settings(job, old_model, model)
        corpus = corpus_of(run, data, folder.home)
        source = CorpusSource(run, corpus, text_tokenizer(old_model.tokenizer), old_model.phrases)
        figures = pipeline.fold_in(run, old_model, source, folder)
        new_model = open_model(folder.home) if job.load else None
    job.progress.summarize(f"The model, with {figures['new_words']:,} new words, is in {out}.", figures)
    return new_model


def _fold_in_settings(job: Job, model: StoredModel, path: PathLike) -> Settings:
    names = [name for name in config.names_of("counts", "fit") if name not in config.FILES]
    fixed = config.Fixed(names, f"The model {path} was trained", "Leave it out.")
    settings = config.resolve(config.inherit(job.chosen, model.settings, fixed=fixed))
    settings = id_spellings.spelled_like(settings, model.vocabulary["word"])
    # The model's own phrases are applied, and no new ones are looked for.
    return settings.changed(phrases=False, phrase_list=None)


def _source_of(run: Run, data: Data, out: Location | None) -> CorpusSource:
    return CorpusSource(run, corpus_of(run, data, out), tokenizer_of(run.settings))


@contextmanager
def _writing(
    job: Job, settings: Settings, data: Data | None, out: PathLike, *places: PathLike
) -> Iterator[tuple[Run, folders.ModelFolder]]:
    """Start Spark, and claim the folder `out` so that no other run writes to it."""
    if job.all_local(out):
        folders.check_writable(locate(out))
    with job.running(settings, data, out, *places) as run, folders.claimed(run.engine.locate(out)) as folder:
        yield run, folder
