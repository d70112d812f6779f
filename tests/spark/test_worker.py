"""How a Python worker is prepared. What changes a whole process is tried in a process of its own."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from pmivec_spark.spark import worker

RUN_A_PICKLED_TASK = """
import pickle, sys
from pmivec_spark.spark import worker

worker.prepare = lambda: print("numpy" in sys.modules)
task = pickle.load(sys.stdin.buffer)
print(task([1, 2]))
"""
ADD_TO_ARCHIVES_AFTER_A_TASK = """
import importlib.util, os, sys, zipfile
from pmivec_spark.spark import worker

NAMES = ("pyspark", "users")
for name in NAMES:
    with zipfile.ZipFile(f"{name}.zip", "w") as archive:
        archive.writestr(f"first_{name}.py", "")
    sys.path.append(os.path.abspath(f"{name}.zip"))
    importlib.import_module(f"first_{name}")

worker.task(int)()

for name in NAMES:
    with zipfile.ZipFile(f"{name}.zip", "a") as archive:
        archive.writestr(f"second_{name}.py", "")
importlib.invalidate_caches()
print(*(name for name in NAMES if importlib.util.find_spec(f"second_{name}")))
"""


@pytest.mark.parametrize(
    ("vendor", "family", "is_slow"),
    [("AuthenticAMD", 25, True), ("AuthenticAMD", 26, False), ("GenuineIntel", 6, False)],
)
def test_avx512_is_turned_off_only_where_it_sorts_slowly(vendor, family, is_slow):
    cpuinfo = f"vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t: 25\n"
    assert worker.sorts_slowly_with_avx512(cpuinfo) == is_slow


def test_a_worker_is_prepared_before_its_task_imports_numpy():
    task = pickle.dumps(worker.task(np.sum))
    output = subprocess.check_output([sys.executable, "-c", RUN_A_PICKLED_TASK], input=task)
    had_numpy, result = output.split()
    assert had_numpy == b"False"
    assert result == b"3"


def test_after_a_task_only_the_user_s_archives_are_listed_again(tmp_path):
    output = subprocess.check_output([sys.executable, "-c", ADD_TO_ARCHIVES_AFTER_A_TASK], cwd=tmp_path)
    assert output.split() == [b"users"]
