"""What the jobs that write a table from a model share: opening the model, and safely replacing the table."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.job import Job
from pmivec_spark.loading import open_model
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.progress import Progress
from pmivec_spark.read import files
from pmivec_spark.spark.catalog import Table
from pmivec_spark.spark.flows import Engine
from pmivec_spark.spark.writing import write_parquet
from pmivec_spark.storage import table_folders
from pmivec_spark.storage.locations import TABLE, Location, is_table, locate


@dataclass(frozen=True)
class TableRun:
    """Spark, a model that its tasks can get, and the folder or catalog table to write."""

    engine: Engine
    settings: Settings
    progress: Progress
    model: StoredModel
    shared_model: Callable[[], StoredModel]
    target: Location | Table

    def least_tasks(self) -> int:
        return self.settings.run.partitions or self.engine.slots()

    def find_inputs(self, paths: list[str], settings: Settings) -> files.Inputs:
        """List the input. The target may lie inside it, and is then not read, but must not hold it."""
        if self._target_holds(paths):
            raise InputError(f"--out {self.target} holds the input. Name another place.")
        out_folder = self.target if isinstance(self.target, Location) else None
        inputs = files.find(paths, settings, self.engine.locate, out_folder)
        for warning in inputs.warnings():
            self.progress.warn(warning)
        return inputs

    def _target_holds(self, paths: list[str]) -> bool:
        if isinstance(self.target, Location):
            places = (self.engine.locate(path) for path in paths if not is_table(path))
            return any(f"{place.identity}/".startswith(f"{self.target.identity}/") for place in places)
        # A table can be named in several ways, so tables are compared by where their files are.
        target_place = (self.target.details() or {}).get("Location")
        tables = (Table(self.engine.spark, path.removeprefix(TABLE)) for path in paths if is_table(path))
        return bool(target_place) and any(
            table.require_details().get("Location") == target_place for table in tables
        )

    def write(self, frame: DataFrame) -> None:
        """An earlier table goes only after the new one is complete."""
        with self.progress.stage("table"):
            if isinstance(self.target, Table):
                self.target.replace(frame)
            else:
                with table_folders.replacing(self.target) as draft:
                    write_parquet(frame, draft)


@contextmanager
def start_table_run(
    job: Job,
    settings: Settings,
    model: StoredModel | str,
    version: int | str | None,
    out: str,
    *,
    inputs: list[str] | None = None,
    guess: bool = False,
) -> Iterator[TableRun]:
    """Start Spark and share the model, which is open already or is named by its path."""
    model_paths = [model] if isinstance(model, str) else []
    # These are refused before Spark starts: a damaged model, --guess for items, and someone else's --out.
    if model_paths and job.all_local(*model_paths):
        replace(open_model(locate(model_paths[0]), version), guess=guess)
    if not is_table(out) and job.all_local(out):
        table_folders.check_replaceable(locate(out))

    with job.running(settings, inputs, *model_paths, out) as run:
        engine = run.engine
        if isinstance(model, str):
            model = open_model(engine.locate(model), version)
        target = _open_target(engine, out)
        shared_model = engine.share(model.copy_for_tasks(guess), engine)
        yield TableRun(engine, settings, job.progress, model, shared_model, target)


def _open_target(engine: Engine, out: str) -> Location | Table:
    if is_table(out):
        table = Table(engine.spark, out.removeprefix(TABLE))
        table.check_writable()
        return table
    folder = engine.locate(out)
    table_folders.check_replaceable(folder)
    return folder
