"""A folder of Parquet files that a table job wrote, and how a new table takes its place.

The new table is written into a hidden draft folder inside the old one, where no reader looks. On a local
Linux disk the two folders then change places in one step. Other file systems have no such step. There the
draft is marked as complete, the old files are deleted, and the new ones are moved in. So no reader ever sees
both tables, and if the run is killed meanwhile, the next one first finishes the move.
"""

import ctypes
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pmivec_spark.errors import InputError
from pmivec_spark.storage.folders import LOCK, TABLE_MARKER, locked
from pmivec_spark.storage.locations import LocalLocation, Location

_DRAFT_FOLDER = "_pmivec_draft"
# This file lists the files of a complete draft, and stays until all of them are in place.
_MOVE_LIST = "_pmivec_moving"
_SUCCESS = "_SUCCESS"
# This matches Spark's files, and Hadoop's checksums of them. Any other file is the user's, and stays.
_WRITTEN_BY_SPARK = re.compile(
    r"""
    \.?
    ( part-\d+-.*[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}.*\.parquet   # data, named with its job's UUID
    | _SUCCESS | _temporary | _(started|committed)_\w+                  # what committers leave
    )
    (\.crc)?
    """,
    re.VERBOSE,
)
# These are Linux's constants for renameat2, which exchanges two paths in one step and which Python lacks.
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


def check_replaceable(table: Location) -> None:
    """Refuse a place that is neither new, nor empty, nor a table that a table job wrote."""
    entry = table.entry()
    if entry is None:
        return
    names = {child.location.name for child in table.children()} - {LOCK}
    is_empty_or_ours = not names or TABLE_MARKER in names
    if not (entry.is_folder and is_empty_or_ours):
        raise InputError(f"{table} exists and is not a table that pmivec wrote. Name a new or empty folder.")


@contextmanager
def replacing(table: Location) -> Iterator[Location]:
    """Give an empty folder for the new table, which replaces the old one unless an error is raised."""
    draft = table / _DRAFT_FOLDER
    with locked(table):
        (table / TABLE_MARKER).write_json({})
        # A killed run may have stopped at any of the steps below.
        _finish_moving(table)
        _clear_up_exchange(table)
        draft.delete()

        try:
            yield draft
        except BaseException:
            # The next run deletes the draft too, and the first failure is the one to show.
            with suppress(Exception):
                draft.delete()
            raise

        if not _try_to_exchange(table):
            names = [child.location.name for child in draft.children()]
            (table / _MOVE_LIST).write_json(names)
            _finish_moving(table)
        _clear_up_exchange(table)


def _finish_moving(table: Location) -> None:
    """If a draft is marked as complete, delete the old table's files and move the draft's in."""
    move_list = table / _MOVE_LIST
    draft = table / _DRAFT_FOLDER
    if move_list.entry() is None:
        return
    new_names = set(move_list.read_json())
    (table / _SUCCESS).delete()
    for old in table.children():
        if _WRITTEN_BY_SPARK.fullmatch(old.location.name) and old.location.name not in new_names:
            old.location.delete()

    # _SUCCESS comes last, since readers take it to mean that the table is whole.
    for new in sorted(draft.children(), key=lambda entry: entry.location.name == _SUCCESS):
        new.location.move_to(table / new.location.name)
    move_list.delete()
    draft.delete()


def _exchange_folder(table: LocalLocation) -> LocalLocation:
    """Name the hidden sibling where the draft waits just before the exchange, and the old table after it."""
    parent, name = os.path.split(table.identity)
    return LocalLocation(os.path.join(parent, f".{name}{_DRAFT_FOLDER}"))


def _try_to_exchange(table: Location) -> bool:
    """Exchange the table with its draft. Returns False, with nothing changed, where that cannot be done."""
    if not isinstance(table, LocalLocation):
        return False
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "renameat2"):
        return False

    draft = table / _DRAFT_FOLDER
    sibling = _exchange_folder(table)
    (draft / TABLE_MARKER).write_json({})
    try:
        # The new folder takes the old one's permissions, but not its times.
        shutil.copystat(table.uri, draft.uri)
        os.utime(draft.uri)
        os.rename(draft.uri, sibling.uri)
    except OSError:
        # The table is a mount point, or its parent is not ours to write to.
        return False

    new_path = os.fsencode(sibling.uri)
    old_path = os.fsencode(table.identity)
    status = libc.renameat2(_AT_FDCWD, new_path, _AT_FDCWD, old_path, _RENAME_EXCHANGE)
    if status != 0:
        os.rename(sibling.uri, draft.uri)
        return False
    return True


def _clear_up_exchange(table: Location) -> None:
    """Delete the table that an exchange set aside, after putting the user's own files back."""
    if not isinstance(table, LocalLocation):
        return
    set_aside = _exchange_folder(table)
    if (set_aside / TABLE_MARKER).entry() is None:
        return
    for entry in set_aside.children():
        name = entry.location.name
        if _WRITTEN_BY_SPARK.fullmatch(name):
            entry.location.delete()
        elif name != TABLE_MARKER:
            entry.location.move_to(table / name)
    # The marker goes last, with the folder, so that the next run clears up after a kill in the loop above.
    set_aside.delete()
