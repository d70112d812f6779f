"""The benchmarks are too long to run here, so this checks only that what they import still exists."""

import ast
import importlib

from helpers import ROOT

SCRIPTS = sorted((ROOT / "benchmarks").glob("*.py"))


def imports_from_the_package(script):
    for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pmivec_spark"):
            for alias in node.names:
                yield node.module, alias.name


def test_the_benchmarks_import_only_what_exists():
    imports = {pair for script in SCRIPTS for pair in imports_from_the_package(script)}
    assert len(imports) > 5
    for module_name, name in imports:
        if not hasattr(importlib.import_module(module_name), name):
            importlib.import_module(f"{module_name}.{name}")
