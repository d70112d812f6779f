"""Remote stores as they really behave, by a mock of S3 on loopback."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from helpers import made_model, store

import pmivec_spark as pmivec
from pmivec_spark.config import Settings
from pmivec_spark.errors import BusyError, InputError
from pmivec_spark.read import files
from pmivec_spark.storage import folders, leases, remote, site
from pmivec_spark.storage.locations import (
    ArrowLocation,
    LocalLocation,
    Location,
    check_path,
    locate,
    locate_stored,
)


class MockS3(BaseHTTPRequestHandler):
    """Serves a folder. A listing has milliseconds and one object does not; a `dropped` one is cut off."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        url, root = urlsplit(self.path), self.server.root
        if "list-type" in (query := parse_qs(url.query)):
            prefix = query.get("prefix", [""])[0]
            listed = "".join(
                f"<CommonPrefixes><Prefix>{prefix}{path.name}/</Prefix></CommonPrefixes>"
                if path.is_dir()
                else f"<Contents><Key>{prefix}{path.name}</Key><Size>{path.stat().st_size}</Size>"
                "<LastModified>2026-01-01T00:00:00.678Z</LastModified></Contents>"
                for path in (root / "bucket" / prefix).glob("*")
            )
            return self.answer(200, f"<ListBucketResult><KeyCount>{len(listed)}</KeyCount>{listed}</ListBucketResult>".encode())  # fmt: skip
        if not (file := root / unquote(url.path[1:])).is_file():
            return self.answer(404, b"")
        if self.command == "GET" and file.name == self.server.dropped:
            return self.connection.close()
        first, _, last = self.headers.get("Range", "=0-").partition("=")[2].partition("-")
        self.answer(200, file.read_bytes()[int(first) : int(last) + 1 if last else None])

    do_HEAD = do_GET

    def answer(self, code, body):
        self.send_response(code)
        self.send_header("Content-Length", len(body))
        self.send_header("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))


@pytest.fixture
def s3(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockS3) as server:
        server.root, server.dropped = tmp_path, None
        variables = {"ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b", "REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}  # fmt: skip
        for name, value in (variables | {"ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}"}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        store(made_model(["cat", "dog"], [[1, 0], [1, 1]]), tmp_path / "bucket/user/ann/model")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_listing_and_one_object_agree_on_a_file_s_time(s3):
    folder = "s3://bucket/user/ann/model"
    listed, named = (files.find([path], Settings(), locate).fingerprint() for path in (folder, f"{folder}/manifest.json"))  # fmt: skip
    assert named[0] in listed


def test_a_dropped_connection_asks_for_a_retry_and_a_missing_file_does_not(s3, cli, tmp_path):
    s3.dropped, ask = "vectors.npy", ("neighbors", "s3://bucket/user/ann/model", "cat")
    assert "may pass" in cli.refuses(*ask, code=1)
    next(tmp_path.rglob("vectors.npy")).unlink()
    assert "missing or damaged" in cli.refuses(*ask, code=2)


def test_a_version_isdownloaded_once_and_a_server_follows_the_next(s3, tmp_path):
    model = pmivec.load(address := "s3://bucket/user/ann/model")
    s3.dropped = "vectors.npy"
    assert pmivec.load(address).words == ["cat", "dog"] and model.latest() is model
    s3.dropped = None
    next(tmp_path.glob("cache/**/words.parquet")).write_bytes(b"damaged")
    assert pmivec.load(address).words == ["cat", "dog"]
    for number in range(4):
        store(made_model([f"word{number}"], [[1, 0]]), tmp_path / "bucket/user/ann/model")
        assert model.latest().words == [f"word{number}"]
    assert len(list(tmp_path.glob("cache/**/vectors.npy"))) == 3 and model["dog"].tolist() == [1, 1]


def test_a_bucket_s_region_is_looked_up(s3, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setattr("pyarrow.fs.resolve_s3_region", {"elsewhere": "eu-north-1"}.get)
    monkeypatch.setattr("pyarrow.fs.S3FileSystem", dict)
    assert locate("s3://elsewhere/model").arrow() == ({"region": "eu-north-1", "endpoint_override": None}, "elsewhere/model")  # fmt: skip


@pytest.mark.parametrize("file", ["core-site.xml", "spark-defaults.conf"])
def test_a_path_without_a_scheme_is_on_the_site_s_default_file_system(s3, tmp_path, monkeypatch, file):
    (tmp_path / file).write_text(
        "<configuration><property><name>fs.defaultFS</name><value> s3a://bucket/ </value></property></configuration>"
        if file.endswith("xml")
        else "# spark.hadoop.fs.defaultFS no\nspark.hadoop.fs.defaultFS = s3a\\://\\\n   bucket\n"
    )
    monkeypatch.setattr(site, "sys", type("WithoutSpark", (), {"modules": {}}))
    monkeypatch.setenv("HADOOP_CONF_DIR" if file.endswith("xml") else "SPARK_CONF_DIR", str(tmp_path))
    monkeypatch.setenv("HADOOP_USER_NAME", "ann")
    monkeypatch.chdir(tmp_path)
    for name in ("model", "copy"):
        store(made_model(["emu"], [[1]]), tmp_path / name)
    assert pmivec.load("model").words == pmivec.load("/user/ann/model").words == ["cat", "dog"]
    assert pmivec.load("copy").words == pmivec.load(f"file:{tmp_path}/model").words == ["emu"]
    assert str(locate_stored("none")) == "s3a://bucket/user/ann/none"


@pytest.mark.parametrize("path", ["hdfs://name:8020/user/ann@example.org/a", "abfss://data@shop.dfs.core.windows.net:443/a@b", "hdfs://[::1]:8020/a@b", "s3a://bucket/12:30/a@b"])  # fmt: skip
def test_an_at_sign_is_no_credential_unless_a_secret_comes_before_it(path):
    check_path(path)
    with pytest.raises(InputError, match="holds credentials"):
        check_path(path.replace("://", "://key:12/se+cret@" if "s3" in path else "://key:1a/se+cret@"))


def test_an_address_whose_container_comes_first_keeps_its_path(monkeypatch):
    monkeypatch.setattr(remote, "file_system", lambda scheme, root: (root, "data"))
    root = "abfss://data@shop.dfs.core.windows.net"
    assert (ArrowLocation(f"{root}/a b") / "c").arrow() == (root, "data/a b/c")


class Blinking(Location):
    """A store that deletes a file before it replaces it, and has no conditional write."""

    meanwhile = staticmethod(lambda: None)
    entry, delete, download = LocalLocation.entry, LocalLocation.delete, LocalLocation.download

    def children(self):
        return [entry for each in LocalLocation(self.uri).children() if (entry := (self / each.location.name).entry())]  # fmt: skip

    def _upload(self, path, replace):
        self.delete()
        self.meanwhile()
        with LocalLocation(self.uri).writing(durable=False) as file:
            file.write_bytes(path.read_bytes())


def test_a_reader_always_finds_a_manifest_and_so_does_the_run_after_a_kill(tmp_path):
    home, seen = Blinking(str(store(made_model(["cat"], [[1]]), tmp_path / "model"))), []
    home.meanwhile = lambda: seen.append(pmivec.load(home.uri).words)
    folders.ModelFolder(home).commit()
    assert seen == [["cat"]] * 4 and not (home / folders.SPARE).entry()

    home.meanwhile = lambda: (home / folders.MANIFEST).entry() or 1 / 0
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            folders.ModelFolder(home)
        assert pmivec.load(home.uri).words == ["cat"]


@pytest.fixture
def quick_leases(monkeypatch):
    monkeypatch.setattr(leases, "RENEWAL_SECONDS", 0.03)
    monkeypatch.setattr(leases, "DEAD_SECONDS", 2.0)


def test_of_many_writers_at_once_no_two_hold_the_lease(tmp_path, quick_leases):
    inside, held = threading.Lock(), []

    def write(_):
        try:
            with leases.leased(Blinking(str(tmp_path))):
                held.append(inside.acquire(blocking=False))
                time.sleep(0.05)
                inside.release()
        except BusyError:
            pass

    with ThreadPoolExecutor(4) as writers:
        list(writers.map(write, range(60)))
    write(None)
    assert held and all(held) and not list(tmp_path.iterdir())


def test_a_dead_run_s_lease_is_taken_over_and_a_paused_one_then_commits_nothing(tmp_path, quick_leases):
    (paused := leases._Lease(home := Blinking(str(tmp_path)))).take()
    with leases.leased(home):
        with pytest.raises(BusyError, match="took over"):
            paused.renew()
        paused.release()
        with pytest.raises(BusyError, match="is writing"), leases.leased(home):
            pass
