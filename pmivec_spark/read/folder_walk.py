"""Walking through a folder of input, past the files and folders in it that are not data.

`os.walk` and `pathlib` see only local files, and the input may be on any file system that Spark can read. So
the walk asks a `Location` for its children.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from pmivec_spark.storage.folders import holds_results
from pmivec_spark.storage.locations import Entry, Location

# Tools leave these beside their data. Nobody expects them to be read, so they are skipped without a word.
_BOOKKEEPING = re.compile(r"_SUCCESS|_(started|committed)_.*|_(common_|spark_)?metadata|\..*\.crc|\.DS_Store")


def is_hidden_name(name: str) -> bool:
    """Whether a name starts with _ or a dot. Spark and Hadoop skip such files too."""
    return name.startswith(("_", "."))


def is_bookkeeping(name: str) -> bool:
    return _BOOKKEEPING.fullmatch(name) is not None


@dataclass
class FolderWalk:
    """A walk that remembers what it skipped, so that the user can be told."""

    out: Location | None = None  # where this run writes, which is never its input
    hidden: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)  # the models, lakes and tables that pmivec wrote

    def files_in(self, entry: Entry, is_named: bool = False) -> Iterator[Entry]:
        """The files at or under an entry. A Delta table is given as its folder, since its log lists those.

        A folder that pmivec wrote is read only if it `is_named` by the user.
        """
        children = children_of(entry)
        if self.is_output(entry) or (not is_named and self.skips_result(entry, children)):
            return
        is_delta_table = any(child.location.name == "_delta_log" for child in children)
        if is_delta_table or not entry.is_folder:
            yield entry
            return
        for child in self.visible(children):
            yield from self.files_in(child)

    def visible(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """The entries that are not hidden. The hidden ones are noted, unless they are bookkeeping."""
        for entry in entries:
            location = entry.location
            if not is_hidden_name(location.name):
                yield entry
            elif not is_bookkeeping(location.name) and location.uri not in self.hidden:
                self.hidden.append(location.uri)

    def is_output(self, entry: Entry) -> bool:
        return self.out is not None and entry.location.identity == self.out.identity

    def skips_result(self, entry: Entry, children: list[Entry]) -> bool:
        """Whether pmivec wrote this folder. If so, it is noted as skipped."""
        if not holds_results({child.location.name for child in children}):
            return False
        if entry.location.uri not in self.results:
            self.results.append(entry.location.uri)
        return True


def children_of(entry: Entry) -> list[Entry]:
    """What a folder holds. A file costs no request to its file system."""
    return entry.location.children() if entry.is_folder else []
