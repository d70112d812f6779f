"""Damage, erasure, comparing versions, and serving."""

import errno
import json
import shutil
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reference
from deltalake import DeltaTable, QueryBuilder
from helpers import ROOT, stored_weights, topic_rows, write_rows

import pmivec_spark as pmivec
from pmivec_spark.lake import GateError, Lake
from pmivec_spark.lake.store import delta_tables, ledger
from pmivec_spark.storage.locations import LocalLocation, locate

FIT = {"dim": 6, "passes": 2, "min_count": 1, "force": True}
SECRETS = ["aaaasecret", "zzzzsecret"]
ROWS = {"a": topic_rows(200, 1), "b": topic_rows(200, 2) + [[*SECRETS, "t0w0"]] * 9, "c": topic_rows(200, 3)}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """Version 1 has the batch a, and version 2 all three."""
    lake = Lake((folder := tmp_path_factory.mktemp("prepared")) / "lake")
    for name, rows in ROWS.items():
        lake.ingest(write_rows(folder / f"{name}.txt", rows), name)
        if name != "b":
            lake.refresh(**FIT)
    return folder


@pytest.fixture
def path(prepared, tmp_path):
    return shutil.copytree(prepared / "lake", tmp_path / "lake")


def assert_counts(path, names):
    assert stored_weights(pmivec.load(path)) == reference.pair_weights(
        [row for n in names for row in ROWS[n]], 6
    )


def column_of(table, name):
    """By deltalake's own engine, since its pyarrow reader needs a newer pyarrow than our oldest."""
    found = QueryBuilder().register("own", DeltaTable(table)).execute(f"SELECT {name} FROM own")
    return set(found.read_all()[name].to_pylist())


def holding(path, word):
    """The files that have it among their bytes or, unpacked, among their values."""
    return [
        file for file in path.rglob("*") if file.is_file() and (
            word.encode() in file.read_bytes() or (file.suffix == ".parquet" and word in str(pq.ParquetFile(file).read().to_pylist()))
        )
    ]  # fmt: skip


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[data.rindex(b"t1w1")] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize("damage", ["a lost commit", "a changed bit"])
def test_the_counts_table_is_held_to_the_ledger(cli, prepared, path, damage):
    if damage == "a lost commit":
        max((path / "counts/_delta_log").iterdir()).unlink()
        assert "batch 'c' are missing" in cli.refuses("refresh", path, "--cold")
    else:
        flip_a_bit(next(max(path.glob("counts/write=*")).glob("*.parquet")))
    assert "batch 'c' are missing" in cli.refuses("check", path)
    assert (
        cli("ingest", path, prepared / "c.txt", "--batch", "c", "--replace", "--json").json["status"]
        == "replaced"
    )
    Lake(path).refresh(cold=True, **FIT)
    assert_counts(path, "abc")


def test_damaged_totals_and_a_stale_vectors_table_are_made_again(cli, path):
    flip_a_bit(next(path.glob("totals/*/*.parquet")))
    max((path / "vectors/_delta_log").iterdir()).unlink()
    assert cli("check", path, "--json").json == {
        "status": "rebuilt",
        "equal": False,
        "rebuilt": ["totals", "vectors"],
    }
    assert column_of(path / "vectors", "version") == {2}
    assert cli("check", path, "--json").json["equal"]
    next(path.glob("totals/*/*.parquet")).unlink()
    cli("expire", path, "--batch", "a")
    assert "made again" in cli("refresh", path, "--passes", 2).err
    assert_counts(path, "bc")


