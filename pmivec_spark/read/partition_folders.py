"""Folders named key=value, which give columns to the files below them, as in Hive and Spark.

reviews/day=2026-01-31/shop=7/part-0.jsonl    has the base reviews, and the keys day and shop
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

from pmivec_spark.config import Settings
from pmivec_spark.read import columns
from pmivec_spark.read.columns import Roles
from pmivec_spark.storage.locations import Entry

_PARTITIONED_PATH = re.compile(r"(?P<base>.*?)(?P<folders>(?:/[^/=]+=[^/=]+)*)/[^/]*", re.DOTALL)
_NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Partitioning(NamedTuple):
    """The keys of the folders directly above a file, if it has any, and the folder above those."""

    base: str | None = None
    keys: tuple[str, ...] = ()

    @classmethod
    def of(cls, file: Entry) -> "Partitioning":
        match = _PARTITIONED_PATH.fullmatch(file.location.hadoop_uri)
        if match is None or not match["folders"]:
            return cls()
        keys = re.findall(r"/([^=]+)=", match["folders"])
        return cls(match["base"], tuple(map(unquote, keys)))


def group_files(files: list[Entry]) -> dict[Partitioning, list[Entry]]:
    groups = defaultdict(list)
    for file in files:
        groups[Partitioning.of(file)].append(file)
    return groups


def partition_value(path: str, key: str) -> str | None:
    """The value that the nearest folder of this key gives to a file, as text."""
    for folder in reversed(path.split("/")[:-1]):
        name, equals, value = folder.partition("=")
        if equals and unquote(name).lower() == key.lower():
            return None if value == _NULL_VALUE else unquote(value)
    return None


def names_with_keys(names: Sequence[str], file: Entry) -> list[str]:
    """A file's own columns, and then those that only its folders give."""
    lower_names = {name.lower() for name in names}
    return [*names, *(key for key in Partitioning.of(file).keys if key.lower() not in lower_names)]


def choose_roles(names: Sequence[str], file: Entry, settings: Settings) -> Roles:
    """As `columns.choose`. A folder's column plays a role only if it is named, and never by default."""
    named = {name.lower() for name in columns.named_columns(settings)}
    offered = [name for name in names_with_keys(names, file) if name in names or name.lower() in named]
    return columns.choose(offered, settings, str(file.location))
