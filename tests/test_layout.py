"""The order of imports, and who may know what."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest
from helpers import ROOT

PACKAGE = ROOT / "pmivec_spark"
# Each imports only from itself and from those after it.
LAYERS = [
    "__main__", "cli", "", "api", "ml", "lake", "run", "pipeline", "stages", "spark", "cluster", "model",
    "inputs", "kernels", "storage", "progress", "config", "signals", "errors", "version",
]  # fmt: skip
WITHOUT_SPARK = ("cli", *LAYERS[LAYERS.index("cluster") :])
FILES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix("__init__").rstrip("."): path
    for path in PACKAGE.rglob("*.py")
}
TREES = {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in FILES.items()}


def imports_of(module):
    """Our own modules, wherever in the file they are imported."""
    folder = FILES[module].relative_to(PACKAGE).parts[:-1]
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = [*folder[: len(folder) + 1 - node.level], *filter(None, [node.module])]
            for alias in node.names:
                yield inner if (inner := ".".join([*source, alias.name])) in FILES else ".".join(source)


def layer(module):
    return LAYERS.index(module.partition(".")[0])


def test_imports_go_down_the_layers_and_never_in_a_circle():
    graph = {module: set(imports_of(module)) for module in FILES}
    assert "stages.fit" in graph["pipeline"]
    assert [(one, other) for one in graph for other in graph[one] if layer(other) < layer(one)] == []
    TopologicalSorter(graph).prepare()


def test_the_lower_layers_and_the_command_line_load_without_spark():
    names = [f"pmivec_spark.{name}" for name in FILES if name.partition(".")[0] in WITHOUT_SPARK]
    code = f"import sys, {', '.join(names)}; sys.exit('pyspark' in sys.modules)"
    assert len(names) > 40 and subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_no_module_but_compat_reaches_for_another_s_private_names():
    # For subclasses of argparse's and Spark ML's classes, and for named tuples.
    allowed = {"_replace", "_asdict", "_fields", "_dummy", "_resetUid", "_option_string_actions"}
    found = []
    for module, tree in TREES.items():
        nodes = list(ast.walk(tree))
        own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        used = [node for node in nodes if isinstance(node, ast.Attribute) and node.attr[0] == "_"]
        own |= {node.attr for node in used if ast.unparse(node.value) == "self"}
        found += [
            (module, node.attr) for node in used if node.attr not in own | allowed and node.attr[1] != "_"
        ]
    assert {module for module, _ in found} == {"spark.compat"}, found


@pytest.mark.parametrize("word", ["local", "connect", "master", "transport", "sparkContext"])
def test_no_stage_asks_where_it_runs(word):
    stages = [tree for module, tree in TREES.items() if module.startswith("stages.")]
    assert stages and word not in {getattr(node, "attr", "") for tree in stages for node in ast.walk(tree)}
