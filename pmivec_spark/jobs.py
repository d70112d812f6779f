"""Whole jobs: check what can be checked at once, get Spark, run the stages, and sum up."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from . import config, pipeline
from .config import Settings
from .engine import session
from .engine.preflight import check_executors
from .errors import InputError, require
from .inputs import files
from .inputs.dictionary import tokenizer_of
from .kernels.sweeps import sweep_for
from .model.loading import open_model
from .model.queries import Model
from .pipeline import Run
from .progress import Progress
from .stages.corpus import Corpus, open_corpus
from .storage import folders
from .storage.locations import S3_SCHEMES, Location, check_path, locate, scheme_of
from .storage.records import CountsRecord

Path = str | os.PathLike[str]
Data = DataFrame | Path | Sequence[Path]


@dataclass
class Job:
    """`chosen` holds only the settings that the user gave. With `load`, jobs return their model."""

    chosen: dict[str, Any]
    progress: Progress = field(default_factory=Progress)
    conf: Mapping[str, str] = field(default_factory=dict)
    verbose: bool = False
    spark: SparkSession | None = None
    load: bool = False

    @contextmanager
    def running(
        self, settings: Settings, data: Data | None, *places: Path, delta: bool = False
    ) -> Iterator[Run]:
        """`places` are the other paths that the job reads or writes."""
        paths = paths_of(data)
        if settings.kernel:
            sweep_for(settings.kernel)
        if settings.tokenizer == "chinese" and data is not None:
            require("rjieba", "chinese")
            tokenizer_of(settings)
        if paths and self.is_plain(*paths):
            delta |= "delta" in files.find(paths, settings, locate).by_format
        s3 = any(scheme_of(os.fspath(path)) in S3_SCHEMES for path in (*paths, *places))
        launch = session.Launch(
            settings.master, self.conf, self.verbose, delta or settings.input_format == "delta", s3
        )
        with ExitStack() as stack:
            with self.progress.stage("start"):
                spark = data.sparkSession if isinstance(data, DataFrame) else self.spark
                engine = stack.enter_context(session.running(launch, spark))
                check_executors(engine, settings)
            self.progress.task_counts = engine.task_counts
            yield Run(engine, settings, self.progress)

    def is_plain(self, *paths: Path) -> bool:
        """Whether the paths are certain to be local, so that a mistake need not wait for Spark to start."""
        remote_default = "PYSPARK_GATEWAY_PORT" in os.environ or any(
            "fs.default" in name for name in self.conf
        )
        remote_default |= any(name in os.environ for name in ("HADOOP_CONF_DIR", "YARN_CONF_DIR"))
        local = all(scheme_of(os.fspath(path)) in ("", "file") for path in paths)
        for path in paths:
            check_path(os.fspath(path))
        return local and not remote_default and not self.spark and not session.active()

    def train(self, data: Data, out: Path, then_fit: bool = True) -> Model | None:
        settings = config.resolve(self.chosen)
        with self._writing(settings, data, out) as (run, folder):
            counted = pipeline.count(run, corpus_of(run, data, folder.home), folder, then_fit)
            figures = (
                pipeline.fit(run, counted, counted.tables(folder.home), folder).figures if then_fit else {}
            )
            result = self._result(folder) if then_fit else None
        self.progress.summarize(
            f"The {'model is' if then_fit else 'counts are'} in {out}.", counted.figures | figures
        )
        return result

    def fit(self, counts: Path, out: Path) -> Model | None:
        settings = config.resolve(self.chosen)
        if settings.pairs:
            return self.train(counts, out)
        if self.is_plain(counts):
            self._counts_in(locate(counts))
        with self._writing(settings, None, out, counts) as (run, folder):
            home = locate(counts, run.engine.spark)
            counted = self._counts_in(home)
            figures = pipeline.fit(run, counted, counted.tables(home, run.engine.spark), folder).figures
            result = self._result(folder)
        self.progress.summarize(f"The model is in {out}.", counted.figures | figures)
        return result

    def _counts_in(self, home: Location) -> CountsRecord:
        manifest = folders.read_manifest(home)
        counted = manifest and (manifest.counts or (manifest.model and manifest.model.counts))
        if not counted:
            raise InputError(
                f"{home} holds no counts. Make them with `pmivec count`, or add --pairs for a table of pairs."
            )
        check_same(
            self.chosen, counted.settings, f"The counts in {home} were made", "Count again, or leave it out."
        )
        return counted

    def fold_in(self, model: Path, data: Data, out: Path) -> Model | None:
        if self.is_plain(model):
            open_model(locate(model))
        with self._writing(config.resolve(self.chosen), data, out, model) as (run, folder):
            source = open_model(locate(model, run.engine.spark))
            fixed = {
                name: source.settings[name]
                for name in config.names_of("counts", "fit")
                if name != "user_dictionary"
            }
            check_same(self.chosen, fixed, f"The model {model} was trained", "Leave it out.")
            run.settings = config.resolve(self.chosen | fixed)
            figures = pipeline.fold_in(run, source, corpus_of(run, data, folder.home), folder)
            result = self._result(folder)
        self.progress.summarize(f"The model, with {figures['new_words']:,} new words, is in {out}.", figures)
        return result

    def _result(self, folder: folders.ModelFolder) -> Model | None:
        """Opened while Spark still runs, since only Spark may be able to reach the folder."""
        return open_model(folder.home) if self.load else None

    @contextmanager
    def _writing(
        self, settings: Settings, data: Data | None, out: Path, *places: Path
    ) -> Iterator[tuple[Run, folders.ModelFolder]]:
        if self.is_plain(out):
            folders.check_writable(locate(out))
        with (
            self.running(settings, data, out, *places) as run,
            folders.claimed(locate(out, run.engine.spark)) as folder,
        ):
            yield run, folder


def paths_of(data: Data | None) -> list[str]:
    if data is None or isinstance(data, DataFrame):
        return []
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if (
        not isinstance(paths, list | tuple)
        or not paths
        or not all(isinstance(p, str | os.PathLike) for p in paths)
    ):
        raise InputError("The input must be a Spark DataFrame, a path or a list of paths.")
    return list(map(os.fspath, paths))


def corpus_of(run: Run, data: Data, out: Location | None) -> Corpus:
    if isinstance(data, DataFrame):
        return Corpus(frames={"the DataFrame": data})
    found = files.find(paths_of(data), run.settings, lambda path: locate(path, run.engine.spark), out)
    return open_corpus(run.engine, found, run.settings)


def check_same(chosen: Mapping[str, Any], stored: Mapping[str, Any], whose: str, cure: str) -> None:
    for name, value in chosen.items():
        if name in stored and value != stored[name]:
            raise InputError(f"{whose} with {config.flag(name)} {stored[name]}, not {value}. {cure}")
