"""Reading the table of --attributes, which has a row for each item, onto the driver.

The driver parses files itself, and has Spark fetch a Delta table or one of the catalog. Nothing is shuffled.
"""

import hashlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pmivec_spark.arrays import strings
from pmivec_spark.config import InputSettings, Settings
from pmivec_spark.errors import InputError, retryable_or
from pmivec_spark.read import columns, files
from pmivec_spark.read.corpus_stage import open_corpus
from pmivec_spark.read.formats import parsing
from pmivec_spark.read.formats.lines import InputFile
from pmivec_spark.read.formats.opening import damage_error
from pmivec_spark.read.formats.table_records import INTERNAL
from pmivec_spark.read.leaves import leaves_of
from pmivec_spark.spark.flows import Engine
from pmivec_spark.storage.locations import Entry

MOST_ROWS = 5_000_000
# If the table lacks the log's own column of items or of labels, the first of these that it has is taken.
_ID_NAMES = ("item", "item_id", "id")
_LABEL_NAMES = ("label", "name", "title", "description")


class AttributeTable(NamedTuple):
    """Each row's item, any label, and its other columns. An item may have several rows."""

    source: str
    ids: pa.Array
    labels: pa.Array | None
    columns: pa.Table

    def digest(self) -> str:
        """A hash of the content."""
        table = self.columns.append_column(INTERNAL + "id", self.ids)
        stream = pa.BufferOutputStream()
        pq.write_table(table, stream, compression="none", use_dictionary=False)
        return hashlib.sha256(stream.getvalue()).hexdigest()


def read_attributes(engine: Engine, settings: Settings) -> AttributeTable:
    """Read the table that the settings name. Rows without an item are left out."""
    if not settings.kind.has_items:
        raise InputError("--attributes is for items. Leave it out, or count with --preset items.")
    source = str(settings.fit.attributes)
    table = _joined(_read_tables(engine, source, settings), source)
    names = table.schema.names
    id_name = _choose_id_column(names, settings, source)
    columns.check_type("item", id_name, table[id_name].type, source)
    if len(names) < 2:
        raise InputError(f"{source} has only the column {id_name!r}. Give --attributes a table with more.")

    ids = strings(columns.as_ids(columns.to_plain(table[id_name].combine_chunks()), source))
    ids = pc.utf8_trim_whitespace(ids)
    has_id = pc.not_equal(ids, "").fill_null(False)
    others = table.drop_columns([id_name]).filter(has_id)
    text_names = [
        field.name for field in others.schema if pa.types.is_large_string(columns.plain_type(field.type))
    ]
    label_name = _first_present((settings.input.label, *_LABEL_NAMES), text_names)
    labels = strings(others[label_name]) if label_name else None
    return AttributeTable(source, ids.filter(has_id), labels, others)


def _choose_id_column(names: list[str], settings: Settings, source: str) -> str:
    wanted = settings.input.column
    name = _first_present((wanted, *_ID_NAMES), names)
    if name is None:
        listed = ", ".join(repr(other[:40]) for other in names[:20]) or "none"
        raise InputError(
            f"{source} has no column {wanted or _ID_NAMES[0]!r} for the items' ids; it has {listed}. "
            "Rename one."
        )
    return name


def _first_present(wanted_names: Iterable[str | None], names: list[str]) -> str | None:
    spelling_of = {name.strip().lower(): name for name in names}
    keys = (name.strip().lower() for name in wanted_names if name)
    return next((spelling_of[key] for key in keys if key in spelling_of), None)


def _read_tables(engine: Engine, source: str, settings: Settings) -> Iterator[pa.Table]:
    inputs = files.find([source], Settings(), engine.locate)
    corpus = open_corpus(engine, inputs, Settings())
    for frame in corpus.frames.values():
        batches = engine.read(frame.limit(MOST_ROWS + 1), iter).collect()
        yield from (pa.Table.from_batches([batch]) for batch in batches)
    for format_name, entries in corpus.plain_files.items():
        if format_name not in ("parquet", "csv", "jsonl"):
            raise InputError(
                f"--attributes needs a table, and {entries[0].location} is not named like one. "
                "Give a .parquet, .csv, .tsv or .jsonl file."
            )
        for entry in entries:
            yield from (
                _read_parquet(entry) if format_name == "parquet" else _parse(entry, format_name, settings)
            )


def _read_parquet(entry: Entry) -> Iterator[pa.Table]:
    name = str(entry.location)
    try:
        with entry.location.reading() as path, pq.ParquetFile(path) as parquet:
            yield from (pa.Table.from_batches([batch]) for batch in parquet.iter_batches())
    except (pa.ArrowException, OSError) as error:
        raise retryable_or(error, name, damage_error(name)) from error


def _parse(entry: Entry, format_name: str, settings: Settings) -> Iterator[pa.Table]:
    """Parse a CSV or JSON Lines file as a log of its ids, so that they are spelled as a log's would be."""
    source = str(entry.location)
    encoding = settings.input.encoding
    with entry.location.reading() as path:
        file = InputFile(str(path))
        names = parsing.FORMATS[format_name].list_columns(file, InputSettings(encoding=encoding))
        id_name = _choose_id_column(names, settings, source)
        as_log = Settings.of(column=id_name, group_by=id_name, baskets=True, items=True, encoding=encoding)
        parsed = parsing.read_records(file, format_name, as_log, every_column=True)
        batches = [records for records, _ in parsed if not isinstance(records, pa.RecordBatch)]
    if not batches:
        return

    survey = batches[0].survey()
    for records in batches[1:]:
        survey.merge(records.survey())
    layout = survey.settle(partial(columns.choose, settings=as_log, source=source))
    schema = pa.schema(field for field in layout.schema if not field.name.startswith(INTERNAL))
    for records in batches:
        yield pa.table(records.to_columns(schema), schema.names)


def _joined(tables: Iterable[pa.Table], source: str) -> pa.Table:
    """One table, in which each field of a struct is a column."""
    parts = []
    row_count = 0
    for table in tables:
        row_count += len(table)
        if row_count > MOST_ROWS:
            raise InputError(
                f"{source} has over {MOST_ROWS:,} rows. Give --attributes only the items on sale."
            )
        leaves = leaves_of(table.schema)
        parts.append(pa.table({name: leaf.take_from(table) for name, leaf in leaves.items()}))
    if not row_count:
        raise InputError(f"{source} has no rows. Check the path of --attributes.")
    try:
        return pa.concat_tables(parts, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"The files of {source} differ in a column's type. Give it one type.") from error
