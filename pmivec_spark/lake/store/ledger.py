"""A lake's ledger: numbered files, each the lake's whole state.

Delta has no transaction across tables, so what a command writes counts only once an entry names
it. An entry is created only if its number is free, so of two writers at once one wins.

A model must appear to SQL users and to our own readers at the same instant. So its entry first
names it as *pending*, with all else that its night changed, and the Delta commit that rewrites the
vectors table is what publishes both.
"""

import re
import uuid
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta, timezone
from typing import Any

from pmivec_spark.errors import BusyError, InputError
from pmivec_spark.storage.delta_commits import delta_commits
from pmivec_spark.storage.locations import Location
from pmivec_spark.storage.records import ModelRecord, check_format
from pmivec_spark.storage.schemas import DIGEST_MODULUS

FORMAT, FORMAT_VERSION = "pmivec-lake", 4
LEDGER, MODELS, COUNTS, VECTORS, PHRASES = "ledger", "models", "counts", "vectors", "phrases"
TOTALS, MODEL_FILE = "totals", "model.json"
CANDIDATE = "candidate"  # in place of a version's number
MOST_HOURS = 1_000_000  # longer than any lake is old, and short enough for Python's dates
NAME = re.compile(r"\d{10}-[0-9a-f]{12}")


@dataclass(frozen=True)
class Batch:
    """A named part of the corpus. Its counts are the rows of the counts table with these `writes`."""

    writes: list[str]
    digest: int  # of its counts, so the same for the same content under any file names
    input_key: str | None  # of its files' names and dates, which spares reading them again
    figures: dict[str, int]
    weight_column: str | None
    source: dict[str, Any] | None = None  # the Delta table that it follows, and the version reached
    date: str | None = None  # of the night that added it
    files: list[str] | None = None  # keys of the paths that it was given, and of the files found there
    filter: str | None = None  # a key of its --where
    file_hashes: str | None = None  # of some of its files, between spaces; None if stored in format 3
    ends_mid_line: bool | None = None  # whether a text or CSV file of it does; None if it has no such file
    file_starts: list[str] = field(default_factory=list)  # see `lake/ingest/file_edges.py`


@dataclass(frozen=True)
class Gap:
    """A date that the lake lacks. It has no message, since that could quote data that is later erased."""

    date: str
    status: str  # missing, empty, bad input, gated, postponed, failed, or expired by name
    input_key: str | None = None  # of the input that was turned down, which need not be read again
    digest: int | None = None  # of the counts that were gated or expired


@dataclass(frozen=True)
class Totals:
    """The sum of some writes, each with its weight by age. It can always be made again from them."""

    folder: str
    writes: dict[str, float]
    digest: int  # the sum of those of the writes
    form: list[Any]  # its resolution, its weight unit, and whether it fades
    grid: int
    pairs: int
    checksum: int
    version: int | None  # that was fitted to it


@dataclass(frozen=True)
class Version:
    """A published model. Its record is in its folder, which is None once vacuumed."""

    number: int
    folder: str | None
    key: str
    published: str
    batches: int
    words: int
    loss: float
    drift: float | None
    date: str | None = None  # at which its batches' ages were taken
    digest: int | None = None  # of its batches' counts; format 3 has none


