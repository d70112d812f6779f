"""One writer's hold on a lake: its lock, its state, and a Spark session that starts on first need."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from pmivec_spark import config
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError, is_disk_full
from pmivec_spark.job import Data, Job, paths_of
from pmivec_spark.lake.store import delta_tables, ledger
from pmivec_spark.lake.store.history import not_a_lake
from pmivec_spark.lake.store.ledger import State
from pmivec_spark.pipeline import Run
from pmivec_spark.spark.failures import translated
from pmivec_spark.spark.flows import Engine
from pmivec_spark.storage.folders import check_unused, locked
from pmivec_spark.storage.leases import leased
from pmivec_spark.storage.locations import DRAFT, LocalLocation, Location, PathLike, is_table, locate


class LakeAccess:
    """`state` is `stored`, with the changes of a night that is not yet through."""

    def __init__(self, job: Job, path: PathLike, data: Data | None, held: ExitStack) -> None:
        self.job, self.progress, self._path, self._data, self._held = job, job.progress, path, data, held
        self.needs_delta = False  # for the input; the lake's own tables do without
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
        self.stored = self.state = self._settled()
        self.night: str | None = None  # its date

    def _settled(self) -> State:
        """A run that died may only be asleep. An empty commit takes the number that it would publish with."""
        state = ledger.latest(self.home) or State({}, {})
        if state.pending:
            if (log := delta_tables.vectors_log(self.home)).version == state.pending["after"]:
                try:
                    log.commit({})
                except OSError as error:
                    # `vacuum` must work on a full disk. If that disk is local, we hold its lock, so the
                    # earlier run has really ended and the empty commit is not needed.
                    if not (is_disk_full(error) and isinstance(self.home, LocalLocation)):
                        raise
            state = ledger.latest(self.home) or state
        return replace(state, pending=None)

    def locate(self, path: PathLike) -> Location:
        return locate(path) if self.job.all_local(path) else self.engine.locate(path)

    @cached_property
    def engine(self) -> Engine:
        chosen = self.job.chosen
        settings = Settings.of(**{name: chosen[name] for name in config.names_of("run") if name in chosen})
        data = None if paths_of(self._data) else self._data  # a DataFrame brings its own session
        paths = paths_of(self._data)
        # Only a listing tells whether an input is a Delta table, and a remote one must wait for Spark.
        delta = self.needs_delta or any(map(is_table, paths)) or not self.job.all_local(self._path, *paths)
        return self._held.enter_context(
            self.job.running(settings, data, self._path, *paths, delta=delta)
        ).engine

    def run(self, settings: Settings) -> Run:
        return Run(self.engine, settings, self.progress)

    def change(self, **changes: Any) -> None:
        """It counts from the next commit or publication."""
        self.state = replace(self.state, **changes)

    def commit(self, action: str, **changes: Any) -> None:
        """In a night, the changes wait for its model."""
        self.change(**changes)
        if not self.night:
            self.confirm()
            self.stored = self.state = ledger.commit(self.home, self.state, action)

    def commit_apart(self, action: str, **changes: Any) -> None:
        """At once, and without the changes that wait."""
        self.confirm()
        self.stored = ledger.commit(self.home, replace(self.stored, **changes), action)
        self.change(number=self.stored.number, time=self.stored.time, action=action, **changes)

    @contextmanager
    def noting_damage(self) -> Iterator[None]:
        """A batch whose files look whole, but do not read so, is one that --replace must write again."""
        try:
            with translated():
                yield
        except InputError as error:
            known = [name for name in self.stored.batches if name not in self.stored.damaged]
            if found := [name for name in known if str(delta_tables.damaged(self.home, name)) == str(error)]:
                self.commit_apart("note damage", damaged=self.stored.damaged + found)
            raise

    def waiting(self) -> dict[str, Any]:
        """The changes that wait, as JSON."""
        stored = asdict(self.stored)
        return {name: value for name, value in asdict(self.state).items() if value != stored[name]}


@contextmanager
def accessed(job: Job, path: PathLike, data: Data | None = None) -> Iterator[LakeAccess]:
    """Only with `data` to ingest may the lake be a new one."""
    with ExitStack() as held:
        yield LakeAccess(job, path, data, held)
