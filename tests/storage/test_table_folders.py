"""Replacing a folder of Parquet files, with a kill at each step in turn."""

import itertools
import os
import uuid
from contextlib import suppress

import pytest

from pmivec_spark.storage import table_folders
from pmivec_spark.storage.locations import LocalLocation, locate

OLD = ["old", "old"]
NEW = ["new", "new"]


class Killed(BaseException):
    pass


def write(table, content):
    """Write a table of two files, which are named as Spark names them."""
    names = [f"part-0000{number}-{uuid.uuid4()}-c000.snappy.parquet" for number in range(2)]
    with table_folders.replacing(locate(table)) as draft:
        os.mkdir(draft.uri)
        for name in [*names, "_SUCCESS"]:
            with open(f"{draft}/{name}", "w") as file:
                file.write(content)


def read(table):
    return [file.read_text() for file in table.glob("part-*.parquet")]


def write_until_killed(table, content, allowed_steps):
    """Write a table, but let only so many changes to the disk through. Returns whether it finished."""
    steps = itertools.count()

    def killable(method):
        def step(*arguments, **options):
            if next(steps) >= allowed_steps:
                raise Killed
            return method(*arguments, **options)

        return step

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for name in ("delete", "move_to", "write_json"):
            patch.setattr(LocalLocation, name, killable(getattr(LocalLocation, name)))
        write(table, content)
        return True
    return False


@pytest.mark.parametrize("can_exchange", [True, False], ids=["on a local disk", "elsewhere"])
def test_a_kill_at_any_step_neither_doubles_a_table_nor_loses_it(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(table_folders, "_try_to_exchange", lambda _: False)

    for allowed_steps in itertools.count():
        table = tmp_path / str(allowed_steps) / "table"
        notes = table / "part-of-my-notes.txt"
        write(table, "old")
        notes.write_text("mine")
        if write_until_killed(table, "new", allowed_steps):
            break

        # A reader never sees both tables. It may see part of one, but then without _SUCCESS.
        assert len(set(read(table))) <= 1
        if can_exchange or (table / "_SUCCESS").exists():
            assert read(table) in (OLD, NEW)

        # The next run repairs the table, even if it then fails.
        with suppress(Killed), table_folders.replacing(locate(table)):
            raise Killed
        assert read(table) in (OLD, NEW)
        assert os.listdir(table.parent) == ["table"]
        assert notes.read_text() == "mine"

    assert allowed_steps > 5
    assert read(table) == NEW
    assert notes.exists()
