"""What every job does first: check what can be checked at once, and then get Spark."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame

from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError, require
from pmivec_spark.fitting.sweeps import sweep_for
from pmivec_spark.pipeline import Run
from pmivec_spark.progress import Progress
from pmivec_spark.read import files
from pmivec_spark.read.corpus_stage import Corpus, open_corpus
from pmivec_spark.read.events import logs
from pmivec_spark.read.user_lists import listed_phrases, tokenizer_of
from pmivec_spark.spark import session
from pmivec_spark.spark.catalog import parts_of
from pmivec_spark.spark.preflight import check_executors
from pmivec_spark.storage.locations import (
    S3_SCHEMES,
    TABLE,
    Location,
    PathLike,
    check_path,
    is_table,
    locate,
    scheme_of,
)
from pmivec_spark.storage.site import default_file_system

Data = DataFrame | PathLike | Sequence[PathLike]


@dataclass
class Job:
    """`chosen` holds only the settings that the user gave. With `load`, jobs return their model."""

    chosen: dict[str, Any]
    progress: Progress = field(default_factory=Progress)
    conf: Mapping[str, str] = field(default_factory=dict)
    verbose: bool = False
    load: bool = False

    @contextmanager
    def running(
        self, settings: Settings, data: Data | None, *places: PathLike, delta: bool = False
    ) -> Iterator[Run]:
        """`places` are the other paths that the job reads or writes."""
        paths = paths_of(data)
        logs.until(settings)
        listed_phrases(settings)
        if settings.run.kernel:
            sweep_for(settings.run.kernel)
        if settings.counts.tokenizer == "chinese" and data is not None:
            require("rjieba", "chinese")
            tokenizer_of(settings)
        if paths and self.all_local(*(path for path in paths if not is_table(path))):
            delta |= "delta" in files.find(paths, settings, locate).by_format
        named = [*paths, *(os.fspath(place) for place in places), default_file_system()]
        catalog = [parts_of(name.removeprefix(TABLE)) for name in named if is_table(name)]
        s3 = any(scheme_of(path) in S3_SCHEMES for path in named)
        delta |= settings.input.input_format == "delta"
        launch = session.Launch(settings.run.master, self.conf, self.verbose, delta, s3, bool(catalog))
        with ExitStack() as stack:
            with self.progress.stage("start"):
                spark = data.sparkSession if isinstance(data, DataFrame) else None
                engine = stack.enter_context(session.running(launch, spark))
                check_executors(engine, settings)
            self.progress.task_counts = engine.transport.task_counts
            yield Run(engine, settings, self.progress)

    def all_local(self, *paths: PathLike) -> bool:
        """Whether the paths are certain to be local, so that a mistake need not wait for Spark to start."""
        remote_default = session.is_submitted() or any("fs.default" in name for name in self.conf)
        remote_default |= scheme_of(default_file_system()) != "file"
        local = all(scheme_of(os.fspath(path)) in ("", "file") for path in paths)
        for path in paths:
            check_path(os.fspath(path))
        return local and not remote_default and not session.active()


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
    found = files.find(paths_of(data), run.settings, run.engine.locate, out)
    return open_corpus(run.engine, found, run.settings)
