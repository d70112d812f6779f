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
from pmivec_spark.lake.store.ledger import State
from pmivec_spark.model.model_files import open_record
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.spark.failures import explaining_failures
from pmivec_spark.spark.flows import Engine
from pmivec_spark.storage.drafts import DRAFT
from pmivec_spark.storage.folders import check_unused, locked
from pmivec_spark.storage.leases import leased
from pmivec_spark.storage.locations import LocalLocation, Location, PathLike, is_table, locate
from pmivec_spark.training.context import Run


class LakeAccess:
    """A lake that this process alone may change, from `open_for_writing`.

    `stored` is the state that the ledger holds. `state` is that with the *waiting* changes, which have been
    made in memory and not yet committed. Code reads `state`, and so it sees its own changes.
    """

    def __init__(self, job: Job, path: PathLike, data: Data | None, resources: ExitStack) -> None:
        self.job = job
        self.progress = job.progress
        self._path = path
        self._data = data
        self._resources = resources
        # An ingest sets this if its input needs Delta's jars. The lake's own tables do without them.
        self.needs_delta = False
        # Spark may need jars for the table of --attributes too, which a refresh may inherit.
        self.attributes: str | None = job.chosen.get("attributes")
        # While this holds a night's date, `commit` leaves its changes waiting for the night's model.
        self.night_date: str | None = None

        self.home = self.locate(path)
        self._check_is_or_may_become_lake()
        resources.enter_context(locked(self.home))
        self._confirm_lease = None if self.is_local else resources.enter_context(leased(self.home))
        self.stored = self._read_state_and_settle_pending()
        self.state = self.stored

    @property
    def is_local(self) -> bool:
        """On a local disk the lock proves that no other writer is running. Elsewhere one may be asleep."""
        return isinstance(self.home, LocalLocation)

    def locate(self, path: PathLike) -> Location:
        """Spark is started only if the path may be a remote one."""
        if self.job.all_local(path):
            return locate(path)
        return self.engine.locate(path)

    @cached_property
    def engine(self) -> Engine:
        chosen = self.job.chosen
        run_settings = Settings.of(
            attributes=self.attributes,
            **{name: chosen[name] for name in config.names_of("run") if name in chosen},
        )
        paths = paths_of(self._data)
        # A DataFrame brings its own session.
        frame = None if paths else self._data
        # Only a listing tells whether an input is a Delta table, and a remote listing must wait for Spark.
        may_read_delta = (
            self.needs_delta or any(map(is_table, paths)) or not self.job.all_local(self._path, *paths)
        )
        running = self.job.running(run_settings, frame, self._path, *paths, delta=may_read_delta)
        return self._resources.enter_context(running).engine

    def run(self, settings: Settings) -> Run:
        """What the pipeline's stages need in order to work on this lake's Spark session."""
        return Run(self.engine, settings, self.progress)

    def open_current_model(self) -> StoredModel | None:
        if not self.state.current:
            return None
        record, files = self.state.find_model(self.home)
        return open_record(record, files)

    def change(self, **changes: Any) -> None:
        """Change these fields of the state. The changes wait for the next commit or publication."""
        self.state = replace(self.state, **changes)

    def commit(self, action: str, **changes: Any) -> None:
        """Commit these changes and all that wait. During a night, they wait for its model instead."""
        self.change(**changes)
        if self.night_date:
            return
        self.confirm_lease()
        self.stored = ledger.commit(self.home, self.state, action)
        self.state = self.stored

    def commit_only(self, action: str, **changes: Any) -> None:
        """Commit only these changes, at once even during a night. Those that wait go on waiting."""
        self.confirm_lease()
        self.stored = ledger.commit(self.home, replace(self.stored, **changes), action)
        self.change(number=self.stored.number, time=self.stored.time, action=action, **changes)

    def waiting_changes(self) -> dict[str, Any]:
        """The fields of the state that have waiting changes, as JSON."""
        stored = asdict(self.stored)
        return {name: value for name, value in asdict(self.state).items() if value != stored[name]}

    def confirm_lease(self) -> None:
        """Raise a BusyError if this writer has lost its lease on a remote lake."""
        if self._confirm_lease:
            self._confirm_lease()

    @contextmanager
    def noting_damage(self) -> Iterator[None]:
        """If a batch's counts prove damaged within this block, the ledger notes it and the error goes on.

        Such files may look whole, so without the note `ingest --replace` would not write them again.
        """
        try:
            with explaining_failures():
                yield
        except InputError as error:
            name = delta_tables.damaged_batch_of(error, self.home, self.stored.batches)
            if name is not None and name not in self.stored.damaged:
                self.commit_only("note damage", damaged=[*self.stored.damaged, name])
            raise

    def _check_is_or_may_become_lake(self) -> None:
        """Only a command with input may make a new lake, and only in a folder that holds nothing else."""
        if self._data is None:
            ledger.read_state(self.home)
        elif ledger.latest(self.home) is None:
            # A first ingest that was killed may have left the ledger's folder with only a draft in it.
            ledger_files = (self.home / ledger.LEDGER).children()
            has_only_drafts = all(DRAFT.fullmatch(file.location.name) for file in ledger_files)
            check_unused(self.home, "lake", allowed=(ledger.LEDGER,) if has_only_drafts else ())

    def _read_state_and_settle_pending(self) -> State:
        """A publication that an earlier run left pending has either happened by now, or never will."""
        state = ledger.latest(self.home) or State(settings={}, tokenizer={})
        if state.pending:
            self._fence_off(state.pending)
            state = ledger.latest(self.home) or state
        return replace(state, pending=None)

    def _fence_off(self, pending: ledger.Pending) -> None:
        """A run that seems dead may be asleep. An empty commit takes the number that it needs."""
        log = delta_tables.vectors_log(self.home)
        if log.version != pending["after"]:
            return
        try:
            log.commit({})
        except OSError as error:
            # `vacuum` must work on a full disk. If that disk is local, we hold its lock, so the
            # earlier run has really ended and the empty commit is not needed.
            if not (is_disk_full(error) and self.is_local):
                raise


@contextmanager
def open_for_writing(job: Job, path: PathLike, data: Data | None = None) -> Iterator[LakeAccess]:
    """Hold the lake's lock, and any Spark session, for the block. With `data` the lake may be a new one."""
    with ExitStack() as resources:
        yield LakeAccess(job, path, data, resources)