def test_erasure_leaves_no_byte_of_a_batch(spark, cli, path):
    served = pmivec.load(path)
    assert all(len(holding(path, word)) > 3 for word in SECRETS)
    assert cli("erase", path, "--batch", "b", "--json").json == {
        "erased": "b",
        "removed_versions": [1, 2],
        "version": 3,
    }
    assert [holding(path, word) for word in SECRETS] == [[], []]
    assert_counts(path, "ac")
    assert SECRETS[0] not in served.latest() and Lake(path).erase("b")["version"] == 3
    for table, column, wanted in (("vectors", "word", set(served.latest())), ("counts", "batch", {"a", "c"})):
        assert column_of(path / table, column) == wanted
        assert {
            row[0] for row in spark.read.format("delta").load(str(path / table)).select(column).collect()
        } == wanted
    assert [Lake(path).erase(name)["version"] for name in "ac"] == [4, None]
    assert holding(path, "t0w0") == [] and "no model" in cli.refuses("info", path)


def test_erasure_reaches_what_delta_itself_wrote_and_the_phrases(spark, tmp_path):
    shutil.unpack_archive(ROOT / "tests/compatibility/93bef5e/stored.zip", tmp_path)
    lake = Lake(path := tmp_path / "lake")
    lake.ingest(secret := write_rows(tmp_path / "b.txt", ROWS["b"]), "b")
    lake.refresh(force=True, passes=2)
    vectors = spark.read.format("delta").load(str(path / "vectors"))
    vectors.write.format("delta").mode("overwrite").save(
        str(path / "vectors")
    )  # with statistics, as a release did
    assert any("_delta_log" in file.parts for file in holding(path, SECRETS[0]))
    lake.expire("b")
    lake.erase("b")
    assert spark.read.format("delta").load(str(path / "vectors")).count() == len(pmivec.load(path))

    (phrased := Lake(tmp_path / "phrased")).ingest(secret, "b", phrases=True)
    phrased.ingest(write_rows(tmp_path / "a.txt", ROWS["a"]), "a")
    assert any("phrases" in file.parts for file in holding(tmp_path / "phrased", SECRETS[0]))
    phrased.erase("b")
    assert [holding(tmp_path, word) for word in SECRETS] == [[secret], [secret]]


def test_changes_finds_what_was_planted_and_little_else(cli, tmp_path):
    lake, path = Lake(tmp_path / "lake"), tmp_path / "lake"
    for seed, (word, planted) in enumerate([("leaving", ["t0w5", "t1w5"]), ("<b>new", ["t2w5", "t3w5"])]):
        rows = (
            topic_rows(2000, seed)
            + [planted] * 40
            + [[word, "t0w0"]] * 6
            + [["mover", f"t{seed + 4}w{n % 9}"] for n in range(40)]
            + [["seldom", f"t{seed}w{n % 9}"] for n in range(12)]
        )
        lake.ingest(write_rows(tmp_path / "a.txt", rows), "a", replace=True, tokenizer="whitespace")
        lake.refresh(dim=8, force=True)
        assert seed or "no version before 1" in cli.refuses("changes", path)
    found = cli("changes", path, "--json").json
    assert found == lake.changes(1, 2) and (found["from"], found["version"]) == (1, 2)
    assert (found["new"], found["departed"]) == (
        [{"word": "<b>new", "count": 6}],
        [{"word": "leaving", "count": 6}],
    )
    assert [sorted((found[way][0]["a"], found[way][0]["b"])) for way in ("rose", "fell")] == [
        ["t2w5", "t3w5"],
        ["t0w5", "t1w5"],
    ]
    assert (
        found["rose"][0]["count"] == [0, 40]
        and found["pairs_rose"] + found["pairs_fell"] < 6 < found["pairs_tested"]
    )
    assert "seldom" not in [each["word"] for each in found["neighbors"]]
    assert found["neighbors"][0]["word"] == "mover" and found["neighbors"][0]["gained"][0]["word"].startswith(
        "t5"
    )
    assert "1 new words" in cli("changes", path).out
    cli("report", path, "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert (
        "What changed since version 1" in page and "<td>&lt;b&gt;new</td>" in page and "nightly-drift" in page
    )


