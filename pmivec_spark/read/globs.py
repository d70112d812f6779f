"""Expanding a glob such as `logs/{web,app}/2026-*/**/*.gz`, on any file system.

`fnmatch` matches each name. The walk from folder to folder is ours, because `glob` and `pathlib` see only
local files, know no braces, and can neither stay out of a folder such as `_temporary` nor say what they skip.
"""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

from pmivec_spark.errors import NoInputError
from pmivec_spark.read.folder_walk import FolderWalk, children_of, is_hidden_name
from pmivec_spark.storage.locations import Entry, Location

_WILDCARD = re.compile(r"[*?\[{]")
_INNERMOST_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


def expand_path(path: str, locate: Callable[[str], Location], walk: FolderWalk) -> list[Entry]:
    """The files and folders that a path or a glob names. It must name at least one."""
    entries = _matches(path, locate, walk)
    if not entries:
        raise _missing(path)
    return entries


def _missing(path: str) -> NoInputError:
    return NoInputError(f"There is no file or folder at {path}. Check the path.")


def _matches(path: str, locate: Callable[[str], Location], walk: FolderWalk) -> list[Entry]:
    """A path that exists is itself, whatever characters it has. Only otherwise is it tried as a glob."""
    location = locate(path)
    entry = location.entry()
    if entry is not None:
        return [entry]
    # One choice in braces may be a pattern that matches nothing, but not a plain name that is missing.
    if not _WILDCARD.search(path):
        raise _missing(path)

    braces = _INNERMOST_BRACES.search(path)
    if braces is None:
        return _match_wildcards(location, walk)
    entries = []
    for choice in braces[1].split(","):
        entries += _matches(path[: braces.start()] + choice + path[braces.end() :], locate, walk)
    return entries


def _match_wildcards(pattern: Location, walk: FolderWalk) -> list[Entry]:
    """Match from the longest start of the pattern that exists, since a real folder may be named `in [1]`."""
    parts = pattern.uri.split("/")
    last_wildcard = max(position for position, part in enumerate(parts) if _WILDCARD.search(part))
    for root_length in range(last_wildcard, 0, -1):
        root = pattern.at("/".join(parts[:root_length]) or "/").entry()
        if root is not None:
            return list(_descend(root, parts[root_length:], walk, is_named=True))
    return []


def _descend(entry: Entry, patterns: list[str], walk: FolderWalk, is_named: bool = False) -> Iterator[Entry]:
    """The entries under this one that match a pattern at each level. A wildcard skips what pmivec wrote."""
    children = children_of(entry)
    if not is_named and (walk.is_output(entry) or walk.skips_result(entry, children)):
        return
    if not patterns:
        yield entry
        return

    pattern, *deeper_patterns = patterns
    if pattern == "**":  # It stands for no folder, or for one folder and then itself again.
        yield from _descend(entry, deeper_patterns, walk, is_named=True)
        for folder in walk.visible(child for child in children if child.is_folder):
            yield from _descend(folder, patterns, walk)
        return

    matching = [child for child in children if fnmatchcase(child.location.name, pattern)]
    asks_for_hidden = is_hidden_name(pattern)
    for child in matching if asks_for_hidden else walk.visible(matching):
        yield from _descend(child, deeper_patterns, walk)
