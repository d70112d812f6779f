"""core-site.xml means the same to a query as it does to Hadoop."""

import getpass
from types import SimpleNamespace

import pytest
from helpers import made_model, store

import pmivec_spark as pmivec
from pmivec_spark.spark import compat
from pmivec_spark.storage import site


def setting(name, value, final=False):
    return (
        f"<property><name>{name}</name><value>{value}</value><final>{str(final).lower()}</final></property>"
    )


def default(address, final=False):
    return setting("fs.defaultFS", address, final)


def include(file, fallback=None):
    inside = "" if fallback is None else f"<xi:fallback>{fallback}</xi:fallback>"
    return f'<xi:include href="{file}">{inside}</xi:include>'


CASES = {
    "a setting": (default("hdfs://${host}:${port}") + setting("host", "a") + setting("port", "1"), "hdfs://a:1"),
    "a whole address": (default("${root}") + setting("root", "hdfs://${host}") + setting("host", "a"), "hdfs://a"),
    "a name in a name": (default("hdfs://${host.${site}}") + setting("site", "x") + setting("host.x", "a"), "hdfs://a"),
    "a default": (default("hdfs://${env.PMIVEC_UNSET:-a}${env.PMIVEC_UNSET-b}"), "hdfs://ab"),
    "the user": (default("s3a://home-${user.name}"), f"s3a://home-{getpass.getuser()}"),
    "an unknown variable": (default("hdfs://${unknown}"), "hdfs://${unknown}"),
    "an include": (default("hdfs://early") + include("more/b.xml"), "hdfs://b"),
    "an include in an include": (include("more/nested.xml"), "hdfs://b"),
    "a later value": (include("more/b.xml") + default("hdfs://late"), "hdfs://late"),
    "a final value": (default("hdfs://early", final=True) + include("more/b.xml"), "hdfs://early"),
    "a fallback": (include("none.xml", default("hdfs://spare")), "hdfs://spare"),
    "an empty fallback": (default("hdfs://a") + include("none.xml", ""), "hdfs://a"),
    "an unused fallback": (include("more/b.xml", default("hdfs://spare")), "hdfs://b"),
    "attributes": ('<property name="fs.defaultFS" value="hdfs://a"/>', "hdfs://a"),
}  # fmt: skip


@pytest.fixture
def write_core_site(tmp_path, monkeypatch):
    def write(body, name="core-site.xml"):
        file = tmp_path / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(f'<configuration xmlns:xi="http://www.w3.org/2001/XInclude">{body}</configuration>')
        return file

    write(default("hdfs://b"), "more/b.xml")
    write(include("more/b.xml"), "more/nested.xml")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    # An active session would be asked first, so pyspark is made to look as if it had not been imported.
    monkeypatch.setattr(site, "sys", SimpleNamespace(modules={}))
    return write


@pytest.mark.parametrize("case", CASES)
def test_variables_and_includes_are_followed(write_core_site, case):
    body, address = CASES[case]
    write_core_site(body)
    assert site.default_file_system() == address


def test_hadoop_itself_gives_the_expected_addresses(spark, write_core_site):
    hadoop = compat.gateway_of(spark).jvm.org.apache.hadoop
    for case, (body, address) in CASES.items():
        conf = hadoop.conf.Configuration(False)
        conf.addResource(hadoop.fs.Path(str(write_core_site(body))))
        assert conf.get("fs.defaultFS") == address, case


def test_a_variable_may_be_the_environment_s_or_one_that_spark_sets(write_core_site, tmp_path, monkeypatch):
    write_core_site(default("hdfs://${env.HOST:-spare}${env.EMPTY-x}${env.EMPTY:-y}:${port}") + setting("port", "1"))  # fmt: skip
    (tmp_path / "spark-defaults.conf").write_text("spark.hadoop.port 2")
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    monkeypatch.setenv("HOST", "a")
    monkeypatch.setenv("EMPTY", "")
    assert site.default_file_system() == "hdfs://ay:2"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (default("${root}"), "has ${root}, which is not set"),
        (default("${a}") + setting("a", "${a}x"), "has ${a}"),
        (include("none.xml"), "none.xml, which cannot be read"),
        (include("core-site.xml"), "includes itself"),
    ],
)
def test_an_address_that_cannot_be_known_is_refused_and_not_guessed(write_core_site, cli, body, cause):
    write_core_site(body)
    assert cause in cli.refuses("neighbors", "model", "cat")


def test_a_local_copy_opens_although_a_variable_is_unknown(write_core_site, tmp_path):
    write_core_site(default("hdfs://${unknown}"))
    assert pmivec.load(store(made_model(["cat"], [[1]]), tmp_path / "copy")).words == ["cat"]
