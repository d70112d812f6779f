"""A lake's ledger: numbered JSON files, called entries, of which each holds the lake's whole `State`.

Delta has no transaction across tables, so what a command writes counts only once an entry names it.
An entry is created only if its number is free, so of two writers at once only one wins.

A model must appear to SQL users and to our own readers at the same instant. So an entry first names it as
*pending*, with all else that its night changed, and the Delta commit that rewrites the vectors table is what
publishes both. publishing.py writes these, and `latest` reads them.

The fields of the records below are the keys of the stored JSON.
"""

import re
import uuid
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta, timezone
from typing import Any, Literal, TypedDict

from pmivec_spark.errors import BusyError, InputError
from pmivec_spark.lake.store.lake_schemas import DIGEST_MODULUS
from pmivec_spark.storage.delta_commits import delta_commits
from pmivec_spark.storage.locations import Location
from pmivec_spark.storage.records import ModelRecord, check_format

FORMAT = "pmivec-lake"
FORMAT_VERSION = 6

# These are the folders in a lake, and the file that holds a model's record.
LEDGER = "ledger"
MODELS = "models"
COUNTS = "counts"
VECTORS = "vectors"
PHRASES = "phrases"
TOTALS = "totals"
ACTIVITY = "activity"
MODEL_FILE = "model.json"

# This stands in place of a version's number, for the last model that the gate stopped.
CANDIDATE = "candidate"
# This is longer than any lake is old, and short enough for Python's dates.
MOST_HOURS = 1_000_000
# A write, a model or the totals has a name such as 0000000042-9f86d081884c: the number of the ledger's
# last entry when it was made, and a random part. So names tell what came first, with no clock.
NAME = re.compile(r"\d{10}-[0-9a-f]{12}")
_ENTRY_DIGITS = 10
_ENTRY_FILE = re.compile(r"\d{10}\.json")

# This is what the gate measured of one batch. lake/refresh/batch_measures.py lists the keys.
Measures = dict[str, Any]
GapStatus = Literal["missing", "empty", "bad input", "gated", "postponed", "failed", "expired"]


@dataclass(frozen=True)
class Batch:
    """A named part of the corpus. Its counts are the rows of the counts table that have these `writes`."""

    writes: list[str]
    # This is a hash of its counts, so the same content has the same digest under any file names.
    digest: int
    # This is a hash of its files' names, sizes and dates. While it holds, they need not be read again.
    input_key: str | None
    figures: dict[str, int]
    weight_column: str | None
    # If the batch follows a Delta table, this names the table and the version that was reached.
    source: dict[str, Any] | None = None
    # If a night added the batch, this is the night's date.
    date: str | None = None
    # The rest say what the batch was read from. `Origin` in lake/ingest/origins.py explains them.
    files: list[str] | None = None
    filter: str | None = None
    file_hashes: str | None = None
    ends_mid_line: bool | None = None
    file_starts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Gap:
    """A date that the lake lacks. It has no message, since that could quote data that is later erased."""

    date: str
    status: GapStatus
    # The input that was turned down need not be read again while it has this key.
    input_key: str | None = None
    # Counts that were gated, or expired by name, are known by this digest if they come again.
    digest: int | None = None


@dataclass(frozen=True)
class Totals:
    """The sum of some writes, each with its weight by age. It can always be made again from them."""

    folder: str
    writes: dict[str, float]
    # This is the sum of the writes' digests.
    digest: int
    # This holds the resolution, the weight unit, and whether the totals fade.
    form: list[Any]
    # The pairs are divided among grid × grid shards.
    grid: int
    pairs: int
    checksum: int
    # This is the version that was fitted to these totals, if any was.
    version: int | None


@dataclass(frozen=True)
class Version:
    """A published model. Its record is in its `folder`, which is None once it has been vacuumed."""

    number: int
    folder: str | None
    # This is a hash of the counts and the settings. While it holds, a refresh has nothing to do.
    key: str
    published: str
    batches: int
    words: int
    loss: float
    drift: float | None
    # Its batches' ages were taken at this date.
    date: str | None = None
    # This is the sum of its batches' digests. Format 3 did not store it.
    digest: int | None = None


class Pending(TypedDict):
    """A publication that takes effect if the vectors table gets a commit that carries `token`."""

    # This is the `Version` as JSON, or None if the lake is to have no model, as when all was erased.
    version: dict[str, Any] | None
    # These fields of the `State` change along with the version.
    changes: dict[str, Any]
    token: str
    # This is the number of the vectors table's last commit before the publication.
    after: int


