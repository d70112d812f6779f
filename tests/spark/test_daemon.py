"""Python workers on the driver's machine import pip's pyspark, where it is certain that they can."""

import os
import shutil
import subprocess
import sys

import pyspark
import pytest
from helpers import ROOT

from pmivec_spark.spark import compat, daemon

ASK = "import sys; from pmivec_spark.spark import daemon; print(daemon.can_start(sys.executable, {}))"
PRINT_THE_WORKER_S_PYSPARK = """
from pmivec_spark.spark import compat, session

with session.running(session.Launch("local[1]")):
    print(*compat.active_context().parallelize([0]).map(lambda _: __import__("pyspark").__file__).collect())
"""


def run_program(program, folder, path):
    environment = os.environ | {"PYTHONPATH": str(path)}
    return subprocess.check_output([sys.executable, "-c", program], cwd=folder, env=environment, text=True)


def test_the_daemon_is_not_used_with_another_python_or_path():
    assert not daemon.can_start("another-python", {})
    assert not daemon.can_start(sys.executable, {"spark.executorEnv.PYTHONPATH": "environment"})
    assert not daemon.can_start(sys.executable, {"spark.submit.pyFiles": "code.zip"})


def test_nor_if_only_the_driver_finds_this_copy_of_the_package(tmp_path):
    shutil.copytree(ROOT / "pmivec_spark", tmp_path / "pmivec_spark")
    assert run_program(ASK, tmp_path, path="") == "False\n"
    assert run_program(ASK, tmp_path, path=tmp_path) == "True\n"


@pytest.mark.spark
@pytest.mark.slow
def test_a_worker_imports_pyspark_from_its_folder_and_not_from_the_zip(tmp_path):
    if not compat.is_plain_pip_install():
        pytest.skip("This Spark has a site's settings.")
    assert run_program(PRINT_THE_WORKER_S_PYSPARK, tmp_path, ROOT) == f"{pyspark.__file__}\n"
