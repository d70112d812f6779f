"""What we give users to install and deploy."""

import ast
import re
import runpy
import subprocess
import sys
import tarfile
from importlib import metadata
from unittest import mock

import pytest
import tomli
from helpers import ROOT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pmivec_spark.spark import packaging


def test_the_install_without_spark_differs_in_nothing_else():
    whole, lean = (tomli.loads((ROOT / folder / "pyproject.toml").read_text())["project"] for folder in (".", "conf/without-spark"))  # fmt: skip
    assert lean.pop("dependencies") == [each for each in whole["dependencies"] if not each.startswith(("pyspark", "pandas"))]  # fmt: skip
    assert lean.pop("optional-dependencies").items() <= whole["optional-dependencies"].items()
    assert lean.items() <= whole.items()


def imported_packages():
    """The top-level names of all that our source imports, within functions too."""
    modules = set()
    for file in (ROOT / "pmivec_spark").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module)
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"pmivec_spark"}


def test_the_install_without_spark_names_every_library_that_we_import():
    project = tomli.loads((ROOT / "conf/without-spark/pyproject.toml").read_text())["project"]
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    declared = {canonicalize_name(Requirement(line).name) for line in project["dependencies"] + extras}
    providers = metadata.packages_distributions()
    # Before Python 3.11, a library's modules are not always known. Those are named as their libraries are.
    libraries = {
        package: providers.get(package, [package, f"{package}-cpu"]) for package in imported_packages()
    }
    undeclared = {
        package for package, names in libraries.items() if declared.isdisjoint(map(canonicalize_name, names))
    }
    assert undeclared == {"pyspark", "py4j", "pandas"}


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


@pytest.mark.parametrize(("ds", "date_flags"), [("2026-01-05", ["--date", "2026-01-05"]), (None, [])])
def test_the_dag_runs_a_night_whether_or_not_the_run_has_a_date(monkeypatch, ds, date_flags):
    """This stand-in for Airflow calls the task at once. As Airflow 3 does, it leaves out a missing `ds`."""
    context = {"ds": ds} if ds else {}
    airflow = mock.Mock()
    airflow.dag = lambda **_: lambda function: function
    airflow.task = lambda **_: lambda function: lambda: function(**context)
    for module in ("", ".exceptions", ".sdk", ".sdk.exceptions", ".timetables.interval"):
        monkeypatch.setitem(sys.modules, f"airflow{module}", airflow)
    with mock.patch("subprocess.run") as run:
        runpy.run_path(str(ROOT / "conf/airflow_dag.py"))
    [command] = run.call_args.args
    assert command[2:-2] == ["/data/lake", "/data/text/{date}", *date_flags, "--keep", "30"]


def test_the_dag_loads():
    pytest.importorskip("airflow", reason="install any Airflow to test the DAG")
    dag = runpy.run_path(str(ROOT / "conf/airflow_dag.py"))["pmivec_nightly"]()
    assert dag.task_ids == ["nightly"] and type(dag.timetable).__name__ == "CronDataIntervalTimetable"
