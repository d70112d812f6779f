"""--where on CSV files, whose columns have no types until all their values have been seen.

Reads: the parsed rows, which are kept meanwhile. Gives the driver: what each column that --where names holds.
"""

import json
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from pmivec_spark.arrays import columns_of, trues
from pmivec_spark.errors import InputError, NoInputError
from pmivec_spark.read.formats.delimited import FILTERED
from pmivec_spark.read.formats.parsing import Rows
from pmivec_spark.read.notices import is_notice, notice, tally_of
from pmivec_spark.read.sql import frames, text_dates
from pmivec_spark.spark.flows import Flow

# The first that fits every value decides. A number with a leading zero is an id.
_SHAPES = {
    "int64": r"^(0|-?[1-9]\d{0,17})$",
    "double": r"^[-+]?(0|[1-9]\d{0,14}|(0|[1-9]\d*)?\.\d+)([eE][-+]?\d+)?$",
}
_ROLE = "_pmivec_"


class _Survey(NamedTuple):
    shapes: dict[str, set[str]]  # by filtered column
    roles: dict[str, pa.DataType]
    header: set[str]
    tally: Counter[str]  # of the notices


def _values(column: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(column, ""), None, column)


def _survey(rows: pa.RecordBatch, source: str, where: str) -> _Survey:
    if is_notice(rows):
        return _Survey({}, {}, set(), tally_of(rows))
    if b"header" not in (rows.schema.metadata or {}):
        raise InputError(f"{source} is in an archive, where --where reads only CSV. Unpack it.")
    survey = _Survey({}, {}, set(json.loads(rows.schema.metadata[b"header"])), Counter())
    for name, column in columns_of(rows).items():
        if name.startswith(FILTERED):
            values = _values(column.unique())
            if text_dates.compares_as_text(where, name.removeprefix(FILTERED)):
                text_dates.check_dates(values, where, name.removeprefix(FILTERED), source)
            fitting = (
                shape
                for shape, form in _SHAPES.items()
                if not trues(pc.invert(pc.match_substring_regex(values, form)))
            )
            survey.shapes[name] = set(fitting)
        else:
            survey.roles[name] = pa.string() if pa.types.is_large_string(column.type) else column.type
    return survey


def _joined(surveys: Iterable[_Survey]) -> _Survey:
    total = _Survey({}, {}, set(), Counter())
    for each in surveys:
        total.shapes.update({name: total.shapes.get(name, own) & own for name, own in each.shapes.items()})
        total.roles.update(each.roles)
        total.header.update(each.header)
        total.tally.update(each.tally)
    return total


def filtered_csv(rows: Flow[Rows], where: str, source: str) -> tuple[DataFrame, list[Rows]]:
    """The roles, and `frames.SOURCE`, of the rows that meet the condition; and any notice."""
    rows = rows.keep()
    shapes, roles, header, tally = rows.map(lambda each: _survey(*each, where)).total(_joined)
    rows = rows.flat_map(lambda each: [] if is_notice(each[0]) else [each])
    if not roles:
        raise NoInputError(f"The input is empty: {source} has no rows. Check the path.")
    kinds = {}
    for name, fitting in shapes.items():
        kinds[name] = pa.type_for_alias(next((shape for shape in _SHAPES if shape in fitting), "string"))
    schema = pa.schema(
        [(name.removeprefix(FILTERED), kind) for name, kind in kinds.items()]
        + [(_ROLE + role, kind) for role, kind in roles.items()]
        + [(frames.SOURCE, pa.string())]
    )

    def typed(each: Rows) -> pa.RecordBatch:
        own, size = columns_of(each[0]), len(each[0])
        named = [
            _values(own[name]).cast(kind) if name in own else pa.nulls(size, kind)
            for name, kind in kinds.items()
        ]
        path = pa.repeat(each[1].replace("%", "%25"), size)
        return pa.record_batch(
            [*named, *(own[role].cast(kind) for role, kind in roles.items()), path], schema=schema
        )

    # The other columns are there only for a message to list.
    others = {name: sql.lit(None) for name in sorted(header) if name and FILTERED + name.lower() not in kinds}
    kept = frames.rows_where(rows.to_frame(typed, schema).withColumns(others), where, source)
    kept = kept.select(*(kept[_ROLE + role].alias(role) for role in roles), frames.SOURCE)
    return kept, [(notice(tally), source)] if +tally else []
