import itertools
import os
import uuid
from contextlib import suppress

import pytest

from pmivec_spark.storage import table_folders
from pmivec_spark.storage.locations import LocalLocation, locate


class Killed(BaseException):
    pass


def write(table, content):
    with table_folders.replacing(locate(table)) as draft:
        os.mkdir(draft.uri)
        for name in [*(f"part-0000{n}-{uuid.uuid4()}-c000.snappy.parquet" for n in range(2)), "_SUCCESS"]:
            with open(f"{draft}/{name}", "w") as file:
                file.write(content)


def read(table):
    return [file.read_text() for file in table.glob("part-*.parquet")]


@pytest.mark.parametrize("exchanges", [True, False], ids=["on a local disk", "elsewhere"])
def test_a_kill_at_any_step_neither_doubles_a_table_nor_loses_it(tmp_path, monkeypatch, exchanges):
    if not exchanges:
        monkeypatch.setattr(table_folders, "_exchanged", lambda _: False)

    for point in itertools.count():
        table, steps = tmp_path / str(point) / "table", itertools.count()
        write(table, "old")
        (table / "part-of-my-notes.txt").write_text("mine")

        def dying(method, point=point, steps=steps):
            def step(*arguments, **options):
                if next(steps) >= point:
                    raise Killed
                return method(*arguments, **options)

            return step

        with monkeypatch.context() as patch, suppress(Killed):
            for name in ("delete", "move_to", "write_json"):
                patch.setattr(LocalLocation, name, dying(getattr(LocalLocation, name)))
            write(table, "new")
            break
        seen = read(table)
        assert len(set(seen)) <= 1 and (len(seen) == 2 or not (exchanges or (table / "_SUCCESS").exists()))

        with suppress(Killed), table_folders.replacing(locate(table)):  # a rerun that fails
            raise Killed
        assert read(table) in (["old"] * 2, ["new"] * 2) and os.listdir(table.parent) == ["table"]
        assert (table / "part-of-my-notes.txt").read_text() == "mine"
    assert point > 5 and read(table) == ["new"] * 2 and (table / "part-of-my-notes.txt").exists()
