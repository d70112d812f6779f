"""Turning the paths, folders, globs and table names that a user gives into the list of inputs to read."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from pmivec_spark.config import Settings
from pmivec_spark.errors import ChangedInputError, InputError, NoInputError
from pmivec_spark.read.folder_walk import FolderWalk, is_bookkeeping, is_hidden_name
from pmivec_spark.read.globs import expand_path
from pmivec_spark.read.uncommitted import find_uncommitted
from pmivec_spark.storage.locations import TABLE, Entry, Location

_FORMAT_OF_SUFFIX = {
    "parquet": "parquet",
    "pq": "parquet",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "jsonl",
    "csv": "csv",
    "tsv": "csv",
}
HADOOP_CODECS = ("snappy", "lz4", "deflate")
_CODEC_ALIASES = {"gzip": "gz", "tgz": "gz", "tbz2": "bz2", "txz": "xz", "lzma": "xz", "zstd": "zst"}
_CODEC_SUFFIXES = [*_CODEC_ALIASES, *_CODEC_ALIASES.values(), *HADOOP_CODECS]
_COMPRESSED = re.compile(rf"\.({'|'.join(_CODEC_SUFFIXES)})$", re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(zip|tgz|tbz2|txz|tar(\.\w+)?)$", re.IGNORECASE)


@dataclass
class Inputs:
    """What a run reads, and what was skipped on the way to it."""

    # The files of each format, in the order of their paths. A Delta table is listed as its folder.
    by_format: dict[str, list[Entry]] = field(default_factory=dict)
    # The names of tables in Spark's catalog.
    tables: list[str] = field(default_factory=list)
    # These were skipped: hidden names, files that their writer did not commit, and folders that we wrote.
    hidden: list[str] = field(default_factory=list)
    uncommitted: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    # This repeats the search, to see whether anything has changed.
    find_again: "Callable[[], Inputs] | None" = None

    @property
    def entries(self) -> list[Entry]:
        return [entry for entries in self.by_format.values() for entry in entries]

    def warnings(self) -> list[str]:
        """Tell the user what was skipped."""
        warnings = []
        if self.hidden:
            warnings.append(f"Skipped {self.hidden[0]} and any other name that starts with _ or a dot.")
        if self.uncommitted:
            warnings.append(
                f"Skipped {self.uncommitted[0]} and any other file that its writer did not commit."
            )
        for uri in self.results:
            warnings.append(f"Skipped {uri}, which pmivec wrote. Name it to read it.")
        return warnings

    def fingerprint(self) -> list[tuple[str, int, str]]:
        """Each file's path, size and stamp. It changes whenever the content does, and reads none of it."""
        files = [entry for entry in self.entries if not entry.is_folder]
        return sorted((file.location.uri, file.size, file.stamp) for file in files)

    def check_unchanged(self) -> None:
        """Refuse input that changed after it was found. New files do no harm, since they were not read.

        A task that is run again reads its files again, so the counts are right only if those held still.
        """
        current = set(self.find_again().fingerprint()) if self.find_again else set()
        for uri, size, stamp in self.fingerprint():
            if (uri, size, stamp) not in current:
                raise ChangedInputError(
                    f"{uri} changed while it was being read. Run again when it is complete."
                )


def find(
    paths: list[str], settings: Settings, locate: Callable[[str], Location], out: Location | None = None
) -> Inputs:
    """List the inputs that these paths name. A file that is reached twice, as through a link, is read once.

    `out` is where the run writes, and is never read. Any other model, lake or table that pmivec wrote is read
    only if it is named itself.
    """
    table_names = [path.removeprefix(TABLE) for path in paths if path.startswith(TABLE)]
    file_paths = [path for path in paths if not path.startswith(TABLE)]

    walk = FolderWalk(out)
    files_by_identity: dict[str, Entry] = {}
    for path in file_paths:
        for match in expand_path(path, locate, walk):
            for file in walk.files_in(match, is_named=True):
                files_by_identity.setdefault(file.location.identity, file)

    uncommitted = find_uncommitted(files_by_identity.values())
    for file in uncommitted:
        del files_by_identity[file.location.identity]

    by_format: dict[str, list[Entry]] = {}
    for file in sorted(files_by_identity.values(), key=lambda file: file.location.uri):
        by_format.setdefault(_format_of_entry(file, settings), []).append(file)

    inputs = Inputs(
        by_format,
        tables=list(dict.fromkeys(table_names)),
        hidden=walk.hidden,
        uncommitted=[file.location.uri for file in uncommitted],
        results=walk.results,
        find_again=lambda: find(paths, settings, locate, out),
    )
    if not inputs.by_format and not inputs.tables:
        raise _nothing_to_read(paths, inputs)
    return inputs


def _nothing_to_read(paths: list[str], inputs: Inputs) -> NoInputError:
    if inputs.uncommitted:
        no_files = "no files that their writer committed"
    elif inputs.hidden:
        no_files = "no files but some whose names start with _ or ., which are skipped"
    else:
        no_files = "no files"
    return NoInputError(f"The input is empty: {', '.join(paths)} holds {no_files}. Name the files to read.")


def data_files(table: Entry) -> list[Entry]:
    """The Parquet files in a Delta table's folder, of whatever version. Its log is not read."""
    walk = FolderWalk()
    files = [file for child in walk.visible(table.location.children()) for file in walk.files_in(child)]
    return [file for file in files if file.location.name.endswith(".parquet")]


def skips_archive_member(member: str, hidden: list[str]) -> bool:
    """Whether a file in an archive is skipped, as it would be in a folder.

    It is added to `hidden`, unless it is bookkeeping, such as what macOS puts in every zip file.
    """
    for name in member.split("/"):
        is_dots = not name.strip(".")  # A member's path often starts with "./".
        if is_hidden_name(name) and not is_dots:
            if not is_bookkeeping(name) and not name.startswith(("__MACOSX", "._")):
                hidden.append(member)
            return True
    return False


def _format_of_entry(entry: Entry, settings: Settings) -> str:
    if entry.is_folder:
        return "delta"
    if settings.input.input_format == "delta":
        raise InputError(
            f"{entry.location} is not in a Delta table. Name the table's folder, which holds _delta_log."
        )
    return format_of(entry.location.uri, settings)


def format_of(name: str, settings: Settings) -> str:
    """A file's format, by --input-format or else by its name. Each file in an "archive" has its own."""
    if _ARCHIVE.search(name):
        return "archive"
    unpacked_name = _COMPRESSED.sub("", name.rpartition("/")[2])
    suffix = unpacked_name.rpartition(".")[2].lower()
    file_format = settings.input.input_format or _by_flags(_FORMAT_OF_SUFFIX.get(suffix, "text"), settings)
    if file_format == "text" and settings.names_columns:
        raise InputError(
            f"{name} is taken for plain text, which has no columns. If it is a table, add --separator, such "
            "as '::' or tab, and if it has no header, --column-names such as user,item,rating,time. "
            "Otherwise leave the file out, or give --input-format."
        )
    return file_format


def _by_flags(named_format: str, settings: Settings) -> str:
    """Flags about a line's fields tell text from CSV better than a name such as ratings.dat does."""
    if named_format not in ("text", "csv"):
        return named_format
    reading = settings.input
    if settings.item_separator and not (settings.names_columns or reading.column_names):
        return "text"
    return "csv" if reading.separator or reading.column_names else named_format


def compression_of(name: str) -> str | None:
    """The codec that a file's name shows, such as "gz", or None."""
    match = _COMPRESSED.search(name)
    if match is None:
        return None
    suffix = match[1].lower()
    return _CODEC_ALIASES.get(suffix, suffix)
