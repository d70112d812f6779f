"""A lake's ledger: numbered files, each the lake's whole state.

Delta has no transaction across tables, so what a command writes counts only once an entry names
it. An entry is created only if its number is free, so of two writers at once one wins.

A model must appear to SQL users and to our own readers at the same instant. So its entry first
names it as *pending*, and the Delta commit that rewrites the vectors table is what publishes it.
"""

import re
import uuid
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timezone
from typing import Any

from ..errors import BusyError, InputError
from .locations import Entry, Location
from .records import ModelRecord, check_format

FORMAT, FORMAT_VERSION = "pmivec-lake", 2
LEDGER, MODELS, COUNTS, VECTORS, PHRASES = "ledger", "models", "counts", "vectors", "phrases"
MODEL_FILE = "model.json"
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
    pending: dict[str, Any] | None = None  # a version, a token for its Delta commit, and the commit before
    phrases: str | None = None  # the file of those that its first batch fixed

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

    def model(self, home: Location, number: int | None = None) -> tuple[ModelRecord, Location]:
        """A version's record, and the folder that holds its files."""
        folder = home / f"{MODELS}/{self.version(home, number).folder}"
        try:
            return ModelRecord.from_json((folder / MODEL_FILE).read_json()), folder
        except (FileNotFoundError, ValueError) as error:
            raise InputError(f"{folder} is missing or damaged. Restore it, or roll the lake back.") from error

    def published(self, version: Version) -> "State":
        versions = self.versions if version.number <= len(self.versions) else [*self.versions, version]
        return replace(self, versions=versions, current=version.number, pending=None)

    def new_name(self) -> str:
        """For a write or a model. Only the next entry can name it, so vacuum can tell if none will."""
        return f"{self.number:010d}-{uuid.uuid4().hex[:12]}"


def delta_commits(table: Location) -> dict[int, Entry]:
    """The files of a Delta table's log, by version."""
    log = (table / "_delta_log").children()
    return {int(e.location.name[:20]): e for e in log if re.fullmatch(r"\d{20}\.json", e.location.name)}


def _settled(home: Location, state: State) -> State:
    if state.pending:
        for number, commit in delta_commits(home / VECTORS).items():
            if number > state.pending["after"]:
                with commit.location.reading() as path:
                    if state.pending["token"].encode() in path.read_bytes():
                        return state.published(Version(**state.pending["version"]))
    return state


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def latest(home: Location) -> State | None:
    """None if the folder is not a lake."""
    names = [child.location.name for child in (home / LEDGER).children()]
    newest = max((name for name in names if re.fullmatch(r"\d{10}\.json", name)), default=None)
    if newest is None:
        return None
    try:
        stored = (home / LEDGER / newest).read_json()
        check_format(stored, FORMAT, FORMAT_VERSION, home)
        state = State(**stored["state"])
        batches = {name: Batch(**batch) for name, batch in stored["state"]["batches"].items()}
        versions = [Version(**each) for each in stored["state"]["versions"]]
        return _settled(home, replace(state, batches=batches, versions=versions))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{home / LEDGER / newest} is damaged. Restore it from a copy.") from error


def commit(home: Location, state: State, action: str) -> State:
    """Add the entry that follows `state.number`."""
    state = replace(state, number=state.number + 1, time=now(), action=action)
    entry = {"format": FORMAT, "format_version": FORMAT_VERSION, "state": asdict(state)}
    try:
        (home / LEDGER / f"{state.number:010d}.json").write_json(entry, replace=False)
    except FileExistsError as error:
        raise BusyError(
            f"Another run changed {home} first, so this one changed nothing. Run it again."
        ) from error
    return state
