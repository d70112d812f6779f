"""Parquet files that tasks read with pyarrow, which must give what Spark SQL gives."""

import base64
import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import write_parquet

from pmivec_spark import InputError, config
from pmivec_spark.counting.chunks import add_tallies
from pmivec_spark.counting.vocabulary import WordCounts, merge_words
from pmivec_spark.read import files, parquet_files
from pmivec_spark.read.corpus_stage import Corpus, logs_of, read_chunks
from pmivec_spark.read.formats.parquet_footers import read_footers
from pmivec_spark.spark import session
from pmivec_spark.spark.conf import temporary_settings
from pmivec_spark.storage.locations import locate
from pmivec_spark.text.tokenizers import Tokenizer

LOG = config.resolve(config.given(None, {"column": "item", "group_by": "user", "order_by": "time"}))
TEXT = config.Settings()
NEW_YEAR = datetime.datetime(2026, 1, 1)
NEW_YEAR_SECONDS = 1_767_225_600
FAR_FUTURE = datetime.datetime(9999, 12, 31)
FAR_FUTURE_SECONDS = 253_402_214_400

# Each case has one event: the columns that differ from these, the writer's options, and what must be read.
PLAIN = {"item": ["a"], "user": [1], "time": [5]}
EVENTS = {
    "capitals": ({"item": None, " Item": ["b"]}, {}, ("b", 5, 0)),
    "dictionary": ({"item": pa.array(["b"]).dictionary_encode()}, {}, ("b", 5, 0)),
    "unsigned": ({"item": pa.array([2**64 - 1], pa.uint64())}, {}, (str(2**64 - 1), 5, 0)),
    "float": ({"item": [501.0], "time": [5.5]}, {}, ("501", 5, 500_000_000)),
    "decimal": ({"item": [Decimal("120.00")], "time": [Decimal("5.25")]}, {}, ("120", 5, 250_000_000)),
    "date": ({"user": [NEW_YEAR.date()], "time": [NEW_YEAR.date()]}, {}, ("a", NEW_YEAR_SECONDS, 0)),
    "date in 64 bits": ({"user": pa.array([NEW_YEAR.date()], pa.date64())}, {}, ("a", 5, 0)),
    "boolean group": ({"user": [True]}, {}, ("a", 5, 0)),
    "wide decimal": ({"item": pa.array([Decimal(10**25)], pa.decimal128(38, 8))}, {}, (str(10**25), 5, 0)),
    "seconds": ({"time": pa.array([5], pa.timestamp("s", "-05:00"))}, {}, ("a", 5, 0)),
    "before 1970": ({"time": pa.array([-1_999], pa.timestamp("ns"))}, {}, ("a", -1, 999_999_000)),
    "no zone": ({"time": pa.array([NEW_YEAR], pa.timestamp("ms"))}, {}, ("a", NEW_YEAR_SECONDS, 0)),
    "zone": ({"time": pa.array([5_000], pa.timestamp("ms", "Asia/Tokyo"))}, {}, ("a", 5, 0)),
    "nanoseconds": ({"time": pa.array([5_000_001_999], pa.timestamp("ns"))}, {}, ("a", 5, 1000)),
    "INT96": (
        {"time": [FAR_FUTURE]},
        {"use_deprecated_int96_timestamps": True},
        ("a", FAR_FUTURE_SECONDS, 0),
    ),
    "other columns": ({"clock": pa.array([1], pa.time64("ns"))}, {"compression": "zstd"}, ("a", 5, 0)),
}


def write_event(path, changes, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = {name: values for name, values in (PLAIN | changes).items() if values is not None}
    pq.write_table(pa.table(columns), path, **options)
    return path


def corpus_of(path, settings):
    return Corpus(files.find([str(path)], settings, locate))


def read_events(path, settings=LOG):
    """Each event's item, seconds, nanoseconds and group, in the order of those."""
    with session.running(session.Launch("local[2]", {}), None) as engine:
        logs = logs_of(engine, corpus_of(path, settings), settings).collect()
    found = []
    for events in (log.events for log in logs):
        items = events.words.take(events.codes).to_pylist()
        found += zip(
            items, events.seconds.tolist(), events.nanos.tolist(), events.group.tolist(), strict=True
        )
    return sorted(found)


def chunks_by_task(path, settings=TEXT):
    with session.running(session.Launch("local[2]", {}), None) as engine:
        chunks = read_chunks(engine, corpus_of(path, settings), settings, Tokenizer("unicode"))
        return chunks.pipe(lambda task_chunks: [list(task_chunks)]).collect()


def needs_spark_sql(path):
    entries = corpus_of(path, LOG).files.entries
    [checked] = parquet_files.check_files(list(zip(entries, read_footers(entries), strict=True)), LOG)
    return parquet_files.needs_spark_sql(checked)


@pytest.mark.parametrize(("changes", "options", "expected"), EVENTS.values(), ids=EVENTS)
def test_each_type_is_read_without_spark_sql(tmp_path, changes, options, expected):
    [event] = read_events(write_event(tmp_path / "day=1/a.parquet", changes, **options))
    assert event[:3] == expected


def test_spark_sql_reads_the_same_events(spark, tmp_path, monkeypatch):
    for number, (changes, options, _) in enumerate(EVENTS.values()):
        write_event(tmp_path / f"{number}.parquet", changes, **options)
    spark.sql("SELECT 'c' item, 2 user, TIMESTAMP '9999-01-01' time").write.parquet(str(tmp_path / "spark"))
    by_pyarrow = read_events(tmp_path)
    assert len(by_pyarrow) == len(EVENTS) + 1

    monkeypatch.setattr(parquet_files, "needs_spark_sql", lambda checked: True)
    with temporary_settings(spark, {"spark.sql.session.timeZone": "America/New_York"}):
        assert read_events(tmp_path) == by_pyarrow


def test_spark_sql_reads_the_same_nested_rows(spark, tmp_path, monkeypatch):
    columns = [
        pa.array(["a b", None, ""]).dictionary_encode(),
        pa.array([["c", None, "d"], None, []]),
        pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.uint32(), 2)),
        pa.array([[7.0, 8.0], None, [9.0]], pa.large_list(pa.float32())),
    ]
    for number, column in enumerate(columns):
        is_null = pa.array([False, True, False])
        document = pa.StructArray.from_arrays([column, column], ["other", "body"], mask=is_null)
        weight = [Decimal("1.50"), Decimal("2.00"), Decimal("3.00")]
        table = pa.table({"doc": document, "weight": weight})
        pq.write_table(table, tmp_path / f"{number}.parquet", row_group_size=2)

    def counts_and_tally():
        settings = TEXT.changed(column="doc.body", weight_column="weight")
        chunks = [chunk for task_chunks in chunks_by_task(tmp_path, settings) for chunk in task_chunks]
        words, counts = merge_words(map(WordCounts.of, chunks))
        return dict(zip(words.to_pylist(), counts, strict=True)), add_tallies(chunk.tally for chunk in chunks)

    counts, tally = counts_and_tally()
    assert counts == dict.fromkeys("abcd1278", 1500) | dict.fromkeys("569", 3000)
    monkeypatch.setattr(parquet_files, "needs_spark_sql", lambda checked: True)
    assert counts_and_tally() == (counts, tally)


