"""A lake kept step by step, with ingest, expire, refresh and rollback."""

from contextlib import nullcontext

import numpy as np
import pytest
import reference
from deltalake import DeltaTable
from helpers import topic_rows, write_rows
from lake_samples import FORCED_FIT
from scheduler import assert_counts, rows_of

import pmivec_spark as pmivec
from pmivec_spark.lake import BusyError, Lake
from pmivec_spark.lake.store import delta_tables


@pytest.fixture
def first(tmp_path):
    return write_rows(tmp_path / "first.txt", rows_of(1))


@pytest.fixture
def second(tmp_path):
    return write_rows(tmp_path / "second.txt", rows_of(2))


@pytest.fixture
def path(cli, tmp_path, first):
    """A lake with a window of 2, whose one batch is named "one"."""
    path = tmp_path / "lake"
    assert cli("ingest", path, first, "--batch", "one", "--window", 2, "--json").json["status"] == "added"
    return path


def test_a_name_stands_for_one_content_in_any_files(cli, path, second, tmp_path):
    reordered = write_rows(tmp_path / "copy.txt", rows_of(1)[::-1])
    assert cli("ingest", path, reordered, "--batch", "one", "--json").json["status"] == "unchanged"
    assert "other content. Use --replace" in cli.refuses("ingest", path, second, "--batch", "one")


def test_the_first_batch_fixes_the_settings_that_change_counts(cli, path, second):
    ingest = ("ingest", path, second, "--batch", "two")
    assert "--window 2, not 3" in cli.refuses(*ingest, "--window", 3)
    assert "--tokenizer unicode, not whitespace" in cli.refuses(*ingest, "--tokenizer", "whitespace")


def test_a_wrong_name_or_folder_is_refused(cli, path, first, tmp_path):
    for command in ("expire", "erase"):
        assert "no batch 'once'. `pmivec history`" in cli.refuses(command, path, "--batch", "once")
    assert "no model yet" in cli.refuses("neighbors", path, "t0w0")
    assert "is not a pmivec lake" in cli.refuses("ingest", tmp_path, first, "--batch", "one")
    assert "is not a pmivec model" in cli.refuses("train", first, "--out", path)


def test_ready_pairs_add_to_counted_ones(cli, path, tmp_path):
    pairs = tmp_path / "pairs.csv"
    pairs.write_text("a,b,count\nt0w0,extra,7.5\n")
    cli("ingest", path, pairs, "--batch", "ready", "--pairs")
    cli("refresh", path, "--passes", 1, "--dim", 4)
    model = pmivec.load(path)
    assert model.pair("t0w0", "extra").count == 7.5
    assert model.pair("t0w0", "t0w1").count == reference.pair_weights(rows_of(1), 2)["t0w0", "t0w1"] / 2


def test_expiring_a_batch_twice_does_no_harm(cli, path):
    assert cli("expire", path, "--batch", "one", "--json").json["expired"] == ["one"]
    assert cli("expire", path, "--batch", "one", "--json").json["expired"] == []


def make_two_versions(folder, form):
    """Between them one word leaves and one arrives. Returns the second refresh's summary."""
    lake = Lake(folder / "lake")
    old_rows = topic_rows(2000) + [["leaving", "t0w0"]] * 9
    new_rows = topic_rows(2000, 1) + [["arriving", "t0w0", "t0w1"]] * 9
    lake.ingest(write_rows(folder / "a.txt", old_rows), "a")
    lake.refresh(dim=6, form=form)
    lake.ingest(write_rows(folder / "a.txt", new_rows), "a", replace=True)
    return lake.refresh()


def cosine(u, v):
    return u @ v / np.linalg.norm(u) / np.linalg.norm(v)


@pytest.mark.parametrize("form", ["plain", "signed"])
def test_a_refresh_keeps_the_coordinates(tmp_path, form):
    summary = make_two_versions(tmp_path, form)
    old = pmivec.load(tmp_path / "lake", version=1)
    new = pmivec.load(tmp_path / "lake")
    assert (summary["new_words"], summary["departed_words"]) == (1, 1)
    assert summary["passes"] < len(old.losses)
    assert new.neighbors("arriving", 1)[0].word.startswith("t0")
    assert "leaving" not in new

    cosines = {word: cosine(old[word], new[word]) for word in new if word in old}
    assert summary["drift"] == pytest.approx(1 - np.mean(list(cosines.values())), abs=1e-5)
    assert summary["drift"] < 0.03
    assert summary["moved_most"][0]["word"] == min(cosines, key=cosines.get)


def test_another_dim_needs_cold_and_a_rollback_reaches_sql_users(cli, tmp_path):
    make_two_versions(tmp_path, "plain")
    path = tmp_path / "lake"
    assert "Add --cold" in cli.refuses("refresh", path, "--dim", 9)

    cli("rollback", path, "--to", 1)
    assert cli("history", path, "--json").json["current"] == 1
    assert "leaving" in pmivec.load(path)
    assert cli("neighbors", path, "arriving", "--version", 2).out
    old = pmivec.load(path, version=1)
    rows = DeltaTable(path / "vectors").to_pyarrow_table().to_pylist()
    assert {row["word"]: row["vector"] for row in rows} == {word: old[word].tolist() for word in old}
    assert {row["version"] for row in rows} == {1}


def after_next_write(monkeypatch, rival):
    """Run `rival` once, between an ingest's writing of its counts and its commit."""
    real_append_counts = delta_tables.append_counts

    def append_counts(*arguments):
        monkeypatch.setattr(delta_tables, "append_counts", real_append_counts)
        real_append_counts(*arguments)
        rival()

    monkeypatch.setattr(delta_tables, "append_counts", append_counts)


def test_the_lock_turns_a_second_writer_away(tmp_path, monkeypatch, first, second):
    lake = Lake(tmp_path / "lake")
    lake.ingest(first, "one")

    def rival():
        with pytest.raises(BusyError):
            lake.ingest(second, "two")

    after_next_write(monkeypatch, rival)
    lake.ingest(second, "two")
    lake.refresh(**FORCED_FIT)
    assert_counts(tmp_path / "lake", rows_of(1, 2))


def test_without_a_lock_the_slower_writer_stops_and_nothing_counts_twice(
    tmp_path, monkeypatch, first, second
):
    lake = Lake(tmp_path / "lake")
    lake.ingest(first, "one")
    monkeypatch.setattr("pmivec_spark.lake.store.access.locked", nullcontext)
    after_next_write(monkeypatch, lambda: lake.ingest(second, "two"))
    with pytest.raises(BusyError):
        lake.ingest(second, "two")
    lake.refresh(**FORCED_FIT)
    assert_counts(tmp_path / "lake", rows_of(1, 2))
