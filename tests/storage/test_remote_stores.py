"""Remote stores as they really behave, by a mock of S3 on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from helpers import made_model, store

import pmivec_spark as pmivec
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.read import files
from pmivec_spark.storage import remote, site
from pmivec_spark.storage.locations import ArrowLocation, check_path, locate, locate_stored

MODEL = "s3://bucket/user/ann/model"
CORE_SITE = """<configuration>
  <property><name>fs.defaultFS</name><value> s3a://bucket/ </value></property>
</configuration>
"""
# This has a comment, an escaped colon and a continued line.
SPARK_DEFAULTS = r"""# spark.hadoop.fs.defaultFS no
spark.hadoop.fs.defaultFS = s3a\://\
   bucket
"""


class MockS3(BaseHTTPRequestHandler):
    """Serves the folder `server.root`, and hangs up on a download of the file named `server.dropped`.

    As on some real servers, a listing has a file's time in milliseconds and the object itself does not.
    """

    def log_message(self, *_):
        pass

    def do_GET(self):
        url = urlsplit(self.path)
        query = parse_qs(url.query)
        if "list-type" in query:
            [prefix] = query.get("prefix", [""])
            self.send_listing(prefix)
        else:
            self.send_object(self.server.root / unquote(url.path[1:]))

    do_HEAD = do_GET

    def send_listing(self, prefix):
        entries = []
        for path in (self.server.root / "bucket" / prefix).glob("*"):
            if path.is_dir():
                entries.append(f"<CommonPrefixes><Prefix>{prefix}{path.name}/</Prefix></CommonPrefixes>")
            else:
                entries.append(
                    f"<Contents><Key>{prefix}{path.name}</Key><Size>{path.stat().st_size}</Size>"
                    "<LastModified>2026-01-01T00:00:00.678Z</LastModified></Contents>"
                )
        body = f"<ListBucketResult><KeyCount>{len(entries)}</KeyCount>{''.join(entries)}</ListBucketResult>"
        self.answer(200, body.encode())

    def send_object(self, file):
        if not file.is_file():
            self.answer(404, b"")
        elif self.command == "GET" and file.name == self.server.dropped:
            self.connection.close()
        else:
            first, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
            end = int(last) + 1 if last else None
            self.answer(200, file.read_bytes()[int(first) : end])

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.send_header("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """The mock server, with a model of "cat" and "dog" at `MODEL`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), MockS3) as server:
        server.root = tmp_path
        server.dropped = None
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "a")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "b")
        monkeypatch.setenv("AWS_REGION", "us-east-1")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        store(made_model(["cat", "dog"], [[1, 0], [1, 1]]), tmp_path / "bucket/user/ann/model")
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield server
        server.shutdown()


def test_a_listing_and_one_object_agree_on_a_file_s_time(s3):
    listed = files.find([MODEL], Settings(), locate).fingerprint()
    [named] = files.find([f"{MODEL}/manifest.json"], Settings(), locate).fingerprint()
    assert named in listed


def test_a_dropped_connection_asks_for_a_retry_and_a_missing_file_does_not(s3, cli, tmp_path):
    s3.dropped = "vectors.npy"
    assert "may pass" in cli.refuses("neighbors", MODEL, "cat", code=1)
    next(tmp_path.rglob("vectors.npy")).unlink()
    assert "missing or damaged" in cli.refuses("neighbors", MODEL, "cat", code=2)


def test_a_version_is_downloaded_once_and_a_server_follows_the_next(s3, tmp_path):
    model = pmivec.load(MODEL)
    s3.dropped = "vectors.npy"
    assert pmivec.load(MODEL).words == ["cat", "dog"]
    assert model.latest() is model

    # A damaged copy is downloaded again.
    s3.dropped = None
    next(tmp_path.glob("cache/**/words.parquet")).write_bytes(b"damaged")
    assert pmivec.load(MODEL).words == ["cat", "dog"]

    for number in range(4):
        store(made_model([f"word{number}"], [[1, 0]]), tmp_path / "bucket/user/ann/model")
        assert model.latest().words == [f"word{number}"]
    assert len(list(tmp_path.glob("cache/**/vectors.npy"))) == 3
    # The first version has left the cache, and the model that has it open still answers.
    assert model["dog"].tolist() == [1, 1]


def test_a_bucket_s_region_is_looked_up(s3, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setattr("pyarrow.fs.resolve_s3_region", {"elsewhere": "eu-north-1"}.get)
    monkeypatch.setattr("pyarrow.fs.S3FileSystem", dict)
    options, path = locate("s3://elsewhere/model").arrow()
    assert options == {"region": "eu-north-1", "endpoint_override": None}
    assert path == "elsewhere/model"


@pytest.mark.parametrize(
    ("variable", "file", "content"),
    [
        ("HADOOP_CONF_DIR", "core-site.xml", CORE_SITE),
        ("SPARK_CONF_DIR", "spark-defaults.conf", SPARK_DEFAULTS),
    ],
    ids=["core-site.xml", "spark-defaults.conf"],
)
def test_a_path_without_a_scheme_is_on_the_site_s_default_file_system(
    s3, tmp_path, monkeypatch, variable, file, content
):
    (tmp_path / file).write_text(content)
    # An active session would be asked first, so pyspark is made to look as if it had not been imported.
    monkeypatch.setattr(site, "sys", SimpleNamespace(modules={}))
    monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setenv("HADOOP_USER_NAME", "ann")
    monkeypatch.chdir(tmp_path)
    for name in ("model", "copy"):
        store(made_model(["emu"], [[1]]), tmp_path / name)

    assert pmivec.load("model").words == ["cat", "dog"]
    assert pmivec.load("/user/ann/model").words == ["cat", "dog"]
    assert pmivec.load("copy").words == ["emu"]
    assert pmivec.load(f"file:{tmp_path}/model").words == ["emu"]
    assert str(locate_stored("none")) == "s3a://bucket/user/ann/none"


@pytest.mark.parametrize(
    ("path", "credentials"),
    [
        ("hdfs://name:8020/user/ann@example.org/a", "key:1a/se+cret@"),
        ("abfss://data@shop.dfs.core.windows.net:443/a@b", "key:1a/se+cret@"),
        ("hdfs://[::1]:8020/a@b", "key:1a/se+cret@"),
        # A bucket has no port, so on S3 even a secret that starts with digits and a slash is one.
        ("s3a://bucket/12:30/a@b", "key:12/se+cret@"),
    ],
)
def test_an_at_sign_is_no_credential_unless_a_secret_comes_before_it(path, credentials):
    check_path(path)
    with pytest.raises(InputError, match="holds credentials"):
        check_path(path.replace("://", f"://{credentials}"))


def test_an_address_whose_container_comes_first_keeps_its_path(monkeypatch):
    monkeypatch.setattr(remote, "open_file_system", lambda scheme, root: (root, "data"))
    root = "abfss://data@shop.dfs.core.windows.net"
    assert (ArrowLocation(f"{root}/a b") / "c").arrow() == (root, "data/a b/c")
