"""Finding the files that a writer left in a folder but never committed, which Spark does not read either.

A task or a batch that is retried writes its rows again under a new name, so reading every file would count
those rows twice. Two writers keep a list of the files that count:

- Spark's streaming file sink keeps it in the folder `_spark_metadata`, above its partition folders.
- Databricks keeps it beside the data. It announces a write with a file `_started_ID`, puts `-tid-ID-` in
  the name of each file that it writes, and lists the good ones in `_committed_ID`.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from pmivec_spark.errors import InputError, retryable_or
from pmivec_spark.storage.locations import Entry, Location

_SINK_LOG = "_spark_metadata"
_SINK_BATCH = re.compile(r"(?P<number>\d+)(?P<compacted>\.compact)?")
_PARTITION_FOLDERS = re.compile(r"(/[^/=]+=[^/]*)+$")
_DATABRICKS_MARKER = re.compile(r"_(?P<state>started|committed)_(?P<write_id>.+)")
_DATABRICKS_DATA_FILE = re.compile(r"-tid-(?P<write_id>[a-z0-9]+)-")


def find_uncommitted(files: Iterable[Entry]) -> list[Entry]:
    """Those of the files that their writer did not commit. Each folder's lists are read only once."""
    committed_by_root: dict[str, set[str] | None] = {}
    rejected_by_folder: dict[str, set[str]] = {}
    uncommitted = []
    for file in files:
        folder, _, name = file.location.uri.rpartition("/")
        # Both writers name every file part-*, so no other file costs a look at its folder.
        if file.is_folder or not name.startswith("part-"):
            continue

        root = _PARTITION_FOLDERS.sub("", folder)
        if root not in committed_by_root:
            committed_by_root[root] = _committed_by_sink(file.location.at(root) / _SINK_LOG)
        committed = committed_by_root[root]
        is_rejected_by_sink = committed is not None and name not in committed

        if _DATABRICKS_DATA_FILE.search(name) and folder not in rejected_by_folder:
            rejected_by_folder[folder] = _rejected_by_databricks(file.location.at(folder))
        is_rejected_by_databricks = name in rejected_by_folder.get(folder, ())

        if is_rejected_by_sink or is_rejected_by_databricks:
            uncommitted.append(file)
    return uncommitted


def _committed_by_sink(log: Location) -> set[str] | None:
    """The names of the files in a sink's log, or None if there is no log.

    Only names are compared, since the log's full paths go stale when the folder is moved.
    """
    if log.entry() is None:
        return None
    batches: dict[int, Location] = {}
    first_needed = 0
    for entry in log.children():
        batch = _SINK_BATCH.fullmatch(entry.location.name)
        if batch is None:
            continue
        number = int(batch["number"])
        batches[number] = entry.location
        if batch["compacted"]:  # A compacted batch repeats all that came before it.
            first_needed = max(first_needed, number)

    names: set[str] = set()
    with _reading_commits(log):
        # A gap in the numbers raises a KeyError, and so counts as damage.
        for number in range(first_needed, max(batches, default=-1) + 1):
            names.update(_names_in_sink_batch(batches[number]))
    return names


def _names_in_sink_batch(batch: Location) -> list[str]:
    """After a line with the log's version, the batch has a line of JSON for each file."""
    with batch.reading() as path:
        _version, *lines = path.read_bytes().splitlines()
    uris = [json.loads(line)["path"] for line in lines]
    return [unquote(uri.rpartition("/")[2]) for uri in uris]


def _rejected_by_databricks(folder: Location) -> set[str]:
    """The names that a later write replaced, and those of a known write that its commit does not list."""
    children = folder.children()
    known_writes: set[str] = set()
    added: set[str] = set()
    rejected: set[str] = set()
    for entry in children:
        marker = _DATABRICKS_MARKER.fullmatch(entry.location.name)
        if marker is None:
            continue
        if marker["state"] == "started":
            known_writes.add(marker["write_id"])
        elif entry.size:  # A cancelled write can leave an empty commit, which counts for nothing.
            known_writes.add(marker["write_id"])
            with _reading_commits(entry.location):
                commit = entry.location.read_json()
                added.update(commit["added"])
                rejected.update(commit["removed"])

    for entry in children:
        name = entry.location.name
        data_file = _DATABRICKS_DATA_FILE.search(name)
        if data_file and data_file["write_id"] in known_writes and name not in added:
            rejected.add(name)
    return rejected


@contextmanager
def _reading_commits(location: Location) -> Iterator[None]:
    """Turn a failure to read a writer's list into an error for the user."""
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError) as error:
        damaged = InputError(
            f"{location} is damaged, so it is not clear which files were committed. Restore it from a copy."
        )
        raise retryable_or(error, location, damaged) from error
