"""Read the tables that counting left beside a model: the PMI table, and whatever was held out.

Most queries need only the vectors, so a model may be copied without these tables.
"""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from pmivec_spark.errors import InputError, is_retryable, retryable_error, retryable_or
from pmivec_spark.model.pair_counts import PairCounts
from pmivec_spark.read.holding_out import single_item_cases
from pmivec_spark.storage import records
from pmivec_spark.storage.locations import Location
from pmivec_spark.storage.records import CountsRecord

if TYPE_CHECKING:
    from pyarrow.dataset import Dataset


def find_tables(home: Location | None, record: CountsRecord) -> Location | None:
    """The folder of the tables, or None if it is gone or incomplete. A passing outage is an error."""
    if home is None or not record.folder:
        return None
    try:
        tables = record.tables(home.without_spark())
        return tables if records.tables_intact(tables, record) else None
    except (InputError, OSError) as error:
        if is_retryable(error):
            raise retryable_error(home, str(error)) from error
        return None


def open_pmi_table(tables: Location) -> "Dataset":
    # It is imported here because it is slow to load, and most queries read no table.
    from pyarrow.dataset import dataset

    file_system, path = (tables / records.PMI_FOLDER).arrow()
    return dataset(path, filesystem=file_system, format="parquet")


def read_marginals(tables: Location) -> np.ndarray:
    """The total weight of each word's pairs in the PMI table of this folder."""
    vocabulary = records.read_table(tables / records.VOCABULARY_FILE)
    return vocabulary["marginal"].to_numpy()


def read_held_out_counts(tables: Location, record: CountsRecord, word_count: int) -> PairCounts:
    """The pairs of the rows that --hold-out kept from training, for a model of `word_count` words."""
    folder = tables / records.HELD_OUT_FOLDER
    try:
        table = open_pmi_table(folder)
        marginals = read_marginals(folder)
        pair_count = table.count_rows()
    except (OSError, pa.ArrowException) as error:
        raise retryable_or(error, tables, _damage_error("counts", tables)) from error
    if pair_count != record.figures["held_out_pairs"]:
        raise _damage_error("counts", tables)

    # Words that were folded in later have no held-out pairs.
    marginals = np.pad(marginals, (0, word_count - len(marginals)))
    return PairCounts.from_table(table, marginals, record.weight_unit)


def read_holdout_cases(tables: Location) -> pa.Table:
    """A row for each history, with the items that were hidden from its end."""
    try:
        cases = records.read_table(tables / records.HOLDOUT_CASES_FILE)
    except (OSError, pa.ArrowException) as error:
        raise retryable_or(error, tables, _damage_error("items", tables)) from error

    # Models of format 2 have one hidden item for each history, in a column of its own.
    if "item" in cases.schema.names:
        return single_item_cases(cases["history"].combine_chunks(), cases["item"].combine_chunks())
    return cases


def _damage_error(what: str, tables: Location) -> InputError:
    return InputError(f"The held-out {what} in {tables} are damaged. Delete that folder and train again.")
