"""Fetching jars from mirrors. Every server here is on loopback, the one in Central's place too."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import pytest

from pmivec_spark.errors import PmivecError
from pmivec_spark.spark import jars, maven

PACKAGE = "org.example:thing:1.0"
POM = b"""<project><modelVersion>4.0.0</modelVersion>
<groupId>org.example</groupId><artifactId>thing</artifactId><version>1.0</version></project>"""
EMPTY_ZIP = b"PK\x05\x06" + bytes(18)
FILES = {"thing-1.0.pom": POM, "thing-1.0.jar": EMPTY_ZIP}


class Repositories(BaseHTTPRequestHandler):
    """A path's first folder names the repository. "full" has the package, and "silent" never answers."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        repository = self.path.split("/")[1]
        self.server.asked.append(repository)
        if repository == "silent":
            self.server.closing.wait()
            return
        body = FILES.get(self.path.rpartition("/")[2]) if repository == "full" else None
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", len(body or b""))
        self.end_headers()
        if body and self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def do_CONNECT(self):
        self.server.asked.append(self.path)
        self.send_error(502)


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Repositories) as server:
        server.asked = []
        server.closing = threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("DEFAULT_ARTIFACT_REPOSITORY", f"{server.url}/central")
        # A request for any real repository would come here too.
        proxy = f"-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={server.server_port}"
        monkeypatch.setenv("JAVA_TOOL_OPTIONS", proxy)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


def test_the_mirrors_come_in_their_order_and_central_last(monkeypatch):
    monkeypatch.delenv("DEFAULT_ARTIFACT_REPOSITORY", raising=False)
    settings = maven.ivy_settings({"spark.jars.repositories": "http://127.0.0.1/b?x&y, http://127.0.0.1/a,"})
    resolvers = ElementTree.fromstring(settings).findall("resolvers/chain/ibiblio")
    assert [resolver.get("root") for resolver in resolvers] == ["http://127.0.0.1/b?x&y", "http://127.0.0.1/a", None]  # fmt: skip
    assert all(resolver.get("timeoutConstraint") for resolver in resolvers)


@pytest.mark.slow
def test_central_is_not_asked_for_what_the_site_s_mirror_has(server, tmp_path, monkeypatch):
    (tmp_path / "spark-defaults.conf").write_text(
        f"spark.jars.repositories {server.url}/empty,{server.url}/full"
    )
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    [jar] = jars.fetch([PACKAGE], {})
    assert os.path.basename(jar) == "org.example_thing-1.0.jar"
    assert list(dict.fromkeys(server.asked)) == ["empty", "full"]


@pytest.mark.slow
def test_a_mirror_that_never_answers_is_given_up_on_and_named(server, monkeypatch):
    monkeypatch.setattr(maven, "READ_SECONDS", 1)
    with pytest.raises(PmivecError, match=r"/silent/.*timed out") as raised:
        jars.fetch([PACKAGE], {"spark.jars.repositories": f"{server.url}/silent"})
    assert raised.value.exit_code == 1
    assert list(dict.fromkeys(server.asked)) == ["silent", "central"]


@pytest.mark.parametrize(("log", "code", "quoted"), [
    ("module not found: org.example#thing;1.0", 2, "not found: org.example#thing;1.0. Name a mirror"),
    ("module not found: a#b;1\n\tSERVER ERROR: Service Unavailable url=http://ann:secret@m/b.pom", 1, "Unavailable url=http://m/b.pom"),
    ("Host m not found. url=http://m/b.pom\nmodule not found: a#b;1", 1, "Host m not found"),
    ("CLIENT ERROR: Unauthorized url=http://m/b.pom\nmodule not found: a#b;1", 2, "credentials"),
    ("Server access error at url https://m/b.pom (javax.net.ssl.SSLHandshakeException: PKIX path building failed)", 2, "trust store"),
    ("Server access error at url https://m/b.pom (javax.net.ssl.SSLHandshakeException: Remote host terminated the handshake)", 1, "run it again"),
    ("Exception: Ivy settings file /a.xml does not exist\n\tat a.b", 1, "/a.xml does not exist"),
])  # fmt: skip
def test_ivy_s_reason_is_quoted_and_decides_whether_to_retry(log, code, quoted):
    error = maven.explain_log(PACKAGE, log)
    assert quoted in str(error)
    assert error.exit_code == code