@dataclass(frozen=True)
class State:
    """All that a lake knows, as of the entry `number`. A lake that has no entry yet has the number 0."""

    # The first batch fixes the settings that change counts, and the tokenizer.
    settings: dict[str, Any]
    tokenizer: dict[str, Any]
    number: int = 0
    time: str = ""
    action: str = ""
    # These are the live batches, by name and in the order of their first ingest.
    batches: dict[str, Batch] = field(default_factory=dict)
    versions: list[Version] = field(default_factory=list)
    current: int | None = None
    expired: list[str] = field(default_factory=list)
    pending: Pending | None = None
    # This is the name of the file with the phrases that the first batch fixed.
    phrases: str | None = None
    totals: Totals | None = None
    # Batches fade with this half-life, in days, and their ages were last taken at this date.
    half_life: float | None = None
    date: str | None = None
    # This commit of the vectors table published the current version.
    vectors_commit: int | None = None
    # The gate remembers the last batches' measures, the nights that it stopped, and the last one's model.
    measures: list[Measures] = field(default_factory=list)
    gated: list[dict[str, Any]] = field(default_factory=list)
    candidate: str | None = None
    erased: list[str] = field(default_factory=list)
    # These batches' files look whole, but did not read as they were written.
    damaged: list[str] = field(default_factory=list)
    # Each gap is under the name that its batch would have.
    gaps: dict[str, Gap] = field(default_factory=dict)
    # A copy of an erased batch is known by its digest.
    erased_digests: dict[str, int] = field(default_factory=dict)
    # These batches are live, but a rollback took them out of the current model.
    rolled_back: list[str] = field(default_factory=list)
    # These are the last batch's columns and filter.
    reading: dict[str, Any] | None = None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "State":
        totals = stored.get("totals")
        return replace(
            cls(**stored),
            batches={name: Batch(**batch) for name, batch in stored["batches"].items()},
            versions=[Version(**version) for version in stored["versions"]],
            gaps={name: Gap(**gap) for name, gap in stored.get("gaps", {}).items()},
            totals=Totals(**totals) if totals else None,
        )

    @property
    def digest(self) -> int:
        """The digest of all the live counts. The digests of batches add up as their counts do."""
        return sum(batch.digest for batch in self.batches.values()) % DIGEST_MODULUS

    @property
    def writes(self) -> dict[str, str]:
        """Each live write, with the name of its batch."""
        return {write: name for name, batch in self.batches.items() for write in batch.writes}

    @property
    def has_had_batches(self) -> bool:
        """Whether any batch has come in, and so has fixed the lake's settings."""
        return bool(self.batches or self.expired)

    def batches_without(self, *names: str) -> dict[str, Batch]:
        return {name: batch for name, batch in self.batches.items() if name not in names}

    def batches_since(self, folder: str | None) -> list[str]:
        """The live batches that gained counts after the model in `folder` was made. None is before all."""
        model_entry = (folder or "")[:_ENTRY_DIGITS]
        return [
            name
            for name, batch in self.batches.items()
            if any(write[:_ENTRY_DIGITS] > model_entry for write in batch.writes)
        ]

    def version(self, home: Location, number: int | None = None) -> Version:
        """The version with this number, or the current one. It is an error if its files are gone."""
        if self.current is None:
            raise InputError(f"The lake {home} has no model yet. Run `pmivec refresh` on it.")
        if number is None:
            number = self.current
        if not 1 <= number <= len(self.versions):
            raise InputError(f"{home} has no version {number}. `pmivec history` lists those it has.")
        version = self.versions[number - 1]
        if version.folder is None:
            raise InputError(
                f"Version {number} of {home} was vacuumed. `pmivec history` lists those that remain."
            )
        return version

    def find_model(self, home: Location, number: int | str | None = None) -> tuple[ModelRecord, Location]:
        """The record of a version or of the candidate, and the folder that holds its files."""
        if not isinstance(number, str):
            name = self.version(home, number).folder
        elif number == CANDIDATE and self.candidate:
            name = self.candidate
        else:
            raise InputError(f"{home} has no version {number!r}. `pmivec history` lists those it has.")
        folder = home / f"{MODELS}/{name}"
        try:
            record = ModelRecord.from_json((folder / MODEL_FILE).read_json())
        except (FileNotFoundError, ValueError) as error:
            raise InputError(f"{folder} is missing or damaged. Restore it, or roll the lake back.") from error
        return record, folder

    def with_pending_published(self) -> "State":
        """The state that holds once the pending publication's Delta commit has been made."""
        assert self.pending
        state = State.from_json(asdict(self) | self.pending.get("changes", {}))
        state = replace(state, pending=None, vectors_commit=self.pending["after"] + 1)
        if self.pending["version"] is None:
            return replace(state, current=None)
        version = Version(**self.pending["version"])
        if version.number > len(state.versions):
            state = replace(state, versions=[*state.versions, version])
        return replace(state, current=version.number)

    def new_name(self) -> str:
        """A name for a write or a model. Only the next entry can name it, so vacuum can tell if none will."""
        return f"{entry_name(self.number)}-{uuid.uuid4().hex[:12]}"


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def entry_name(number: int) -> str:
    """This names the entry's file, and starts the name of each write or model that is made after it."""
    return f"{number:0{_ENTRY_DIGITS}d}"


