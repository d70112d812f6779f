"""What a batch was read from, as hashes that the ledger keeps.

With them a later run can tell, without reading the input, that it is the same, that it has changed, or
that it shares files with another batch. They are stored, so they must be the same in every release.
"""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from typing import Any

from pmivec_spark.config import ALWAYS_IN_INPUT_KEY, InputSettings, names_today
from pmivec_spark.lake.ingest import file_edges
from pmivec_spark.read.files import Inputs
from pmivec_spark.storage.delta_commits import delta_commits
from pmivec_spark.storage.locations import Location
from pmivec_spark.storage.records import key_of

# A batch remembers this many of its files, which is enough to tell when a folder is read again.
_REMEMBERED_FILES = 256


@dataclass(frozen=True)
class Origin:
    """The fields of a ledger's `Batch` that say what it was read from. The defaults are a DataFrame's."""

    # This is the hash of its --where, if it had one.
    filter: str | None
    input_key: str | None = None
    # This holds two hashes: of the paths as they were given, and of the files that were found there.
    files: list[str] | None = None
    # These are hashes of single files, between spaces. A batch that format 3 stored has None.
    file_hashes: str = ""
    # file_edges.py explains these two, which are for the gate.
    ends_mid_line: bool | None = None
    file_starts: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, paths: list[str], inputs: Inputs | None, key: str | None, where: str | None, date: str | None
    ) -> "Origin":
        if not inputs:
            return cls(hash_filter(where))
        # A filter such as `day = current_date()` rightly takes other rows from the same file each night.
        could_recount_a_file = date is not None and not names_today(where)
        return cls(
            filter=hash_filter(where),
            input_key=key,
            files=[hash_paths(paths), hash_listing(inputs)],
            file_hashes=" ".join(sorted(addresses_by_hash(inputs))[:_REMEMBERED_FILES]),
            ends_mid_line=file_edges.ends_mid_line(inputs),
            file_starts=file_edges.hash_starts(inputs) if could_recount_a_file else [],
        )


def input_key(inputs: Inputs, settings: InputSettings) -> str | None:
    """A key that changes whenever the input's rows may have. None if only reading them can tell."""
    if inputs.tables or not inputs.entries or settings.where_varies:
        return None
    last_commits = [_last_commit(table.location) for table in inputs.by_format.get("delta", [])]
    values = {name: value for name, value in asdict(settings).items() if value or name in ALWAYS_IN_INPUT_KEY}
    return key_of(inputs.fingerprint(), last_commits, values)


def _last_commit(table: Location) -> list[Any] | None:
    commits = delta_commits(table)
    if not commits:
        return None
    commit = commits[max(commits)]
    return [commit.location.uri, commit.size, commit.stamp]


def hash_paths(paths: list[str]) -> str:
    return _short_hash(paths)


def hash_listing(inputs: Inputs) -> str:
    """This changes when any of the files comes, goes or changes."""
    return _short_hash(inputs.fingerprint())


def hash_filter(where: str | None) -> str | None:
    return _short_hash(where) if where else None


def addresses_by_hash(inputs: Inputs) -> dict[str, str]:
    """The address of each file that is not empty, under a hash that changes when the file does."""
    addresses = {}
    for fingerprint in inputs.fingerprint():
        address, size, *_ = fingerprint
        if size:
            addresses[_short_hash(fingerprint)] = address
    return addresses


def _short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
