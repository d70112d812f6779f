"""From paths, folders and globs to the list of files to read."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from pmivec_spark.config import Settings
from pmivec_spark.errors import ChangedInputError, InputError, NoInputError
from pmivec_spark.read.uncommitted import uncommitted
from pmivec_spark.storage.folders import holds_results
from pmivec_spark.storage.locations import TABLE, Entry, Location

_FORMATS = {
    "parquet": "parquet",
    "pq": "parquet",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "jsonl",
    "csv": "csv",
    "tsv": "csv",
}
HADOOP_CODECS = ("snappy", "lz4", "deflate")
_CODECS = {"gzip": "gz", "tgz": "gz", "tbz2": "bz2", "txz": "xz", "lzma": "xz", "zstd": "zst"}
_COMPRESSED = re.compile(rf"\.({'|'.join([*_CODECS, *_CODECS.values(), *HADOOP_CODECS])})$", re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(zip|tgz|tbz2|txz|tar(\.\w+)?)$", re.IGNORECASE)
_GLOB = re.compile(r"[*?\[{]")
# Bookkeeping that tools leave beside data. Any other hidden file is skipped too, but counted.
_MARKER = re.compile(r"_SUCCESS|_(started|committed)_.*|_(common_|spark_)?metadata|\..*\.crc|\.DS_Store")


@dataclass
class Inputs:
    """Files by format, and the names of tables in Spark's catalog. A Delta table is listed as its folder."""

    by_format: dict[str, list[Entry]] = field(default_factory=dict)
    tables: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    uncommitted: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)  # folders of our own that were passed over
    find_again: "Callable[[], Inputs] | None" = None

    @property
    def entries(self) -> list[Entry]:
        return [entry for entries in self.by_format.values() for entry in entries]

    def warnings(self) -> list[str]:
        hidden = [f"Skipped {uri} and any other name that starts with _ or a dot." for uri in self.hidden[:1]]
        uncommitted = [
            f"Skipped {uri} and any other file that its writer did not commit."
            for uri in self.uncommitted[:1]
        ]
        return (
            hidden
            + uncommitted
            + [f"Skipped {uri}, which pmivec wrote. Name it to read it." for uri in self.results]
        )

    def fingerprint(self) -> list[tuple[str, int, str]]:
        return sorted(
            (entry.location.uri, entry.size, entry.stamp) for entry in self.entries if not entry.is_folder
        )

    def check_unchanged(self) -> None:
        """A task that is run again reads its input again, so the counts hold only if it held still."""
        now = set(self.find_again().fingerprint() if self.find_again else ())
        if changed := [file[0] for file in self.fingerprint() if file not in now]:
            raise ChangedInputError(
                f"{changed[0]} changed while it was being read. Run again when it is complete."
            )


def find(
    paths: list[str], settings: Settings, locate: Callable[[str], Location], out: Location | None = None
) -> Inputs:
    """A file that is named twice, or also through a link, is read once.

    `out`, and any other model or table that we wrote, is no input unless it is named itself.
    """
    inputs, found = Inputs(find_again=lambda: find(paths, settings, locate, out)), dict[str, Entry]()
    inputs.tables = list(dict.fromkeys(path.removeprefix(TABLE) for path in paths if path.startswith(TABLE)))
    for path in (path for path in paths if not path.startswith(TABLE)):
        matches = _matches(path, locate, inputs, out)
        if not matches:
            raise _absent(path)
        for entry in (entry for match in matches for entry in _walk(match, inputs, out, named=True)):
            found.setdefault(entry.location.identity, entry)
    for entry in uncommitted(found.values()):
        inputs.uncommitted.append(entry.location.uri)
        del found[entry.location.identity]
    for entry in sorted(found.values(), key=lambda entry: entry.location.uri):
        inputs.by_format.setdefault(_format_of(entry, settings), []).append(entry)
    if not (found or inputs.tables):
        skipped = " but some whose names start with _ or ., which are skipped" if inputs.hidden else ""
        skipped = " that their writer committed" if inputs.uncommitted else skipped
        raise NoInputError(
            f"The input is empty: {', '.join(paths)} holds no files{skipped}. Name the files to read."
        )
    return inputs


def _absent(path: str) -> InputError:
    return NoInputError(f"There is no file or folder at {path}. Check the path.")


def data_files(table: Entry) -> list[Entry]:
    """The Parquet files in a Delta table's folder."""
    found = (
        entry for child in _visible(table.location.children(), []) for entry in _walk(child, Inputs(), None)
    )
    return [entry for entry in found if entry.location.name.endswith(".parquet")]


