import random
import shutil

import numpy as np
import pytest
import reference
from deltalake import DeltaTable
from helpers import stored_weights, topic_rows, write_rows

import pmivec_spark as pmivec
from pmivec_spark.lake import BusyError, Lake
from pmivec_spark.lake.store import delta_tables
from pmivec_spark.spark.conf import temporarily

QUICK = {"dim": 8, "passes": 2, "min_count": 3, "force": True}


def assert_counts(path, rows):
    model = pmivec.load(path)
    assert model.words == reference.vocabulary(rows, 3)
    assert stored_weights(model) == reference.pair_weights(rows, 6, set(model.words))


def day(tmp_path, number, count=300):
    return write_rows(tmp_path / f"2026-01-{number:02}.txt", topic_rows(count, number))


def make_source(spark, path, rows, feed=True):
    frame = spark.createDataFrame([(n, " ".join(row)) for n, row in enumerate(rows)], "id long, text string")
    frame.write.format("delta").option("delta.enableChangeDataFeed", str(feed).lower()).save(str(path))
    return f"delta.`{path}`"


@pytest.mark.slow
def test_counts_after_a_seeded_sequence_of_changes_are_those_of_a_fresh_count(spark, tmp_path):
    lake, chooser, batches = Lake(tmp_path / "lake"), random.Random(7), {}
    source = make_source(spark, tmp_path / "source", topic_rows(40, 99))
    lake.ingest(tmp_path / "source", follow=True)
    changes = [
        f"INSERT INTO {source} VALUES (100, 'late t0w0 late t1w1 late'), (101, NULL)",
        f"UPDATE {source} SET text = 'changed t2w2 t2w3' WHERE id % 5 = 1",
        f"DELETE FROM {source} WHERE id % 3 = 0",
    ]
    steps = ["ingest", "ingest", "ingest", *chooser.sample(["ingest", "replace", "expire", *changes], 6)]
    for seed, step in enumerate(steps):
        if step in changes:
            spark.sql(step)
            assert lake.ingest(tmp_path / "source", follow=True)["status"] == "updated"
        elif step == "expire":
            lake.expire(name := chooser.choice(list(batches)))
            del batches[name]
        else:
            name = chooser.choice(list(batches)) if step == "replace" else f"day {seed}"
            batches[name] = [*topic_rows(30, seed), ["slowly", "t0w0"]]  # a word that is rare in each batch
            lake.ingest(write_rows(tmp_path / "in.txt", batches[name]), name, replace=step == "replace")
        if seed % 2:
            lake.refresh(**QUICK)
    rows = [
        row.text.split() for row in spark.sql(f"SELECT text FROM {source} WHERE text IS NOT NULL").collect()
    ]
    rows += [row for batch in batches.values() for row in batch]
    lake.refresh(**QUICK)
    assert_counts(tmp_path / "lake", rows)
    assert "slowly" in pmivec.load(tmp_path / "lake")

    assert lake.compact() == {"merged": ["source"], "removed_writes": 6}
    assert lake.refresh()["status"] == "unchanged" and lake.check()["equal"]
    lake.refresh(cold=True, **QUICK)
    assert lake.vacuum(keep_versions=1, hours=0)["removed_versions"] == [1, 2, 3, 4]
    assert_counts(tmp_path / "lake", rows)
    stored = DeltaTable(tmp_path / "lake/counts").to_pyarrow_table()
    assert set(stored["batch"].to_pylist()) == {"source", *batches}
    assert len(list((tmp_path / "lake/counts").glob("write=*/*.parquet"))) == len(
        DeltaTable(tmp_path / "lake/counts").file_uris()
    )
    assert len(list((tmp_path / "lake/models").iterdir())) == 1


def test_batches_are_named_and_settings_are_fixed(cli, tmp_path):
    lake, first = tmp_path / "lake", day(tmp_path, 1)
    assert cli("ingest", lake, first, "--batch", "one", "--window", 2, "--json").json["status"] == "added"
    copy = write_rows(tmp_path / "copy.txt", topic_rows(300, 1)[::-1])
    assert cli("ingest", lake, copy, "--batch", "one", "--json").json["status"] == "unchanged"
    assert "other content. Use --replace" in cli.refuses("ingest", lake, day(tmp_path, 2), "--batch", "one")
    assert "--window 2, not 3" in cli.refuses("ingest", lake, first, "--batch", "two", "--window", 3)
    assert "--tokenizer unicode, not whitespace" in cli.refuses(
        "ingest", lake, first, "--batch", "two", "--tokenizer", "whitespace"
    )
    for destructive in ("expire", "erase"):
        assert "no batch 'once'. `pmivec history`" in cli.refuses(destructive, lake, "--batch", "once")
    assert "no model yet" in cli.refuses("neighbors", lake, "t0w0")
    assert "is not a pmivec lake" in cli.refuses("ingest", tmp_path, first, "--batch", "one")
    assert "is not a pmivec model" in cli.refuses("train", first, "--out", lake)

    (pairs := tmp_path / "pairs.csv").write_text("a,b,count\nt0w0,extra,7.5\n")
    cli("ingest", lake, pairs, "--batch", "ready", "--pairs")
    cli("refresh", lake, "--passes", 1, "--dim", 4)
    model = pmivec.load(lake)
    assert model.pair("t0w0", "extra").count == 7.5
    assert (
        model.pair("t0w0", "t0w1").count == reference.pair_weights(topic_rows(300, 1), 2)["t0w0", "t0w1"] / 2
    )
    assert [cli("expire", lake, "--batch", "one", "--json").json["expired"] for _ in range(2)] == [
        ["one"],
        [],
    ]


