"""Records: parsed rows that still have their other columns, for --where and for jobs that write them out.

A text file has no schema, and one late row can change a column's type. So a table is made in three steps:

1. Tasks parse the files into `Records`, and each batch of them gives a `Survey` of what its columns hold.
2. The driver merges the surveys, and settles the table's `Layout`.
3. Tasks convert their records to that layout's types.

`read/sql/parsed_frames.py` runs these steps on Spark.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from pmivec_spark.read.columns import Roles

# A column whose name starts like this is for pmivec's own use. No message or output shows it.
INTERNAL = "_pmivec_"


class Layout(NamedTuple):
    """The columns of all the files of one format, and which of them play the roles."""

    schema: pa.Schema
    roles: Roles
    # Whether the parser has already looked at every value for dates that --where would compare as text.
    dates_are_checked: bool = False
    # Whether a column of the files hides a partition folder's column of the same name. In Spark it does not.
    hides_partition_columns: bool = False


class Survey(Protocol):
    """What some records have shown of their columns. It is small, and goes to the driver."""

    def merge(self, other: Any) -> None:
        """Add another survey of the same class to this one."""

    def settle(self, choose_roles: Callable[[list[str]], Roles]) -> Layout:
        """Decide the types. `choose_roles` is for a format whose parser has not chosen the roles itself."""


class Records(Protocol):
    """A batch of rows from one file."""

    @property
    def row_count(self) -> int: ...

    def survey(self) -> Survey: ...

    def to_columns(self, schema: pa.Schema) -> list[pa.Array]:
        """Give these columns of the settled layout, with nulls for any that the rows lack."""
