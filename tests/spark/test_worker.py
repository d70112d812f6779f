import pickle
import subprocess
import sys

import numpy as np
import pytest

from pmivec_spark.spark import worker


@pytest.mark.parametrize(("vendor", "family", "slow"), [("AuthenticAMD", 25, True), ("AuthenticAMD", 26, False), ("GenuineIntel", 6, False)])  # fmt: skip
def test_avx512_is_turned_off_only_where_it_sorts_slowly(vendor, family, slow):
    assert (
        worker.sorts_slowly_with_avx512(f"vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t: 25\n")
        == slow
    )


def test_a_worker_is_prepared_before_its_task_imports_numpy():
    code = """import pickle, sys
from pmivec_spark.spark import worker
worker.prepare = lambda: print("numpy" in sys.modules)
print(pickle.load(sys.stdin.buffer)([1, 2]))"""
    said = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(worker.task(np.sum)))
    assert said.split() == [b"False", b"3"]


def test_after_a_task_only_the_user_s_archives_are_listed_again(tmp_path):
    code = """import importlib.util, os, sys, zipfile
from pmivec_spark.spark import worker
for name in ("pyspark", "own"):
    with zipfile.ZipFile(f"{name}.zip", "w") as archive:
        archive.writestr(f"first_{name}.py", "")
    sys.path.append(os.path.abspath(f"{name}.zip"))
    importlib.import_module(f"first_{name}")
worker.task(int)()
for name in ("pyspark", "own"):
    with zipfile.ZipFile(f"{name}.zip", "a") as archive:
        archive.writestr(f"second_{name}.py", "")
importlib.invalidate_caches()
print(*(bool(importlib.util.find_spec(f"second_{name}")) for name in ("pyspark", "own")))"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).split() == [b"False", b"True"]
