"""When the archive of Java classes is built and used. Most tests have a script stand in for Java."""

import os
import subprocess
import sys

import pytest
from filelock import FileLock
from helpers import ROOT

from pmivec_spark.spark import class_archive, compat
from pmivec_spark.spark.class_archive import ClassArchive
from pmivec_spark.spark.java import Java, check_java
from pmivec_spark.storage import cache

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has the archive.")

# Its archive is a copy of the list of classes.
WORKING_JAVA = '#!/bin/sh\n[ $1 = -Xshare:on ] || cp "${2#*=}" "${3#*=}"\n'
FAILING_JAVA = '#!/bin/sh\necho half > "${3#*=}"\nexit 1\n'
REFUSING_JAVA = '#!/bin/sh\n[ $1 = -Xshare:dump ] && cp "${2#*=}" "${3#*=}"\n'
CORE_CLASSES = [f"core/Class{number}" for number in range(3000)]
SQL_CLASSES = [f"sql/Class{number}" for number in range(3000)]
RUN_ON_TWO_EXECUTORS = """
from pmivec_spark.spark import class_archive, compat, session
from pmivec_spark.storage import cache

cache._is_on_local_disk = lambda path: True
class_archive._SLOW_STARTS_BEFORE_BUILDING = 1

def maps_the_archive(process_id):
    return "/pmivec/classes/" in open(f"/proc/{process_id}/maps").read()

def executor_maps_the_archive(_):
    import os
    daemon_status = open(f"/proc/{os.getppid()}/stat").read()
    return maps_the_archive(daemon_status.rpartition(")")[2].split()[1])

with session.running(session.Launch("local-cluster[2,1,1024]")):
    context = compat.active_context()
    print(maps_the_archive(compat.gateway_of(context).proc.pid))
    print(*context.parallelize([0]).map(executor_maps_the_archive).collect())
"""


@pytest.fixture(autouse=True)
def plain_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_is_on_local_disk", lambda path: True)
    for name in ("PMIVEC_CLASS_ARCHIVE", *class_archive._JVM_VARIABLES):
        monkeypatch.delenv(name, raising=False)
    if not compat.is_plain_pip_install():
        pytest.skip("This Spark has a site's settings.")


@pytest.fixture
def java(tmp_path):
    program = tmp_path / "java"
    program.write_text(WORKING_JAVA)
    program.chmod(0o755)
    return Java(str(program), 17, "OpenJDK 64-Bit Server VM (build 17.0.15+6, mixed mode, sharing)")


def start(java, classes):
    """Do what a run and its JVM do. Returns whether it built an archive, and the classes that it got."""
    archive = ClassArchive.find(java, {})
    said = []
    archive.update(said.append)
    options = dict(option.split("=") for option in archive.jvm_options().split())
    with open(options["-XX:DumpLoadedClassList"], "w") as loaded_list:
        loaded_list.writelines(f"{name} id: {number}\n" for number, name in enumerate(classes))
        loaded_list.write("user/Class id: 9 super: 0 source: /user.jar\ncut/Of")
    archive.note_class_path("spark.jar")
    if "-XX:SharedArchiveFile" not in options:
        return bool(said), None
    with open(options["-XX:SharedArchiveFile"]) as archived:
        return bool(said), archived.read().splitlines()


def test_the_archive_is_built_after_three_slow_starts_and_grows_in_the_same_way(java, tmp_path):
    assert [start(java, CORE_CLASSES) for _ in range(3)] == [(False, None)] * 3
    assert start(java, CORE_CLASSES) == (True, CORE_CLASSES)

    a_few_more = CORE_CLASSES + SQL_CLASSES[:100]
    assert [start(java, a_few_more) for _ in range(5)] == [(False, CORE_CLASSES)] * 5
    assert len(list(tmp_path.rglob("loaded-*"))) == 1

    assert [start(java, SQL_CLASSES) for _ in range(3)] == [(False, CORE_CLASSES)] * 3
    assert start(java, CORE_CLASSES) == (True, CORE_CLASSES + SQL_CLASSES)


@pytest.mark.parametrize("script", [FAILING_JAVA, REFUSING_JAVA, "#!/bin/sh\n"])
def test_a_build_that_fails_leaves_no_archive_and_is_not_repeated(java, tmp_path, script):
    (tmp_path / "java").write_text(script)
    starts = [start(java, CORE_CLASSES) for _ in range(9)]
    assert starts == [(False, None)] * 3 + [(True, None)] + [(False, None)] * 5


def test_a_run_does_not_wait_for_another_that_is_building(java, tmp_path):
    for _ in range(3):
        start(java, CORE_CLASSES)
    [folder] = tmp_path.rglob("classes/*")
    with FileLock(folder / "lock"):
        assert start(java, CORE_CLASSES) == (False, None)
    assert start(java, CORE_CLASSES) == (True, CORE_CLASSES)


def test_another_java_does_not_get_the_archive(java):
    for _ in range(4):
        start(java, CORE_CLASSES)
    upgraded = java._replace(description=java.description.replace("17.0.15", "17.0.16"))
    assert start(upgraded, CORE_CLASSES) == (False, None)
    assert ClassArchive.find(java._replace(version=11), {}) is None
    assert ClassArchive.find(java._replace(description="Eclipse OpenJ9 VM"), {}) is None


@pytest.mark.parametrize(
    "name",
    ["spark.driver.extraJavaOptions", "spark.executor.defaultJavaOptions", "spark.driver.extraClassPath"],
)
def test_a_jvm_with_the_user_s_own_settings_gets_no_archive(java, name):
    assert ClassArchive.find(java, {name: "theirs"}) is None


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PMIVEC_CLASS_ARCHIVE", "off"),
        ("JAVA_TOOL_OPTIONS", "-Xshare:on"),
        ("PYSPARK_SUBMIT_ARGS", "--driver-java-options -Xshare:on pyspark-shell"),
        ("SPARK_CONF_DIR", "conf"),
        ("XDG_CACHE_HOME", "a name with spaces"),
    ],
)
def test_nor_does_one_with_the_user_s_own_environment(java, name, value, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(name, value)
    assert ClassArchive.find(java, {}) is None


@pytest.mark.spark
@pytest.mark.slow
def test_a_real_driver_and_its_executors_map_the_archive(tmp_path):
    if check_java().version < 17:
        pytest.skip("This Java gets no archive.")
    command = [sys.executable, "-c", RUN_ON_TWO_EXECUTORS]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    outputs = [subprocess.check_output(command, cwd=tmp_path, env=environment, text=True) for _ in range(2)]
    assert outputs == ["False\nFalse\n", "True\nTrue\n"]
