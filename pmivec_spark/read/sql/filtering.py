"""--where. Spark SQL evaluates the condition, whatever the rows came from."""

import re
from collections.abc import Sequence

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql.types import StringType

from pmivec_spark.arrays import strings
from pmivec_spark.errors import InputError
from pmivec_spark.read import text_dates
from pmivec_spark.read.formats.table_records import INTERNAL
from pmivec_spark.read.sql import frames
from pmivec_spark.spark.failures import first_sentence_of

_ROWS_CHECKED_FOR_DATES = 1000
_MOST_LISTED_COLUMNS = 30
# Spark's function knows the file only where Spark's reader has opened it, and Unity Catalog refuses it.
_FILE_NAME_CALL = re.compile(r"\binput_file_name\s*\(\s*\)", re.IGNORECASE)


def apply_where(frame: DataFrame, where: str | None, source: str) -> DataFrame:
    """Keep the rows that meet the condition, unless it would compare dates as text."""
    if where is None:
        return frame
    selected = filter_rows(frame, where, source, frame.columns)
    check_text_dates(frame, where, source, frames.names_in(frame))
    return selected


def filter_rows(frame: DataFrame, where: str, source: str, column_names: Sequence[str]) -> DataFrame:
    """Filter with no check of dates. If the condition is wrong, the message offers `column_names`."""
    if frames.SOURCE in frame.columns:
        where = _FILE_NAME_CALL.sub(frames.SOURCE, where)
    try:
        return frames.analyze(frame.where(where))
    except PySparkException as error:
        visible_names = [name for name in column_names if not name.startswith(INTERNAL)]
        listed = ", ".join(visible_names[:_MOST_LISTED_COLUMNS])
        raise InputError(
            f"--where does not fit {source}: {first_sentence_of(error)}. "
            f"Write a condition in Spark SQL over {listed}, or --where true for every row."
        ) from error


def check_text_dates(frame: DataFrame, where: str, source: str, names: Sequence[str]) -> None:
    """Look at the first values of each of these columns that the condition compares as text."""
    leaves = frames.leaves_in(frame.schema)
    for name in names:
        leaf = leaves[name]
        if isinstance(leaf.type, StringType) and text_dates.compares_as_text(where, leaf.path[-1]):
            sample = frame.select(frames.column_of(frame, name)).dropna().head(_ROWS_CHECKED_FOR_DATES)
            text_dates.check_dates(strings([row[0] for row in sample]), where, name, source)
