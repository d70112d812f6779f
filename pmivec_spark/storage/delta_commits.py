"""The commit files of any Delta table, listed without Spark."""

import re

from pmivec_spark.storage.locations import Entry, Location

LOG = "_delta_log"


def delta_commits(table: Location) -> dict[int, Entry]:
    """The files of a Delta table's log, by version."""
    return numbered_files((table / LOG).children(), ".json")


def numbered_files(log: list[Entry], suffix: str) -> dict[int, Entry]:
    pattern = re.compile(r"\d{20}" + re.escape(suffix))
    return {int(entry.location.name[:20]): entry for entry in log if pattern.fullmatch(entry.location.name)}
