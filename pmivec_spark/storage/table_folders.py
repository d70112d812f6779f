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

_DRAFT = "_pmivec_draft"
_MOVING = "_pmivec_moving"  # lists the files of a complete draft, until all are in place
_SUCCESS = "_SUCCESS"
# Spark's files, and Hadoop's checksums of them. Any other file is the user's, and stays.
_WRITTEN_BY_SPARK = re.compile(
    r"\.?(part-\d+-.*[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}.*\.parquet|_SUCCESS|_temporary|_(started|committed)_\w+)"
    r"(\.crc)?"
)
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def check_replaceable(table: Location) -> None:
    entry = table.entry()
    names = {child.location.name for child in table.children()} - {LOCK}
    if entry and (not entry.is_folder or (names and TABLE_MARKER not in names)):
        raise InputError(f"{table} exists and is not a table that pmivec wrote. Name a new or empty folder.")


@contextmanager
def replacing(table: Location) -> Iterator[Location]:
    """Gives an empty folder for the new table, which replaces the old one unless an error is raised."""
    draft = table / _DRAFT
    with locked(table):
        (table / TABLE_MARKER).write_json({})
        _finish_moving(table)
        _clear_up_exchange(table)
        draft.delete()
        try:
            yield draft
        except BaseException:
            with suppress(Exception):  # the next run gets there too, and the first failure is the one to show
                draft.delete()
            raise

        if not _exchanged(table):
            names = [child.location.name for child in draft.children()]
            (table / _MOVING).write_json(names)
            _finish_moving(table)
        _clear_up_exchange(table)


def _finish_moving(table: Location) -> None:
    if (table / _MOVING).entry() is None:
        return
    new_names = set((table / _MOVING).read_json())
    (table / _SUCCESS).delete()
    for old in table.children():
        if _WRITTEN_BY_SPARK.fullmatch(old.location.name) and old.location.name not in new_names:
            old.location.delete()

    # _SUCCESS comes last, since readers take it to mean that the table is whole.
    for new in sorted((table / _DRAFT).children(), key=lambda entry: entry.location.name == _SUCCESS):
        new.location.move_to(table / new.location.name)
    (table / _MOVING).delete()
    (table / _DRAFT).delete()


def _beside(table: LocalLocation) -> LocalLocation:
    """Where the draft waits just before the exchange, and the old table just after it."""
    parent, name = os.path.split(table.identity)
    return LocalLocation(os.path.join(parent, f".{name}{_DRAFT}"))


def _exchanged(table: Location) -> bool:
    """Returns False, with nothing changed, where the system or the disk cannot exchange two folders."""
    if not isinstance(table, LocalLocation) or not hasattr(libc := ctypes.CDLL(None), "renameat2"):
        return False
    draft, beside = table / _DRAFT, _beside(table)
    (draft / TABLE_MARKER).write_json({})
    try:
        shutil.copystat(table.uri, draft.uri)
        os.utime(draft.uri)
        os.rename(draft.uri, beside.uri)
    except OSError:  # the table is a mount point, or its parent is not ours to write to
        return False

    paths = os.fsencode(beside.uri), os.fsencode(table.identity)
    if libc.renameat2(_AT_FDCWD, paths[0], _AT_FDCWD, paths[1], _RENAME_EXCHANGE):
        os.rename(beside.uri, draft.uri)
        return False
    return True


def _clear_up_exchange(table: Location) -> None:
    """Delete the table that an exchange set aside, after putting the user's own files back."""
    if not isinstance(table, LocalLocation) or (_beside(table) / TABLE_MARKER).entry() is None:
        return
    for entry in _beside(table).children():
        name = entry.location.name
        if _WRITTEN_BY_SPARK.fullmatch(name):
            entry.location.delete()
        elif name != TABLE_MARKER:
            entry.location.move_to(table / name)
    _beside(table).delete()  # with its marker last, so that a run that is killed here is cleared up too
