"""The files that a writer left in a folder but never committed, and that Spark does not read either.

A task or a batch that is retried writes its rows again under a new name. Two writers list what counts:

- Spark's streaming file sink, in the folder `_spark_metadata` above its partition folders.
- Databricks, in a file `_committed_ID` beside the data, for each write that `_started_ID` announced.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from pmivec_spark.errors import InputError, retryable_or
from pmivec_spark.storage.locations import Entry, Location

_SINK_LOG = "_spark_metadata"
_SINK_BATCH = re.compile(r"(\d+)(\.compact)?")
_PARTITION_FOLDERS = re.compile(r"(/[^/=]+=[^/]*)+$")
_WRITE_ID = re.compile(r"-tid-([a-z0-9]+)-")


def uncommitted(files: Iterable[Entry]) -> list[Entry]:
    """Both writers name every file part-*, so no other file costs a look at its folder."""
    sinks: dict[str, set[str] | None] = {}
    refused: dict[str, set[str]] = {}
    found = []
    for file in files:
        folder, _, name = file.location.uri.rpartition("/")
        if file.is_folder or not name.startswith("part-"):
            continue

        root = _PARTITION_FOLDERS.sub("", folder)
        if root not in sinks:
            sinks[root] = _committed_by_sink(file.location.at(root) / _SINK_LOG)
        if _WRITE_ID.search(name) and folder not in refused:
            refused[folder] = _refused_by_databricks(file.location.at(folder))

        committed = sinks[root]
        if (committed is not None and name not in committed) or name in refused.get(folder, ()):
            found.append(file)
    return found


def _committed_by_sink(log: Location) -> set[str] | None:
    """The files' names, since the log's full paths go stale when the folder is moved. None for no sink."""
    if log.entry() is None:
        return None
    batches, start = {}, 0
    for entry in log.children():
        if numbered := _SINK_BATCH.fullmatch(entry.location.name):
            batches[int(numbered[1])] = entry.location
            if numbered[2]:  # a compacted batch repeats all that came before it
                start = max(start, int(numbered[1]))

    names: set[str] = set()
    with _reading_commits(log):
        for number in range(start, max(batches, default=-1) + 1):
            with batches[number].reading() as path:
                _, *lines = path.read_bytes().splitlines()  # the first line is the log's version
            names.update(unquote(json.loads(line)["path"].rpartition("/")[2]) for line in lines)
    return names


def _refused_by_databricks(folder: Location) -> set[str]:
    """The names that a later write replaced, and those of a known write that its commit does not list."""
    children = folder.children()
    known_writes, added, removed = set(), set(), set()
    for entry in children:
        if marker := re.fullmatch(r"_(started|committed)_(.+)", entry.location.name):
            if marker[1] == "started":
                known_writes.add(marker[2])
            elif entry.size:  # a cancelled write can leave an empty commit, which counts for nothing
                known_writes.add(marker[2])
                with _reading_commits(entry.location):
                    commit = entry.location.read_json()
                    added.update(commit["added"])
                    removed.update(commit["removed"])

    for name in (entry.location.name for entry in children):
        write = _WRITE_ID.search(name)
        if write and write[1] in known_writes and name not in added:
            removed.add(name)
    return removed


@contextmanager
def _reading_commits(place: Location) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError) as error:
        lasting = InputError(
            f"{place} is damaged, so it is not clear which files were committed. Restore it from a copy."
        )
        raise retryable_or(error, place, lasting) from error