def test_files_may_differ_in_their_columns_spelling_and_types(tmp_path):
    write_event(tmp_path / "a.parquet", {"item": None, " Item": [7], "user": ["1"]})
    write_event(tmp_path / "b.parquet", {"item": ["7"]})
    first, second = read_events(tmp_path)
    assert first == second


def test_a_field_of_a_null_struct_is_missing(tmp_path):
    product = [{"id": "a", "price": 1}, None, {"id": None, "price": 2}]
    path = write_parquet(tmp_path / "a.parquet", product=product, user=[1, 1, 1], time=[1, 2, 3])
    assert [event[:2] for event in read_events(path, LOG.changed(column="product.id"))] == [("a", 1)]


def test_the_tasks_share_one_file_by_its_row_groups(tmp_path):
    rows = [f"{number:0200}" for number in range(12_000)]
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"text": rows}), path, row_group_size=100, compression="none")
    pq.write_table(pa.table({"other": pa.array([], pa.int64())}), tmp_path / "empty.parquet")

    tasks = chunks_by_task(tmp_path)
    row_counts = [add_tallies(chunk.tally for chunk in chunks)["rows"] for chunks in tasks]
    assert len(row_counts) == 2
    assert min(row_counts) > 5_000
    words = [word for chunks in tasks for chunk in chunks for word in chunk.words.to_pylist()]
    assert sorted(words) == rows


def test_a_file_without_rows_is_empty_input(cli, tmp_path):
    path = write_parquet(tmp_path / "a.parquet", text=pa.array([], pa.string()))
    assert "it has no rows" in cli.refuses("train", path, "--out", tmp_path / "model")


def test_two_columns_of_one_name_are_refused(tmp_path):
    pq.write_table(pa.table([["a"], ["b"]], ["text", "text"]), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="more than one column named 'text'"):
        chunks_by_task(tmp_path)


@pytest.mark.parametrize("damage", ["page header", "page type", "checksum"])
def test_a_damaged_page_is_refused_by_its_file_s_name(tmp_path, damage):
    path = tmp_path / "a.parquet"
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    if damage == "checksum":
        pytest.importorskip("pyarrow", minversion="15")
        options["write_page_checksum"] = True
    pq.write_table(pa.table({"text": ["one two"]}), path, **options)
    content = bytearray(path.read_bytes())
    if damage == "checksum":
        content = content.replace(b"one two", b"one too")
    else:
        # The sixth byte is the first page's type. With a 2 it is an index, which a reader passes over.
        content[5] = 2 if damage == "page type" else 255
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"a\.parquet is truncated or damaged"):
        chunks_by_task(path)


def test_spark_sql_is_kept_for_a_folder_s_column_and_for_a_group_named_by_a_time(tmp_path):
    assert needs_spark_sql(write_event(tmp_path / "user=007/a.parquet", {"user": None}))
    assert needs_spark_sql(write_event(tmp_path / "b.parquet", {"user": [NEW_YEAR]}))


@pytest.mark.parametrize(("time", "expected"), [(NEW_YEAR, True), (5, False)])
def test_spark_sql_is_kept_for_times_in_the_legacy_calendar(tmp_path, time, expected):
    table = pa.table(PLAIN | {"time": [time]}, metadata={"org.apache.spark.legacyDateTime": ""})
    pq.write_table(table, tmp_path / "a.parquet")
    assert needs_spark_sql(tmp_path) == expected


def test_spark_sql_is_kept_for_encrypted_columns_under_a_plain_footer(tmp_path):
    encryption = pytest.importorskip("pyarrow.parquet.encryption")

    class KeyService(encryption.KmsClient):
        def wrap_key(self, key, master_key):
            return base64.b64encode(key)

    wanted = encryption.EncryptionConfiguration(
        "footer", column_keys={"key": ["item"]}, plaintext_footer=True
    )
    factory = encryption.CryptoFactory(lambda _: KeyService())
    properties = factory.file_encryption_properties(encryption.KmsConnectionConfig(), wanted)
    assert needs_spark_sql(write_event(tmp_path / "a.parquet", {}, encryption_properties=properties))
