"""An llvmlite that cannot compile the kernel costs speed, and never the fit.

The old versions that can compile it are pinned in `.ci/stacks`, where `test_solver.py` runs on them.
"""

import sys
from unittest import mock

import in_process
import numpy as np
import pytest
from llvmlite import binding
from small_fits import fit, random_counts

from pmivec_spark.fitting import kernel_choice
from pmivec_spark.fitting.kernels import compiled_kernel
from pmivec_spark.fitting.kernels.numpy_kernel import numpy_kernel
from pmivec_spark.spark.resources import Resources


def forget_compiling():
    kernel_choice._fault_in_compiling.cache_clear()
    compiled_kernel.compile_for.cache_clear()


@pytest.fixture(autouse=True)
def fresh_worker():
    forget_compiling()
    yield
    forget_compiling()


def remove_pass_managers(monkeypatch):
    monkeypatch.delattr(binding, "create_pass_builder", raising=False)
    monkeypatch.delattr(binding, "create_module_pass_manager", raising=False)


def fail_to_import(monkeypatch):
    monkeypatch.setitem(sys.modules, compiled_kernel.__name__, None)


def vectors_by(kernel):
    return fit(random_counts(40), dim=20, passes=4, kernel=kernel).vectors


def test_the_default_is_the_compiled_kernel_where_that_compiles():
    by_default = vectors_by(kernel_choice.choose_kernel(None))
    assert np.array_equal(by_default, vectors_by(compiled_kernel.compiled_kernel))
    assert not np.array_equal(by_default, vectors_by(numpy_kernel))


@pytest.mark.parametrize("spoil", [remove_pass_managers, fail_to_import])
def test_the_default_is_numpy_s_kernel_elsewhere(spoil, monkeypatch):
    spoil(monkeypatch)
    assert np.array_equal(vectors_by(kernel_choice.choose_kernel(None)), vectors_by(numpy_kernel))


def test_the_compiled_kernel_is_refused_before_spark_starts(cli, topics, tmp_path, monkeypatch):
    remove_pass_managers(monkeypatch)
    monkeypatch.setattr(in_process, "InProcessTransport", None)
    line = cli.refuses("train", topics, "--out", tmp_path / "model", "--kernel", "compiled")
    assert "does not work with llvmlite" in line and "create_module_pass_manager" in line


def test_an_executor_that_cannot_compile_is_found_before_counting(cli, topics, tmp_path, monkeypatch):
    def spoil_executors(engine, settings):
        forget_compiling()
        remove_pass_managers(monkeypatch)

    monkeypatch.setattr("pmivec_spark.job.check_executors", spoil_executors)
    monkeypatch.setattr(in_process.InProcessTransport, "resources", lambda _: Resources("yarn", 2))
    with mock.patch("pmivec_spark.job.Run") as run:
        line = cli.refuses("train", topics, "--out", tmp_path / "model", "--kernel", "compiled")
    assert "does not work with llvmlite" in line
    run.assert_not_called()