def compression_of(name: str) -> str | None:
    found = _COMPRESSED.search(name)
    return _CODECS.get(found[1].lower(), found[1].lower()) if found else None


def is_hidden(member: str, hidden: list[str]) -> bool:
    """Whether a file in an archive is skipped, as it would be in a folder."""
    names = [name for name in member.split("/") if name.strip(".") and name[0] in "._"]
    if names and not (_MARKER.fullmatch(names[0]) or names[0].startswith(("__MACOSX", "._"))):
        hidden.append(member)
    return bool(names)


def _format_of(entry: Entry, settings: Settings) -> str:
    if entry.is_folder:
        return "delta"
    if settings.input.input_format == "delta":
        raise InputError(
            f"{entry.location} is not in a Delta table. Name the table's folder, which holds _delta_log."
        )
    return format_of(entry.location.uri, settings)


def format_of(name: str, settings: Settings) -> str:
    """The files of an "archive" each have their own."""
    if _ARCHIVE.search(name):
        return "archive"
    suffix = _COMPRESSED.sub("", name.rpartition("/")[2]).rpartition(".")[2].lower()
    kind = settings.input.input_format or _FORMATS.get(suffix, "text")
    if kind == "text" and (
        settings.input.column
        or settings.input.weight_column
        or settings.kind.is_ready_pairs
        or settings.input.is_event_log
    ):
        raise InputError(
            f"{name} is taken for plain text, which has no columns. Leave it out, or give --input-format."
        )
    return kind


def _visible(entries: list[Entry], hidden: list[str]) -> Iterator[Entry]:
    for entry in entries:
        if entry.location.name[0] not in "._":
            yield entry
        elif not _MARKER.fullmatch(entry.location.name) and entry.location.uri not in hidden:
            hidden.append(entry.location.uri)


def _is_result(folder: Location, children: list[Entry], inputs: Inputs, out: Location | None) -> bool:
    if out and folder.identity == out.identity:
        return True
    if (
        ours := holds_results({child.location.name for child in children})
    ) and folder.uri not in inputs.results:
        inputs.results.append(folder.uri)
    return ours


def _walk(entry: Entry, inputs: Inputs, out: Location | None, named: bool = False) -> Iterator[Entry]:
    children = entry.location.children() if entry.is_folder else []
    if _is_result(entry.location, [] if named else children, inputs, out):
        return
    if not entry.is_folder or any(child.location.name == "_delta_log" for child in children):
        yield entry
        return
    for child in _visible(children, inputs.hidden):
        yield from _walk(child, inputs, out)


def _matches(
    path: str, locate: Callable[[str], Location], inputs: Inputs, out: Location | None
) -> list[Entry]:
    """A path that exists is itself, whatever characters it has. Otherwise it may be a glob."""
    location = locate(path)
    if entry := location.entry():
        return [entry]
    if not _GLOB.search(path):  # a pattern in braces may match nothing, but a plain name may not
        raise _absent(path)
    if choice := re.search(r"\{([^{}]*,[^{}]*)\}", path):
        spelled = (path[: choice.start()] + option + path[choice.end() :] for option in choice[1].split(","))
        return [entry for each in spelled for entry in _matches(each, locate, inputs, out)]
    parts = location.uri.split("/")
    last = max(index for index, part in enumerate(parts) if _GLOB.search(part))
    for fixed in range(last, 0, -1):  # the longest start that exists is not a pattern
        if root := location.at("/".join(parts[:fixed]) or "/").entry():
            return list(_expand(root, parts[fixed:], inputs, out, named=True))
    return []


def _expand(
    entry: Entry, patterns: list[str], inputs: Inputs, out: Location | None, named: bool = False
) -> Iterator[Entry]:
    children = entry.location.children() if entry.is_folder else []
    if not named and _is_result(entry.location, children, inputs, out):
        return
    if not patterns:
        yield entry
    elif (pattern := patterns[0]) == "**":
        yield from _expand(entry, patterns[1:], inputs, out, named=True)
        for child in _visible([child for child in children if child.is_folder], inputs.hidden):
            yield from _expand(child, patterns, inputs, out)
    else:
        matching = [child for child in children if fnmatchcase(child.location.name, pattern)]
        for child in matching if pattern[0] in "._" else _visible(matching, inputs.hidden):
            yield from _expand(child, patterns[1:], inputs, out)