def commit(home: Location, state: State, action: str) -> State:
    """Add the entry that follows `state.number`. It is a BusyError if another writer has added it."""
    state = replace(state, number=state.number + 1, time=now(), action=action)
    entry = {"format": FORMAT, "format_version": FORMAT_VERSION, "state": asdict(state)}
    try:
        _entry_file(home, state.number).write_json(entry, replace=False)
    except FileExistsError as error:
        raise BusyError(
            f"Another run changed {home} first, so this one changed nothing. Run it again."
        ) from error
    return state


def latest(home: Location) -> State | None:
    """The lake's state, or None if the folder is not a lake."""
    entry_files = _list_entry_files(home)
    if not entry_files:
        return None
    state = _with_newest_digest(_read_entry(home, entry_files[-1]))
    if state.pending and _was_published(home, state.pending):
        return state.with_pending_published()
    return state


def read_state(home: Location) -> State:
    """The state of a lake that must exist."""
    state = latest(home)
    if state is None:
        problem = "is not a pmivec lake" if home.entry() else "does not exist"
        raise InputError(f"{home} {problem}. `pmivec ingest` makes a lake.")
    return state


def is_surely_latest(home: Location, state: State) -> bool:
    """Whether it is certain that the lake has not changed since `state`. It looks for only two files."""
    if state.pending or _entry_file(home, state.number + 1).entry():
        return False
    return _entry_file(home, state.number).entry() is not None


def departure_times(home: Location, hours: float) -> dict[str, datetime]:
    """For each write that an entry stopped naming within the last `hours`, the time of that entry."""
    since = datetime.now(timezone.utc) - timedelta(hours=min(hours, MOST_HOURS))
    times: dict[str, datetime] = {}
    following: State | None = None
    for file in reversed(_list_entry_files(home)):
        state = _read_entry(home, file)
        if following:
            for write in state.writes.keys() - following.writes.keys():
                times.setdefault(write, datetime.fromisoformat(following.time))
        if datetime.fromisoformat(state.time) <= since:
            break
        following = state
    return times


def _entry_file(home: Location, number: int) -> Location:
    return home / LEDGER / f"{entry_name(number)}.json"


def _list_entry_files(home: Location) -> list[Location]:
    """The ledger's files, oldest first."""
    files = [child.location for child in (home / LEDGER).children()]
    return sorted((file for file in files if _ENTRY_FILE.fullmatch(file.name)), key=lambda file: file.name)


def _read_entry(home: Location, file: Location) -> State:
    try:
        stored = file.read_json()
        check_format(stored, FORMAT, FORMAT_VERSION, home)
        return State.from_json(stored["state"])
    except InputError:  # This is also a ValueError, and it already names its cause.
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is damaged. Restore it from a copy.") from error


def _was_published(home: Location, pending: Pending) -> bool:
    """Whether the vectors table has the commit that carries the pending token."""
    for number, delta_commit in delta_commits(home / VECTORS).items():
        if number <= pending["after"]:
            continue
        with delta_commit.location.reading() as path:
            if pending["token"].encode() in path.read_bytes():
                return True
    return False


def _with_newest_digest(state: State) -> State:
    """Format 3 kept the digest of the newest version's counts only with the totals."""
    if state.totals and state.totals.version == len(state.versions) and state.versions[-1].digest is None:
        newest = replace(state.versions[-1], digest=state.totals.digest)
        return replace(state, versions=[*state.versions[:-1], newest])
    return state
