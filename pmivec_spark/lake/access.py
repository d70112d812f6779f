"""One writer's hold on a lake: its lock, its state, and a Spark session that starts on first need."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property

from .. import config
from ..config import Settings
from ..pipeline import Run
from ..run.job import Data, Job, paths_of
from ..spark.flows import Engine
from ..storage import ledger
from ..storage.folders import check_unused, locked
from ..storage.history import not_a_lake
from ..storage.leases import leased
from ..storage.ledger import State
from ..storage.locations import DRAFT, LocalLocation, Location, PathLike, locate


class LakeAccess:
    def __init__(self, job: Job, path: PathLike, data: Data | None, held: ExitStack) -> None:
        self.job, self.progress, self._path, self._data, self._held = job, job.progress, path, data, held
        self.home = self.locate(path)
        if ledger.latest(self.home) is None:
            if data is None:
                raise not_a_lake(self.home)
            # A first ingest that was killed may have left the ledger's folder with only a draft in it.
            only_drafts = all(
                DRAFT.fullmatch(e.location.name) for e in (self.home / ledger.LEDGER).children()
            )
            check_unused(self.home, "lake", allowed=(ledger.LEDGER,) if only_drafts else ())
        held.enter_context(locked(self.home))
        remote = not isinstance(self.home, LocalLocation)
        self.confirm = held.enter_context(leased(self.home)) if remote else lambda: None
        self.state = ledger.latest(self.home) or State({}, {})

    def locate(self, path: PathLike) -> Location:
        return locate(path) if self.job.all_local(path) else self.engine.locate(path)

    @cached_property
    def engine(self) -> Engine:
        chosen = self.job.chosen
        settings = Settings(**{name: chosen[name] for name in config.names_of("run") if name in chosen})
        data = None if paths_of(self._data) else self._data  # a DataFrame brings its own session
        return self._held.enter_context(
            self.job.running(settings, data, self._path, *paths_of(self._data), delta=True)
        ).engine

    def run(self, settings: Settings) -> Run:
        return Run(self.engine, settings, self.progress)

    def commit(self, action: str, **changes: object) -> None:
        self.confirm()
        self.state = ledger.commit(self.home, replace(self.state, **changes), action)  # type: ignore[arg-type]


@contextmanager
def accessed(job: Job, path: PathLike, data: Data | None = None) -> Iterator[LakeAccess]:
    """Only with `data` to ingest may the lake be a new one."""
    with ExitStack() as held:
        yield LakeAccess(job, path, data, held)