@dataclass(frozen=True)
class State:
    settings: dict[str, Any]  # those that change the counts, fixed when the lake is made
    tokenizer: dict[str, Any]
    number: int = 0
    time: str = ""
    action: str = ""
    batches: dict[str, Batch] = field(default_factory=dict)
    versions: list[Version] = field(default_factory=list)
    current: int | None = None
    expired: list[str] = field(default_factory=list)
    # A version, the `changes` that come with it, a token for its Delta commit, and the commit before.
    pending: dict[str, Any] | None = None
    phrases: str | None = None  # the file of those that its first batch fixed
    totals: Totals | None = None
    half_life: float | None = None  # in days
    date: str | None = None  # of the latest run that published
    vectors_commit: int | None = None  # the Delta commit that published the current version
    measures: list[dict[str, Any]] = field(default_factory=list)  # of the last batches, for the gate
    gated: list[dict[str, Any]] = field(default_factory=list)
    candidate: str | None = None  # the folder of the last model that the gate stopped
    erased: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)  # batches that reading has shown to be so
    gaps: dict[str, Gap] = field(default_factory=dict)  # by the names that their batches would have
    erased_digests: dict[str, int] = field(default_factory=dict)  # by which a copy of one is known
    rolled_back: list[str] = field(default_factory=list)  # live batches that a rollback took out of the model
    reading: dict[str, Any] | None = None  # the last batch's columns and filter

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "State":
        state, totals = cls(**stored), stored.get("totals")
        batches = {name: Batch(**batch) for name, batch in stored["batches"].items()}
        versions = [Version(**each) for each in stored["versions"]]
        gaps = {name: Gap(**gap) for name, gap in stored.get("gaps", {}).items()}
        state = replace(state, batches=batches, versions=versions, gaps=gaps)
        return replace(state, totals=totals and Totals(**totals))

    @property
    def digest(self) -> int:
        """Of all the live counts. The digests of batches add as their counts do."""
        return sum(batch.digest for batch in self.batches.values()) % DIGEST_MODULUS

    @property
    def writes(self) -> dict[str, str]:
        """Each live write's batch."""
        return {write: name for name, batch in self.batches.items() for write in batch.writes}

    def batches_since(self, folder: str) -> list[str]:
        """The live batches with counts that came after the model in this folder was made.

        Each name starts with the number of the ledger's entry at the time, so no clock is needed.
        """
        return [
            name
            for name, batch in self.batches.items()
            if any(write[:10] > folder[:10] for write in batch.writes)
        ]

    def version(self, home: Location, number: int | None = None) -> Version:
        if self.current is None:
            raise InputError(f"The lake {home} has no model yet. Run `pmivec refresh` on it.")
        number = self.current if number is None else number
        if not 1 <= number <= len(self.versions):
            raise InputError(f"{home} has no version {number}. `pmivec history` lists those it has.")
        if self.versions[number - 1].folder is None:
            raise InputError(
                f"Version {number} of {home} was vacuumed. `pmivec history` lists those that remain."
            )
        return self.versions[number - 1]

    def model(self, home: Location, number: int | str | None = None) -> tuple[ModelRecord, Location]:
        """The record of a version or of the candidate, and the folder that holds its files."""
        if isinstance(number, str) and not (number == CANDIDATE and self.candidate):
            raise InputError(f"{home} has no version {number!r}. `pmivec history` lists those it has.")
        name = self.candidate if isinstance(number, str) else self.version(home, number).folder
        folder = home / f"{MODELS}/{name}"
        try:
            return ModelRecord.from_json((folder / MODEL_FILE).read_json()), folder
        except (FileNotFoundError, ValueError) as error:
            raise InputError(f"{folder} is missing or damaged. Restore it, or roll the lake back.") from error

    def published(self) -> "State":
        """Once the pending version's Delta commit is made."""
        assert self.pending
        state = State.from_json(asdict(self) | self.pending.get("changes", {}))
        version = self.pending["version"] and Version(**self.pending["version"])  # none if all was erased
        versions = state.versions + ([version] if version and version.number > len(state.versions) else [])
        current, commit = version.number if version else None, self.pending["after"] + 1
        return replace(state, versions=versions, current=current, pending=None, vectors_commit=commit)

    def new_name(self) -> str:
        """For a write or a model. Only the next entry can name it, so vacuum can tell if none will."""
        return f"{entry_name(self.number)}-{uuid.uuid4().hex[:12]}"


def _settled(home: Location, state: State) -> State:
    if state.pending:
        for number, commit in delta_commits(home / VECTORS).items():
            if number > state.pending["after"]:
                with commit.location.reading() as path:
                    if state.pending["token"].encode() in path.read_bytes():
                        return state.published()
    return state


def _with_newest_digest(state: State) -> State:
    """Format 3 kept the digest of the newest version's counts only with the totals."""
    if state.totals and state.totals.version == len(state.versions) and state.versions[-1].digest is None:
        newest = replace(state.versions[-1], digest=state.totals.digest)
        return replace(state, versions=[*state.versions[:-1], newest])
    return state


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def entry_name(number: int) -> str:
    """It names the entry's file, and starts the name of each write or model that is made after it."""
    return f"{number:010d}"


def _entry_files(home: Location) -> list[str]:
    names = (child.location.name for child in (home / LEDGER).children())
    return sorted(name for name in names if re.fullmatch(r"\d{10}\.json", name))


def latest(home: Location) -> State | None:
    """None if the folder is not a lake."""
    newest = max(_entry_files(home), default=None)
    return None if newest is None else _settled(home, _with_newest_digest(_read_entry(home, newest)))


def _read_entry(home: Location, name: str) -> State:
    try:
        stored = (home / LEDGER / name).read_json()
        check_format(stored, FORMAT, FORMAT_VERSION, home)
        return State.from_json(stored["state"])
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{home / LEDGER / name} is damaged. Restore it from a copy.") from error


def departures(home: Location, hours: float) -> dict[str, datetime]:
    """For each write that an entry stopped naming within these hours, the time of that entry."""
    since = datetime.now(timezone.utc) - timedelta(hours=min(hours, MOST_HOURS))
    found: dict[str, datetime] = {}
    later: State | None = None
    for name in reversed(_entry_files(home)):
        state = _read_entry(home, name)
        if later:
            left = state.writes.keys() - later.writes.keys()
            found = dict.fromkeys(left, datetime.fromisoformat(later.time)) | found
        if datetime.fromisoformat(state.time) <= since:
            break
        later = state
    return found


def still_latest(home: Location, state: State) -> bool:
    """True only if it is certain, at the cost of looking for two files."""
    own, following = (home / LEDGER / f"{entry_name(state.number + ahead)}.json" for ahead in (0, 1))
    return not (state.pending or following.entry()) and own.entry() is not None


def commit(home: Location, state: State, action: str) -> State:
    """Add the entry that follows `state.number`."""
    state = replace(state, number=state.number + 1, time=now(), action=action)
    entry = {"format": FORMAT, "format_version": FORMAT_VERSION, "state": asdict(state)}
    try:
        (home / LEDGER / f"{entry_name(state.number)}.json").write_json(entry, replace=False)
    except FileExistsError as error:
        raise BusyError(
            f"Another run changed {home} first, so this one changed nothing. Run it again."
        ) from error
    return state
