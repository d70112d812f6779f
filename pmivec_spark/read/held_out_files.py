"""Reading held-out files for a model, without Spark.

They are counted as the model's own input was, but they need not be laid out like it. Their format and their
columns decide which of the model's reading settings apply:

    they have the model's columns                      all of them
    they lack only its column of weights               all but that column
    they are plain text, or have a default column      none; they are read as `train` reads by default
    anything else                                      all of them, so that the missing column is named

The user's own flags override the model's in each case.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from pmivec_spark import config
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.read import columns, files
from pmivec_spark.read.formats import parquet_rows, parsing
from pmivec_spark.read.formats.lines import InputFile
from pmivec_spark.read.formats.opening import explaining_failures
from pmivec_spark.read.formats.parsing import Rows
from pmivec_spark.read.notices import complaint_of
from pmivec_spark.storage.locations import Entry, locate_stored

MAX_BYTES = 2 << 30

# These decide which pairs a row gives, and always come from the model.
_COUNTING = ("window", "flat_window", "baskets", "max_basket", "max_group", "items", "damp")
# These, with the format, say how the model's own input was laid out.
_LAYOUT = (*config.LOG_READING, "weight_column", "pairs")
_INSPECTED_CHARACTERS = 1 << 20


def choose_settings(paths: list[str], stored: Mapping[str, Any], chosen: Mapping[str, Any]) -> Settings:
    """The settings for these files, from the model's `stored` ones and the user's."""
    as_trained = config.inherit(chosen, stored, defaults=(*_COUNTING, *_LAYOUT, "input_format"))
    unweighted = as_trained | {"weight_column": chosen.get("weight_column")}
    by_default = config.inherit(chosen, stored, defaults=_COUNTING)
    for values in (as_trained, unweighted, by_default):
        if _files_fit(paths, Settings.of(**values)):
            return config.resolve(values)
    return config.resolve(as_trained)


def settings_for_spark(stored: Mapping[str, Any], chosen: Mapping[str, Any]) -> Settings:
    """The settings for a table or with --where, where Spark fetches the rows by the model's columns."""
    return config.resolve(config.inherit(chosen, stored, defaults=(*_LAYOUT, "baskets")))


def layout_of(settings: Settings) -> dict[str, Any]:
    """The values that make `choose_settings` read a fetched Parquet file with these settings' columns."""
    values = settings.of_stage("input")
    return {name: values[name] for name in _LAYOUT} | {"input_format": "parquet"}


def read_rows(paths: list[str], settings: Settings) -> Iterator[Rows]:
    """Parse the files one after another. If the first rows lack a column, that is refused at once."""
    is_first = True
    for format_name, entries in _find_files(paths, settings).by_format.items():
        for entry in entries:
            for batch, source in _read_file(entry, format_name, settings):
                if is_first and (complaint := complaint_of(batch)):
                    raise InputError(complaint)
                is_first = False
                yield batch, source


def _read_file(entry: Entry, format_name: str, settings: Settings) -> Iterator[Rows]:
    with entry.location.reading() as local_copy:
        for batch, source in parsing.read_rows(InputFile(str(local_copy)), format_name, settings):
            yield batch, source.replace(str(local_copy), str(entry.location), 1)


def _find_files(paths: list[str], settings: Settings) -> files.Inputs:
    inputs = files.find(paths, settings, locate_stored)
    if inputs.tables:
        raise InputError("Python's `evaluate` reads files only. For a table, run `pmivec evaluate`.")
    if "delta" in inputs.by_format or sum(entry.size for entry in inputs.entries) > MAX_BYTES:
        raise InputError(
            f"Held-out data is read without Spark. Give files, of {MAX_BYTES >> 30} GB at most, "
            "or train with --hold-out."
        )
    return inputs


def _files_fit(paths: list[str], settings: Settings) -> bool:
    """Whether the first file of each format has what these settings ask for."""
    if settings.kind.is_ready_pairs and (settings.input.column or settings.input.is_event_log):
        return False
    by_format = _find_files(paths, _format_only(settings)).by_format
    return all(_file_fits(entries[0], name, settings) for name, entries in by_format.items())


def _format_only(settings: Settings) -> Settings:
    """Settings that give each file the same format, but ask for no column."""
    if settings.item_separator and not settings.names_columns:
        return settings
    reading = settings.input
    return Settings.of(
        input_format=reading.input_format, separator=reading.separator, column_names=reading.column_names
    )


def _file_fits(entry: Entry, format_name: str, settings: Settings) -> bool:
    """An archive is judged by its first member."""
    file_system, path = entry.location.arrow()
    with explaining_failures(str(entry.location)), file_system.open_input_file(path) as stream:
        is_parquet = stream.read(len(parquet_rows.MAGIC)) == parquet_rows.MAGIC
        if is_parquet != (format_name == "parquet"):
            return False
        stream.seek(0)

        file = InputFile(str(entry.location), stream, block_size=_INSPECTED_CHARACTERS)
        for member, member_format in parsing.unpack(file, format_name, _format_only(settings), hidden=[]):
            if member_format == "text":
                return not columns.named_columns(settings)
            names = parsing.FORMATS[member_format].list_columns(member, settings.input)
            return columns.has_roles(names, settings)
    return True