def test_a_server_sees_a_new_version_and_answers_name_theirs(cli, path, monkeypatch):
    model = pmivec.load(path, guess=True)
    with monkeypatch.context() as patch:
        patch.setattr("pmivec_spark.lake.store.ledger.latest", None)
        assert model.version == 2 and model.latest() is model
    assert pmivec.load(path, 1).latest().version == 2
    Lake(path).expire("a")
    assert model.latest() is model
    Lake(path).rollback(1)
    assert model.latest().version == 1 and model.latest()["t0w00"].any() and SECRETS[0] in model
    assert (
        "version\t1" in cli("info", path).out
        and cli("pmi", path, "t0w0", "t0w1", "--json").json["version"] == 1
    )
    assert {row["version"] for row in cli("neighbors", path, "t0w0", "--version", 2, "--json").json} == {2}
    assert "version 1" in cli("embed", path, "t0w0", "--json").err


@pytest.mark.parametrize("stopped_by", ["the gate", "a kill"])
def test_erasure_reaches_a_date_that_never_came_in(path, tmp_path, monkeypatch, stopped_by):
    for day, rows in (
        ("2026-01-01", [*topic_rows(200, 4), ["unpublished", "t0w0"]]),
        ("2026-01-02", topic_rows(200, 5)),
    ):
        write_rows(tmp_path / f"{day}.txt", rows)
    with monkeypatch.context() as patch, pytest.raises((GateError, TypeError)):
        if stopped_by == "a kill":  # it fails just before it would publish, and cleans nothing up
            patch.setattr("pmivec_spark.lake.refresh.refreshing.publish_new", None)
            patch.setattr("pmivec_spark.lake.store.delta_tables.discard_writes", None)
        Lake(path).nightly(
            tmp_path / "{date}.txt",
            from_date="2026-01-01",
            to_date="2026-01-02",
            max_drift=0,
            force=stopped_by == "a kill",
        )
    assert holding(path, "unpublished")
    assert Lake(path).erase("2026-01-01") == {"erased": "2026-01-01", "removed_versions": [], "version": 2}
    assert holding(path, "unpublished") == [] and Lake(path).check()["status"] == "sound"


def test_vacuum_counts_its_hours_from_expiry_and_says_what_stays(cli, path):
    (notes := path / "counts/my copy.parquet").write_text("the user's own")
    cli("expire", path, "--batch", "b")
    said = cli("vacuum", path, "--json")
    assert (said.json["removed_writes"], said.json["waiting_writes"]) == (0, 1)
    assert "counts of 0 batches" in said.err and "1 more are still on disk" in said.err

    a_week_ago = (datetime.now(timezone.utc) - timedelta(hours=169)).isoformat()
    for file in sorted(path.glob("ledger/*.json"))[:-1]:  # all but the entry of that vacuum
        entry = json.loads(file.read_text())
        entry["state"]["time"] = a_week_ago
        file.write_text(json.dumps(entry))
    assert Lake(path).vacuum()["removed_writes"] == 1
    notes.unlink()  # which fails if vacuum took it
    assert holding(path / "counts", "t0w0") and not holding(path / "counts", SECRETS[0])


def test_vacuum_frees_a_disk_that_has_no_room_for_a_commit(cli, path, monkeypatch):
    writing = LocalLocation.writing

    def write_if_room(self, *arguments, **options):
        if len(list(path.glob("models/*"))) > 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        return writing(self, *arguments, **options)

    monkeypatch.setattr(LocalLocation, "writing", write_if_room)
    assert "still full. Lower --keep-versions" in cli.refuses("vacuum", path, code=1)
    assert Lake(path).vacuum(keep_versions=1)["removed_versions"] == [1]
    assert [each["vacuumed"] for each in Lake(path).history()["versions"]] == [True, False]
    assert_counts(path, "abc")


def test_running_out_of_memory_marks_no_batch_as_damaged(cli, path, monkeypatch):
    read_counts = delta_tables.read_counts

    def without_memory(*_):
        raise pa.ArrowMemoryError("malloc of size 64 failed")

    with monkeypatch.context() as patch:
        patch.setattr(delta_tables, "read_counts", lambda *given: read_counts(*given[:-1], without_memory))
        assert "out of memory" in cli.refuses("check", path, code=1)
    assert ledger.latest(locate(path)).damaged == []
