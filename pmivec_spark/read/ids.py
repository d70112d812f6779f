"""Ids as exports spell them: 501.0 for 501, NULL for none, and 4.00638E+12 for a barcode.

pandas writes a column of integers as floats once it has a null, so one day's file has 501 and the next has
501.0. Both are the id 501. But among ids such as 1.10 and 1.2, which are versions or codes, the id 1.0 stays
as it is. Each batch of rows shows which of the two kinds its column is. The tally notes that, so that the
driver can refuse an input whose batches disagree. --id-spelling decides it in advance, and so do the ids
that a model or a lake already has.

The work is done on a batch's distinct ids, and not on its rows.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import strings, trues
from pmivec_spark.config import InputSettings, names_in_list
from pmivec_spark.errors import InputError
from pmivec_spark.read import exponents
from pmivec_spark.read.id_spellings import (
    FRACTION,
    INTEGER,
    POINT_ZERO,
    count_matches,
    matches,
    respelled,
    tidied,
    without_point_zero,
)
from pmivec_spark.read.notices import AS_INTEGERS, AS_WRITTEN, WARNING
from pmivec_spark.read.nulls import NULL_SPELLINGS

_WITH_POINTS_FOR_THOUSANDS = r"^[1-9]\d?\d?(\.\d{3})+$"
_ANY_FLOAT = r"\d(\.|,|[eE]\+)\d"
_LONG_INTEGER = r"^[1-9]\d{11,17}(\.0)?$"
_SIX_ZEROS = "000000"
# From here on, a float no longer holds every integer.
_INEXACT_FROM = 2**53
_CURE_FOR_DOUBT = "If those are the same id, add --id-spelling integer, and otherwise --id-spelling exact."


class IdColumn(NamedTuple):
    """Row k has the id `ids[codes[k]]`. The ids are distinct, and a missing one is blank."""

    ids: pa.Array
    codes: np.ndarray

    @classmethod
    def of(cls, values: pa.Array) -> "IdColumn":
        encoded = values.dictionary_encode(null_encoding="encode")
        return cls(strings(encoded.dictionary).fill_null(""), encoded.indices.to_numpy())

    def is_present(self) -> np.ndarray:
        """A mask of the rows whose id is not blank."""
        is_id = pc.not_equal(pc.utf8_trim_whitespace(self.ids), "")
        return is_id.to_numpy(zero_copy_only=False)[self.codes]

    def renamed(self, new_ids: pa.Array) -> "IdColumn":
        """The column with a new name for each id. Ids that get the same name become one."""
        if new_ids.equals(self.ids):
            return self
        merged = IdColumn.of(new_ids)
        return IdColumn(merged.ids, merged.codes[self.codes])


class IdReader(NamedTuple):
    """It reads the ids of one column in one batch, and notes in the batch's tally what it did."""

    reading: InputSettings
    # This names the column in messages, as in "the column 'user'".
    column: str
    source: str
    tally: Counter[str]
    is_item: bool = True

    def read(self, column: IdColumn) -> IdColumn:
        if self.reading.id_spelling != "exact":
            column = column.renamed(tidied(column.ids))
        column = self._respell(self._blank_nulls(column))
        if self.reading.id_spelling != "exact":
            self._refuse_padded_with_zeros(column.ids)
        return column

    def _refuse_padded_with_zeros(self, ids: pa.Array) -> None:
        if trues(pc.match_substring(ids, _SIX_ZEROS)):
            long_ids = matches(ids, _LONG_INTEGER)
            numbers = without_point_zero(long_ids).cast(pa.int64()).to_numpy()
            exponents.refuse_padded_with_zeros(numbers, f"{self.column} of {self.source}", "ids")

    def _blank_nulls(self, column: IdColumn) -> IdColumn:
        """Make a blank of each id that stands for none."""
        trimmed = pc.utf8_trim_whitespace(column.ids)
        if self.reading.null_ids:
            null_ids = strings(names_in_list(self.reading.null_ids))
            is_null = pc.is_in(without_point_zero(trimmed), without_point_zero(null_ids))
        else:
            is_null = pc.is_in(trimmed, strings(self._default_nulls(trimmed)))
            for spelling in trimmed.filter(is_null).to_pylist():
                self._warn(
                    f"Took {spelling} in {self.column} for no id. --null-ids says which ids mean that."
                )
        if not trues(is_null):
            return column
        return column.renamed(pc.if_else(is_null, pa.scalar("", column.ids.type), column.ids))

    def _default_nulls(self, ids: pa.Array) -> list[str]:
        """NA may well be an item, as a country, an element or a size is."""
        if not self.is_item:
            return list(NULL_SPELLINGS)
        if trues(pc.equal(ids, "NA")) and 0 < len(ids) - 1 == count_matches(ids, INTEGER):
            self._warn(f"Took NA in {self.column} for an item. If it means none, add --null-ids NA.")
        return [spelling for spelling in NULL_SPELLINGS if spelling != "NA"]

    def _warn(self, warning: str) -> None:
        self.tally[WARNING + warning] = 1

    def _respell(self, column: IdColumn) -> IdColumn:
        """Give each whole number one spelling."""
        # In most columns there is nothing to respell, which one scan shows.
        has_floats = count_matches(column.ids, _ANY_FLOAT) > 0
        spelling = self.reading.id_spelling
        # A lake's items may have set these two, which says nothing of how its groups are spelled.
        if spelling is None or (spelling == "decimal" and not self.is_item):
            spelling = self._choose_spelling(column.ids, has_floats)
        elif spelling == "float" and not self.is_item:
            spelling = "integer"
        if not has_floats and spelling != "float":
            return column
        if self.reading.id_spelling != "exact":
            exponents.refuse_flattened(column.ids, f"{self.column} of {self.source}", "ids")
            self._refuse_rounded(column.ids)
        return column.renamed(respelled(column.ids, spelling))

    def _choose_spelling(self, ids: pa.Array, has_floats: bool) -> str:
        if not (has_floats and count_matches(ids, FRACTION)):
            if count_matches(ids, f"{INTEGER}|{POINT_ZERO}"):
                self.tally[AS_INTEGERS + self.column] = 1
            return "integer"

        fractions = matches(ids, FRACTION)
        if count_matches(fractions, _WITH_POINTS_FOR_THOUSANDS) == len(fractions):
            self._warn(
                f"Kept ids like 1.234 in {self.column} as they are. If that means 1234, remove the points."
            )
        point_zeros = matches(ids, POINT_ZERO)
        twins = point_zeros.filter(pc.is_in(without_point_zero(point_zeros), ids))
        if len(twins):
            twin = twins[0].as_py()
            fraction = fractions[0].as_py()
            raise InputError(
                f"Beside ids such as {fraction}, {self.column} of {self.source} has both {twin} and "
                f"{twin.partition('.')[0]}. {_CURE_FOR_DOUBT}"
            )
        if len(point_zeros):
            self.tally[AS_WRITTEN + self.column] = 1
        elif count_matches(ids, INTEGER):
            self.tally[AS_INTEGERS + self.column] = 1
        return "decimal"

    def _refuse_rounded(self, ids: pa.Array) -> None:
        long_floats = matches(ids, r"^[1-9]\d{15,}\.0$")
        rounded = long_floats.filter(pc.greater_equal(long_floats.cast(pa.float64()), float(_INEXACT_FROM)))
        if len(rounded):
            raise InputError(
                f"The id {rounded[0].as_py()} in {self.column} of {self.source} was a float, which is too "
                "short for all its digits. Export the ids again, as strings or integers."
            )


def refuse_mixed_spellings(notes: Mapping[str, Mapping[str, int]]) -> None:
    """Refuse a column in which some batches kept ids such as 1.0, while others have integers."""
    for column in notes[AS_WRITTEN]:
        if column in notes[AS_INTEGERS]:
            raise InputError(
                f"In some of the input {column} has whole numbers such as 1, and elsewhere ids like 1.0 "
                f"and 1.5, so it may have both 1.0 and 1. {_CURE_FOR_DOUBT}"
            )
