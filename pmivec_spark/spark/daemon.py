"""Spark's Python daemon, started so that it imports the pyspark that pip installed.

Spark puts zipped copies of pyspark and py4j first on a worker's path. They hold no bytecode, so the daemon
and each worker that it forks would compile them before their first task.
"""

import os
import runpy
import subprocess
import sys
from collections.abc import Mapping
from importlib.util import find_spec

from pmivec_spark.spark.worker import is_spark_archive

_PACKAGES = ("pmivec_spark", "pyspark", "py4j")
_PRINT_ORIGINS = (
    f"import importlib.util as util; print([util.find_spec(name).origin for name in {_PACKAGES}])"
)
# With any of these, a worker's path is not the driver's.
_PATH_SETTINGS = ("spark.submit.pyFiles", "spark.executorEnv.PYTHON")


def can_start(python: str, settings: Mapping[str, str]) -> bool:
    """Whether a new process of this Python, on this machine, would find the packages that the driver has.

    It may not, if the driver found them in its working folder or through a change to `sys.path`.
    """
    if python != sys.executable or any(name.startswith(_PATH_SETTINGS) for name in settings):
        return False
    our_origins = [spec.origin for spec in map(find_spec, _PACKAGES) if spec]
    # The root stands for an executor's working folder, which holds no packages.
    process = subprocess.run([python, "-c", _PRINT_ORIGINS], cwd=os.sep, capture_output=True)
    return process.stdout.strip() == str(our_origins).encode()


if __name__ == "__main__":
    # The sort is stable, so it only moves the archives to the end.
    sys.path.sort(key=is_spark_archive)
    runpy.run_module("pyspark.daemon", run_name="__main__")
