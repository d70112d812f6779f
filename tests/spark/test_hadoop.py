"""Files through Hadoop's FileSystem. Its local file system stands in for the others."""

import os
from unittest import mock

import pytest
from helpers import QUICK

import pmivec_spark as pmivec
from pmivec_spark.spark import compat, file_statuses
from pmivec_spark.spark.file_statuses import FileStatus
from pmivec_spark.spark.hadoop import HadoopLocation, stamp_of

MODIFIED_MS = 1_767_225_600_678


@pytest.mark.parametrize(
    ("path", "is_folder", "etag", "stamp"),
    [
        ("hdfs://name/a", False, None, "1767225600678:None"),
        ("abfss://data@shop/a", False, None, "1767225600:None"),
        ("s3a://bucket/a", False, '"9b2c-2"', "1767225600:9b2c-2"),
        ("s3a://bucket/a", False, "9b2c", "1767225600:9b2c"),
        ("s3a://bucket/a", False, None, "1767225600:null"),
        ("s3a://bucket/folder", True, None, "0:null"),
    ],
)
def test_a_stamp_has_the_form_whose_hashes_lakes_hold(path, is_folder, etag, stamp):
    status = FileStatus(path, is_folder, 1, MODIFIED_MS, is_on_s3=path.startswith("s3a:"), etag=etag)
    assert stamp_of(status) == stamp


def test_other_hadoop_file_systems_put_files_whole_or_not_at_all(spark, tmp_path):
    file = HadoopLocation(f"file:{tmp_path}", spark) / "a b/entry.json"
    file.write_json(1, replace=False)
    with pytest.raises(FileExistsError):
        file.write_json(2, replace=False)
    assert file.read_json() == 1

    file.write_json(3)
    assert file.read_json() == 3
    assert [path.name for path in tmp_path.glob("a b/[!.]*")] == ["entry.json"]


@pytest.mark.end_to_end
def test_a_listing_gives_each_file_s_name_size_and_stamp_whatever_it_is_called(spark, tmp_path):
    sizes = {"part 1%20.txt": 1, "{path=a; isDirectory=true; modification_time=0;": 20, 'a "é"\n': 0}
    for name, size in sizes.items():
        (tmp_path / name).write_bytes(bytes(size))
    (tmp_path / "day=1; é, x").mkdir()
    for path in tmp_path.iterdir():
        os.utime(path, ns=(0, MODIFIED_MS * 10**6))

    folder = HadoopLocation(f"file:{tmp_path}", spark)
    entries = folder.children()
    assert {entry.location.name: entry.size for entry in entries if not entry.is_folder} == sizes
    assert [(entry.location.name, entry.size) for entry in entries if entry.is_folder] == [("day=1; é, x", 0)]
    for entry in entries:
        asked_alone = entry.location.entry()
        assert entry.stamp == asked_alone.stamp == f"{MODIFIED_MS}:None"
        assert (entry.size, entry.is_folder) == (asked_alone.size, asked_alone.is_folder)
    assert (folder / "day=1; é, x").children() == []
    assert (folder / "missing").children() == []


def statuses_in_new_folder(spark, folder, file_count):
    folder.mkdir()
    for number in range(file_count):
        (folder / f"part-{number}").write_bytes(bytes(number))
    path = compat.gateway_of(spark).jvm.org.apache.hadoop.fs.Path(f"file:{folder}")
    return path.getFileSystem(compat.hadoop_conf(spark)).listStatus(path)


def test_a_listing_read_together_equals_one_read_file_by_file(spark, tmp_path):
    statuses = statuses_in_new_folder(spark, tmp_path / "files", 50)
    one_by_one = [file_statuses.read_status(status) for status in statuses]
    assert file_statuses.read_statuses(compat.gateway_of(spark), statuses) == one_by_one


def test_a_large_listing_takes_fewer_round_trips_than_it_has_files(spark, tmp_path):
    statuses = statuses_in_new_folder(spark, tmp_path / "files", 500)
    gateway = compat.gateway_of(spark)
    client = gateway._gateway_client
    with mock.patch.object(client, "send_command", wraps=client.send_command) as send:
        assert len(file_statuses.read_statuses(gateway, statuses)) == 500
    # py4j starts a method call with "c". Its other commands, such as freeing objects, come at any time.
    method_calls = [call for call in send.call_args_list if call.args[0].startswith("c")]
    assert 0 < len(method_calls) < 500


def test_a_file_system_that_has_no_file_context_takes_a_model(spark, topics, tmp_path):
    """Like Databricks' own, this dbfs: has a FileSystem and no AbstractFileSystem. It shows `tmp_path`."""
    conf = compat.hadoop_conf(spark)
    conf.set("fs.dbfs.impl", "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme")
    conf.set("fs.viewfs.mounttable.shop.link./files", f"file:{tmp_path}")

    file = HadoopLocation("dbfs://shop/files/entry.json", spark)
    file.write_json(1, replace=False)
    with pytest.raises(FileExistsError):
        file.write_json(2, replace=False)
    file.write_json(3)
    assert file.read_json() == 3

    model = pmivec.train(topics, "dbfs://shop/files/model", **QUICK)
    assert model.words == pmivec.load(tmp_path / "model").words
