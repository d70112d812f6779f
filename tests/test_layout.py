"""The order of imports, and who may know what."""

import ast
import re
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter

import pytest
from helpers import ROOT

PACKAGE = ROOT / "pmivec_spark"
# Each imports only from itself and from those after it. The empty name is the package's own __init__.
LAYERS = [
    "__main__", "cli", "", "ml", "api", "run", "loading", "lake", "job", "pipeline", "training", "memory",
    "evaluate", "recommend", "model", "fitting", "read", "text", "counting", "spark", "storage", "arrays",
    "progress", "config", "signals", "errors", "version",
]  # fmt: skip
SUBJECTS = ("evaluate", "recommend", "model", "fitting", "read", "text", "counting")


def module_name(path):
    parts = path.relative_to(PACKAGE).with_suffix("").parts
    return ".".join(part for part in parts if part != "__init__")


FILES = {module_name(path): path for path in PACKAGE.rglob("*.py")}
TREES = {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in FILES.items()}


def imports_of(module):
    """Our own modules, wherever in the file they are imported."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pmivec_spark"):
            source = node.module.removeprefix("pmivec_spark").lstrip(".")
            for alias in node.names:
                submodule = f"{source}.{alias.name}".lstrip(".")
                yield submodule if submodule in FILES else source


def package_of(module):
    return module.partition(".")[0]


def runs_on_spark(module):
    """In a subject's folder, only the stages and the SQL readers do."""
    return module.endswith("_stage") or module.startswith("read.sql.")


def test_imports_go_down_the_layers_and_never_in_a_circle():
    graph = {module: set(imports_of(module)) for module in FILES}
    assert "fitting.fit_stage" in graph["pipeline"]
    upward = [
        (module, imported)
        for module in graph
        for imported in graph[module]
        if LAYERS.index(package_of(imported)) < LAYERS.index(package_of(module))
    ]
    assert upward == []
    TopologicalSorter(graph).prepare()


def test_no_two_modules_have_one_name():
    names = Counter(path.name for path in FILES.values() if path.name != "__init__.py")
    assert [name for name, times in names.items() if times > 1] == []


def test_the_numerics_a_model_and_the_command_line_load_without_spark():
    packages = (*SUBJECTS, "cli", "loading", "storage", "config")
    modules = [module for module in FILES if package_of(module) in packages and not runs_on_spark(module)]
    assert len(modules) > 80
    names = ", ".join(f"pmivec_spark.{module}" for module in [*modules, "api.model"])
    code = f"import sys, {names}; sys.exit('pyspark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_no_module_but_compat_reaches_for_another_s_private_names():
    # These are for subclasses of argparse's and Spark ML's classes, and for named tuples.
    allowed = {"_replace", "_asdict", "_fields", "_dummy", "_resetUid", "_option_string_actions"}
    found = []
    for module, tree in TREES.items():
        nodes = list(ast.walk(tree))
        private = [node for node in nodes if isinstance(node, ast.Attribute) and re.match("_[^_]", node.attr)]
        defined_here = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        defined_here |= {node.attr for node in private if ast.unparse(node.value) == "self"}
        found += [(module, node.attr) for node in private if node.attr not in defined_here | allowed]
    assert {module for module, _ in found} == {"spark.compat"}, found


@pytest.mark.parametrize(
    "name", ["is_local", "is_connect", "master", "transport", "sparkContext", "LocalLocation"]
)
def test_no_stage_asks_where_it_runs(name):
    stages = [module for module in FILES if module.endswith("_stage")]
    assert len(stages) > 10
    asking = [
        module
        for module in stages
        for node in ast.walk(TREES[module])
        if getattr(node, "attr", None) == name or (name[0].isupper() and getattr(node, "id", None) == name)
    ]
    assert asking == []


@pytest.mark.parametrize(
    ("words", "packages"),
    [
        (r"group_by|group_columns|is_event_log", {"read", "recommend"}),
        (r"half_life|\bfad(e|ing)|_faded", {"lake"}),
    ],
    ids=["event logs", "fading"],
)
def test_a_feature_is_known_to_few_packages(words, packages):
    knowing = {
        package_of(module) for module, path in FILES.items() if re.search(words, path.read_text("utf-8"))
    }
    assert knowing - {"config", "cli"} <= packages
