"""The input as one DataFrame with all its columns, for the jobs that write those out beside their results."""

from collections import Counter
from typing import NamedTuple

from pyspark.sql import DataFrame

from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.progress import Progress
from pmivec_spark.read import columns
from pmivec_spark.read.corpus_stage import open_corpus
from pmivec_spark.read.files import Inputs
from pmivec_spark.read.notices import SKIPPED
from pmivec_spark.read.sql import filtering, frames, parquet_frames, parsed_frames
from pmivec_spark.spark.flows import Engine

_ONE_TABLE_ONLY = "The input must be one table, or files all of Parquet, JSON Lines, CSV or text. Convert it."
_MOST_SHOWN_ROWS = 3


class WholeTable(NamedTuple):
    frame: DataFrame  # the rows that meet --where
    column: str  # of the text, or the token arrays


def read_whole_table(engine: Engine, inputs: Inputs, settings: Settings, progress: Progress) -> WholeTable:
    table_count = len(inputs.tables) + len(inputs.by_format.get("delta", []))
    format_count = len(inputs.by_format.keys() - {"delta"})
    if table_count + format_count > 1:
        raise InputError(_ONE_TABLE_ONLY)

    if table_count:
        [(name, frame)] = open_corpus(engine, inputs, settings).frames.items()
        roles = columns.choose(frames.names_in(frame), settings, name)
        return WholeTable(filtering.apply_where(frame, settings.input.where, name), roles["value"])

    [(format_name, files)] = inputs.by_format.items()
    if format_name == "parquet":
        table = parquet_frames.read_table(engine, files, settings)
    else:
        tables, tally = parsed_frames.read_tables(engine, files, format_name, settings, every_column=True)
        if len(tables) > 1:
            raise InputError(_ONE_TABLE_ONLY)
        _warn_of_skipped(tally, progress)
        table = tables[0]
    return WholeTable(table.frame.drop(frames.SOURCE), table.roles["value"])


def _warn_of_skipped(tally: Counter[str], progress: Progress) -> None:
    examples = sorted(key.removeprefix(SKIPPED) for key in tally if key.startswith(SKIPPED))
    for example in examples[:_MOST_SHOWN_ROWS]:
        progress.warn(f"Skipped a bad row. {example}.")
    if tally["bad_rows"]:
        progress.warn(f"{tally['bad_rows']:,} bad rows were skipped in all.")
    if tally["hidden_files"]:
        progress.warn(f"Skipped {tally['hidden_files']:,} archived files whose names start with _ or a dot.")
