"""What we give users to install and deploy."""

import re
import runpy
import subprocess
import sys
import tarfile

import pytest
import tomli
from helpers import ROOT

from pmivec_spark.spark import packaging


def test_the_install_without_spark_differs_in_nothing_else():
    whole, lean = (tomli.loads((ROOT / folder / "pyproject.toml").read_text())["project"] for folder in (".", "conf/without-spark"))  # fmt: skip
    assert lean.pop("dependencies") == [each for each in whole["dependencies"] if not each.startswith(("pyspark", "pandas"))]  # fmt: skip
    assert lean.pop("optional-dependencies").items() <= whole["optional-dependencies"].items()
    assert lean.items() <= whole.items()


def test_without_spark_a_command_that_needs_it_says_so(topics, tmp_path):
    code = "import sys; sys.modules['pyspark'] = None; from pmivec_spark.cli import main; sys.exit(main())"
    said = subprocess.run([sys.executable, "-c", code, "train", topics, "--out", tmp_path], capture_output=True, text=True)  # fmt: skip
    assert (said.returncode, said.stderr.count("\n")) == (2, 1) and "needs Spark" in said.stderr


def test_the_packed_numpy_imports_whole(tmp_path, monkeypatch):
    """numpy 2.2's `testing`, which scipy loads, imports from a tests folder."""
    monkeypatch.setattr(
        packaging, "_collect_libraries", lambda *_: {"numpy": packaging.metadata.distribution("numpy")}
    )
    packaging.build(str(tmp_path))
    with tarfile.open(tmp_path / packaging.ENVIRONMENT) as archive:
        assert not any("/tests/test_" in name for name in archive.getnames())
    subprocess.run(["tar", "xf", packaging.ENVIRONMENT], cwd=tmp_path, check=True)
    subprocess.run(
        [sys.executable, "-S", "-c", "import numpy.testing, numpy.lib.tests"], cwd=tmp_path, check=True
    )


@pytest.mark.parametrize("file", ["Dockerfile", "conf/Dockerfile.kubernetes"])
def test_an_image_whose_jars_cannot_be_fetched_does_not_build(file):
    text = (ROOT / file).read_text()
    shell = tomli.loads("shell = " + re.search(r"^SHELL (.*)", text, re.MULTILINE)[1])["shell"]
    step = re.search(r"pmivec jars .*\|.*?(?= \\)", text)[0]
    for code in (0, 1):
        assert subprocess.run([*shell, f"pmivec() {{ return {code}; }}; {step}"]).returncode == code


def test_the_dag_loads():
    pytest.importorskip("airflow", reason="install any Airflow to test the DAG")
    dag = runpy.run_path(str(ROOT / "conf/airflow_dag.py"))["pmivec_nightly"]()
    assert dag.task_ids == ["nightly"] and type(dag.timetable).__name__ == "CronDataIntervalTimetable"
