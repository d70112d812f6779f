"""HDFS without a JVM, when its connection drops. `tests/run/test_yarn.py` has a real HDFS."""

import itertools
import os
import socketserver
import threading
from types import SimpleNamespace

import pytest
from helpers import QUICK_FLAGS, made_model, store, topic_rows, write_rows

from pmivec_spark.storage import site

# These are what hdfs-native raises.
DROPPED = OSError("RPC listener disconnected")
DENIED = RuntimeError(
    'RPCError("org.apache.hadoop.security.AccessControlException", "Permission denied: ann")'
)
HDFS_SITE = """<configuration xmlns:xi="http://www.w3.org/2001/XInclude">
  <property name="dfs.client.failover.max.attempts" value="1"/>
  <property name="dfs.client.failover.sleep.max.millis" value="1"/>
  <xi:include href="shop.xml"/>
</configuration>
"""
NAME_SERVICE = """<configuration>
  <property name="dfs.ha.namenodes.shop" value="one"/>
  <property name="dfs.namenode.rpc-address.shop.one" value="127.0.0.1:${env.NAME_NODE_PORT}"/>
</configuration>
"""


class FolderClient:
    """Stands in for hdfs-native's client. It serves the local disk, and fails the call numbered `failing_call`."""

    def __init__(self):
        self.fail_at(None, None)

    def fail_at(self, failing_call, error):
        self.calls = 0
        self.failing_call = failing_call
        self.error = error

    def count_call(self):
        self.calls += 1
        if self.calls == self.failing_call:
            raise self.error

    def get_file_info(self, path):
        self.count_call()
        return status_of(path)

    def list_status(self, path, recursive):
        self.count_call()
        return [status_of(f"{path}/{name}") for name in os.listdir(path)]

    def read(self, path):
        self.count_call()
        return open(path, "rb")


def status_of(path):
    unused = dict.fromkeys(["permission", "owner", "group", "modification_time", "access_time"], 0)
    return SimpleNamespace(path=path, length=os.stat(path).st_size, isdir=os.path.isdir(path), **unused)


@pytest.fixture
def client(monkeypatch):
    client = FolderClient()
    monkeypatch.setattr("hdfs_native.fsspec.Client", lambda *_: client)
    return client


@pytest.mark.parametrize("kind", ["model", "lake"])
@pytest.mark.parametrize(
    ("error", "code", "cause"), [(DROPPED, 1, "listener disconnected"), (DENIED, 2, "Permission denied")]
)
def test_no_call_that_fails_is_taken_for_a_missing_file(cli, client, tmp_path, monkeypatch, kind, error, code, cause):  # fmt: skip
    if kind == "model":
        store(made_model(["t0w0", "t0w1"], [[1, 0], [1, 1]]), tmp_path / kind)
    else:
        cli("nightly", tmp_path / kind, write_rows(tmp_path / "a.txt", topic_rows(200)), *QUICK_FLAGS)

    for failing_call in itertools.count(1):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / f"cache-{failing_call}"))
        client.fail_at(failing_call, error)
        said = cli.run("neighbors", f"hdfs://127.0.0.1:1{tmp_path}/{kind}", "t0w0")
        if client.calls < failing_call:
            break
        assert cause in said.err and "Unexpected" not in said.err
        assert said.code == code
    assert said.code == 0 and failing_call > 5


def test_a_name_node_from_an_included_file_is_asked_and_its_hanging_up_asks_for_a_retry(cli, tmp_path, monkeypatch):  # fmt: skip
    connections = []

    class HangUp(socketserver.BaseRequestHandler):
        def handle(self):
            connections.append(self.request.recv(4))

    (tmp_path / "hdfs-site.xml").write_text(HDFS_SITE)
    (tmp_path / "shop.xml").write_text(NAME_SERVICE)
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    with socketserver.TCPServer(("127.0.0.1", 0), HangUp) as server:
        monkeypatch.setenv("NAME_NODE_PORT", str(server.server_address[1]))
        # Without this address the client would take the name service's name for a host's.
        assert site.hadoop_settings()["dfs.namenode.rpc-address.shop.one"].endswith(
            str(server.server_address[1])
        )
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        line = cli.refuses("neighbors", "hdfs://shop/model", "cat", code=1)
        server.shutdown()
    assert "connection to HDFS failed" in line
    assert connections[0] == b"hrpc"