@pytest.mark.parametrize("form", ["plain", "signed"])
def test_refresh_keeps_coordinates_and_versions(cli, tmp_path, form):
    path, lake = tmp_path / "lake", Lake(tmp_path / "lake")
    lake.ingest(write_rows(tmp_path / "a.txt", [*topic_rows(2000), *[["leaving", "t0w0"]] * 9]), "a")
    lake.refresh(dim=6, form=form)
    lake.ingest(
        write_rows(tmp_path / "a.txt", [*topic_rows(2000, 1), *[["arriving", "t0w0", "t0w1"]] * 9]),
        "a",
        replace=True,
    )
    summary, old, new = lake.refresh(), pmivec.load(path, version=1), pmivec.load(path)
    assert (summary["new_words"], summary["departed_words"]) == (1, 1) and summary["passes"] < len(old.losses)
    assert new.neighbors("arriving", 1)[0].word.startswith("t0") and "leaving" not in new
    cosines = {w: old[w] @ new[w] / np.linalg.norm(old[w]) / np.linalg.norm(new[w]) for w in new if w in old}
    assert (
        summary["drift"] == pytest.approx(1 - np.mean(list(cosines.values())), abs=1e-5)
        and summary["drift"] < 0.03
    )
    assert summary["moved_most"][0]["word"] == min(cosines, key=cosines.get)
    if form == "plain":
        assert "Add --cold" in cli.refuses("refresh", path, "--dim", 9)
        cli("rollback", path, "--to", 1)
        table = DeltaTable(path / "vectors").to_pyarrow_table().to_pydict()
        assert dict(zip(table["word"], table["vector"], strict=True)) == {w: old[w].tolist() for w in old}
        assert "leaving" in pmivec.load(path) and cli("neighbors", path, "arriving", "--version", 2).out
        assert cli("history", path, "--json").json["current"] == 1 == table["version"][0]


@pytest.mark.slow
def test_a_source_that_cannot_be_followed_names_the_way_to_rebuild(spark, cli, tmp_path):
    path, follow = tmp_path / "source", ("ingest", tmp_path / "lake", tmp_path / "source", "--follow")
    source = make_source(spark, path, topic_rows(40), feed=False)
    assert "no change feed" in cli(*follow).err
    spark.sql(f"DELETE FROM {source} WHERE id = 1")
    assert "no change feed" in cli.refuses(*follow)
    spark.sql(f"ALTER TABLE {source} SET TBLPROPERTIES (delta.enableChangeDataFeed = true)")
    assert "no change feed" in cli.refuses(*follow)
    assert cli(*follow, "--replace", "--json").json["rows"] == 39
    assert "already follows" in cli.refuses(*follow, "--batch", "twice")
    spark.sql(f"DELETE FROM {source} WHERE id = 2")
    unchecked = {
        "spark.databricks.delta.retentionDurationCheck.enabled": "false",
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": "2",
    }
    with temporarily(spark, unchecked):
        spark.sql(f"VACUUM {source} RETAIN 0 HOURS").collect()
    assert "was vacuumed" in (line := cli.refuses(*follow)) and "--replace" in line
    shutil.rmtree(path)
    make_source(spark, path, topic_rows(40, 1))
    assert "was replaced" in cli.refuses(*follow)


def test_train_reads_a_delta_table_at_a_pinned_version(spark, tmp_path):
    rows = topic_rows(60)
    spark.sql(f"DELETE FROM {make_source(spark, tmp_path / 'source', rows)} WHERE id >= 30")
    for version, wanted in ((None, rows[:30]), (0, rows)):
        pmivec.train(
            tmp_path / "source", tmp_path / "model", source_version=version, dim=4, passes=1, min_count=3
        )
        assert_counts(tmp_path / "model", wanted)


@pytest.mark.parametrize("lock", [True, False], ids=["with a lock", "as on an object store"])
def test_of_two_writers_one_stops_cleanly_and_nothing_counts_twice(tmp_path, monkeypatch, lock):
    from contextlib import nullcontext

    lake, append = Lake(tmp_path / "lake"), delta_tables.append_counts
    lake.ingest(day(tmp_path, 1), "one")

    def append_as_a_rival_ingests(*arguments):
        monkeypatch.setattr(delta_tables, "append_counts", append)
        append(*arguments)
        with pytest.raises(BusyError) if lock else nullcontext():
            lake.ingest(tmp_path / "2026-01-02.txt", "two")

    monkeypatch.setattr(delta_tables, "append_counts", append_as_a_rival_ingests)
    if not lock:
        monkeypatch.setattr("pmivec_spark.lake.store.access.locked", nullcontext)
    with nullcontext() if lock else pytest.raises(BusyError):
        lake.ingest(day(tmp_path, 2), "two")
    lake.refresh(**QUICK)
    assert_counts(tmp_path / "lake", topic_rows(300, 1) + topic_rows(300, 2))
