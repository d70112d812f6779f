"""Checking Parquet files by their footers, and dividing them into parts that tasks read with pyarrow.

That spares the seconds that Spark SQL takes to start. A file that pyarrow might read differently is left to
`sql/parquet_frames.py`, so the counts are the same by either way.
"""

from typing import NamedTuple

import pyarrow as pa

from pmivec_spark.arrays import in_groups
from pmivec_spark.config import Settings
from pmivec_spark.read import columns, partition_folders, routes
from pmivec_spark.read.columns import Roles
from pmivec_spark.read.formats.parquet_footers import Footer
from pmivec_spark.read.formats.parquet_rows import RowGroups
from pmivec_spark.read.leaves import leaf_names, leaves_of
from pmivec_spark.storage.locations import Entry

# With this many parts for each slot, the tasks can be given nearly equal shares.
_PARTS_PER_SLOT = 8


class CheckedFile(NamedTuple):
    file: Entry
    footer: Footer
    roles: Roles  # as this file spells them


def check_files(footers: list[tuple[Entry, Footer]], settings: Settings) -> list[CheckedFile]:
    """The first file decides the roles, and every other must have them. Files without rows are left out."""
    footers = [(file, footer) for file, footer in footers if footer.row_count] or footers[:1]
    first_file, first_footer = footers[0]
    wanted = partition_folders.choose_roles(leaf_names(first_footer.schema), first_file, settings)

    checked_files = []
    for file, footer in footers:
        source = str(file.location)
        leaves = leaves_of(footer.schema)
        names = partition_folders.names_with_keys(leaf_names(footer.schema), file)
        roles = columns.find_roles(wanted, names, settings, source)
        for role, name in roles.items():
            if name in leaves:
                columns.check_type(role, name, leaves[name].type, source)
        checked_files.append(CheckedFile(file, footer, roles))
    return checked_files


def needs_spark_sql(checked: CheckedFile) -> bool:
    """Whether only Spark can read this file's roles, or can say what they mean."""
    if not routes.tasks_can_open(checked.file) or not checked.footer.pyarrow_can_decode:
        return True
    leaves = leaves_of(checked.footer.schema)
    for role, name in checked.roles.items():
        if name not in leaves:
            return True  # A key=value folder gives this column, and Spark infers its type.
        if pa.types.is_fixed_size_list(leaves[name].type) and len(leaves[name].path) > 1:
            return True  # pyarrow 14 fails on such a list in a struct that is null.
        column_type = columns.plain_type(leaves[name].type)
        if pa.types.is_timestamp(column_type) and not role.startswith("order"):
            return True  # A group is named by its time as written in the session's zone.
        if pa.types.is_temporal(column_type) and checked.footer.has_julian_dates:
            return True
    return False


def split_by_row_groups(files: list[CheckedFile], slots: int) -> list[RowGroups]:
    """Cut the files into runs of row groups. Small ones stay together, since each part reads the footer."""
    total_bytes = sum(checked.file.size for checked in files)
    part_bytes = min(total_bytes / (slots * _PARTS_PER_SLOT), routes.PART_BYTES)
    return [part for checked in files for part in _split_file(checked, part_bytes)]


def _split_file(checked: CheckedFile, part_bytes: float) -> list[RowGroups]:
    row_counts = checked.footer.row_group_sizes
    bytes_per_row = checked.file.size / max(checked.footer.row_count, 1)
    filled_groups = [number for number, row_count in enumerate(row_counts) if row_count]
    parts = []
    for numbers in in_groups(filled_groups, row_counts.__getitem__, part_bytes / bytes_per_row):
        size = round(bytes_per_row * sum(row_counts[number] for number in numbers))
        parts.append(RowGroups(size, checked.file.location.uri, numbers, checked.roles))
    return parts
