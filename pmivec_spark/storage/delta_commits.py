"""The commit files of any Delta table, listed without Spark."""

import re

from pmivec_spark.storage.locations import Entry, Location

LOG = "_delta_log"


def delta_commits(table: Location) -> dict[int, Entry]:
    """List the commit files in a Delta table's log, by version."""
    return numbered_files((table / LOG).children(), ".json")


def numbered_files(log: list[Entry], suffix: str) -> dict[int, Entry]:
    """Pick a log's files of one kind, by version. Version 7's commit is 00000000000000000007.json."""
    pattern = re.compile(r"(\d{20})" + re.escape(suffix))
    by_version = {}
    for entry in log:
        if match := pattern.fullmatch(entry.location.name):
            by_version[int(match[1])] = entry
    return by_version
