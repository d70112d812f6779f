"""A job is one command's use of Spark.

Spark takes seconds to start, so a job first refuses every mistake that it can see without it. It then
takes the session that is active, or starts one with the jars that its paths need.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from pyspark.sql import DataFrame

from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError, require
from pmivec_spark.fitting.kernel_choice import check_compiler
from pmivec_spark.progress import Progress
from pmivec_spark.read import files, in_memory
from pmivec_spark.read.corpus_stage import Corpus, open_corpus
from pmivec_spark.read.events import logs
from pmivec_spark.read.in_memory import InMemory
from pmivec_spark.read.user_lists import listed_phrases, tokenizer_of
from pmivec_spark.spark import session
from pmivec_spark.spark.catalog import parts_of
from pmivec_spark.spark.flows import Engine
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
from pmivec_spark.training.context import Run

Data: TypeAlias = DataFrame | PathLike | Sequence[PathLike] | InMemory


@dataclass
class Job:
    # These are only the settings that the user gave, since the others may come from a model or a lake.
    chosen: dict[str, Any]
    progress: Progress = field(default_factory=Progress)
    # These are Spark's own settings, from --conf.
    conf: Mapping[str, str] = field(default_factory=dict)
    verbose: bool = False
    # Python's callers want the model that a job stored. The command line does not.
    load: bool = False

    @contextmanager
    def running(
        self, settings: Settings, data: Data | None, *places: PathLike, delta: bool = False
    ) -> Iterator[Run]:
        """Hold Spark for the length of the block.

        `places` are the paths beside `data` that the job reads or writes. `delta` asks for Delta's jars.
        """
        inputs = paths_of(data)
        _check_settings(settings, reads_input=data is not None)
        finds_delta = self._has_delta_input(inputs, settings)
        paths = inputs + [os.fspath(place) for place in places]
        if attributes := settings.fit.attributes:
            finds_delta |= self._has_delta_input([attributes], Settings())
            paths.append(attributes)
        launch = self._launch(settings, paths, delta or finds_delta)
        spark = data.sparkSession if isinstance(data, DataFrame) else None
        with ExitStack() as stack:
            with self.progress.stage("start"):
                engine = stack.enter_context(session.running(launch, spark))
                check_executors(engine, settings)
                if settings.run.kernel == "compiled":
                    _check_compilers(engine)
            self.progress.task_counts = engine.transport.task_counts
            yield Run(engine, settings, self.progress)

    def all_local(self, *paths: PathLike) -> bool:
        """Whether the paths are certain to be local, so that they can be checked before Spark starts."""
        texts = [os.fspath(path) for path in paths]
        for text in texts:
            check_path(text)
        if any(scheme_of(text) not in ("", "file") for text in texts):
            return False
        return not self._may_have_remote_default()

    def _may_have_remote_default(self) -> bool:
        """Whether a path with no scheme may be on HDFS or a store, which only Spark can tell."""
        return (
            session.is_submitted()
            or any("fs.default" in name for name in self.conf)
            or scheme_of(default_file_system()) != "file"
            or session.active() is not None
        )

    def _has_delta_input(self, inputs: list[str], settings: Settings) -> bool:
        """Local inputs are listed to find out, which also refuses one that is missing."""
        file_paths = [path for path in inputs if not is_table(path)]
        if inputs and self.all_local(*file_paths):
            formats = files.find(inputs, settings, locate).by_format
            if "delta" in formats:
                return True
        return settings.input.input_format == "delta"

    def _launch(self, settings: Settings, paths: list[str], delta: bool) -> session.Launch:
        # Parsing a table's name refuses one that is malformed.
        tables = [parts_of(path.removeprefix(TABLE)) for path in paths if is_table(path)]
        uses_s3 = any(scheme_of(path) in S3_SCHEMES for path in [*paths, default_file_system()])
        return session.Launch(
            settings.run.master,
            self.conf,
            self.verbose,
            delta=delta,
            s3=uses_s3,
            catalog=bool(tables),
            say=self.progress.say,
        )


def _check_settings(settings: Settings, reads_input: bool) -> None:
    """Load what the settings name, and discard it. Each of these calls refuses a value that is bad."""
    logs.cutoff_of(settings)
    listed_phrases(settings)
    if settings.run.kernel == "compiled":
        check_compiler()
    if settings.counts.tokenizer == "chinese" and reads_input:
        require("rjieba", "chinese")
        tokenizer_of(settings)


def _check_compilers(engine: Engine) -> None:
    """Have the executors compile the kernel, since their llvmlite may not be the driver's."""
    if not engine.transport.resources().is_local:
        engine.parallelize([[None]] * engine.slots()).map(lambda _: check_compiler()).collect()


def paths_of(data: Data | None) -> list[str]:
    """The paths and table names that the input consists of. A DataFrame, or data in memory, has none."""
    if data is None or isinstance(data, DataFrame):
        return []
    if isinstance(data, str | os.PathLike):
        return [os.fspath(data)]
    if isinstance(data, list | tuple) and data and all(isinstance(path, str | os.PathLike) for path in data):
        return [os.fspath(path) for path in data]
    if not in_memory.is_in_memory(data):
        raise InputError(in_memory.WRONG_KIND)
    return []


def corpus_of(run: Run, data: Data, out: Location | None) -> Corpus:
    """Open the input. The folder `out` is left out of it, in case it lies inside an input folder."""
    if isinstance(data, DataFrame):
        return Corpus(frames={"the DataFrame": data})
    paths = paths_of(data)
    if not paths:
        return Corpus(table=in_memory.as_table(data, run.settings))
    inputs = files.find(paths, run.settings, run.engine.locate, out)
    return open_corpus(run.engine, inputs, run.settings)
