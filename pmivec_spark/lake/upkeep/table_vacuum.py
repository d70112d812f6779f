"""Deleting the data files that one of a lake's Delta tables does not need, as Delta's own VACUUM does.

Only files with the names that pmivec, Spark and Delta give are deleted, so a user's own files stay.
"""

import re
from collections.abc import Iterable

from pmivec_spark.lake.store import delta_tables
from pmivec_spark.lake.store.delta_log import CHANGE_DATA, DeltaLog
from pmivec_spark.storage.delta_commits import LOG
from pmivec_spark.storage.drafts import DRAFT
from pmivec_spark.storage.locations import Entry

_DATA_FILE = re.compile(r"(part|cdc)-.*\.parquet")
_DELETION_VECTOR_FILE = re.compile(r"deletion_vector_.*\.bin")
_HADOOP_CHECKSUM = re.compile(r"\.(?P<file>.+)\.crc")
# A Spark job that died leaves its output in folders whose names start with these.
_UNFINISHED_FOLDERS = ("_temporary", "__magic")
# A table's folders are its partitions, its change feed, unfinished output, and those that Delta names with
# two random letters. A folder of the user's own, such as a log that was set aside, is none of these.
_TABLE_FOLDER = re.compile(rf"\w+=.*|{CHANGE_DATA}|_temporary|__magic.*|[a-zA-Z0-9]{{2}}")


def vacuum_table(log: DeltaLog, hours: int, spared_writes: Iterable[str]) -> None:
    """Delete the data files that the table neither has nor dropped in the last `hours`."""
    files_in_use = log.files_in_use(hours)
    uris_in_use = {log.file(file["path"]).uri for file in files_in_use}
    # One file may hold many deletion vectors, so all of those files stay while any vector is in use.
    uses_deletion_vectors = any(file.get("deletionVector") for file in files_in_use)

    spared_names = {LOG, *map(delta_tables.partition_name, spared_writes)}
    for entry in log.table.children():
        name = entry.location.name
        is_foreign_folder = entry.is_folder and not _TABLE_FOLDER.fullmatch(name)
        if name not in spared_names and not is_foreign_folder:
            _delete_unused(entry, uris_in_use, uses_deletion_vectors)


def _delete_unused(entry: Entry, uris_in_use: set[str], uses_deletion_vectors: bool) -> None:
    location = entry.location
    # Hadoop's checksum of a file stays or goes with that file.
    checksum = _HADOOP_CHECKSUM.fullmatch(location.name)
    name = checksum["file"] if checksum else location.name

    if entry.is_folder and name.startswith(_UNFINISHED_FOLDERS):
        location.delete()
    elif entry.is_folder:
        for child in location.children():
            _delete_unused(child, uris_in_use, uses_deletion_vectors)
    elif _DELETION_VECTOR_FILE.fullmatch(name):
        if not uses_deletion_vectors:
            location.delete()
    elif DRAFT.fullmatch(location.name):
        location.delete()
    elif _DATA_FILE.fullmatch(name):
        folder = location.uri.rpartition("/")[0]
        if f"{folder}/{name}" not in uris_in_use:
            location.delete()
