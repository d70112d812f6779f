"""Preparing a Python worker for our tasks. It imports nothing heavy, since it acts before numpy loads."""

import ctypes
import gc
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any
from zipimport import zipimporter

# numpy's names, old and new. It passes over those that it does not know.
_AVX512 = (
    "X86_V4 AVX512F AVX512CD AVX512_KNL AVX512_KNM AVX512_SKX AVX512_CLX AVX512_CNL AVX512_ICL AVX512_SPR"
)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_SPARK_ARCHIVE = re.compile(r"/(pyspark\.zip|py4j-[^/]*\.zip|spark-core_[^/]*\.jar)(/|$)")
_frozen_modules = 0


def task(work: Callable[..., Any]) -> Callable[..., Any]:
    """`work`, such that unpickling it prepares the worker first."""
    return partial(_run, _Preparation(), work)


class _Preparation:
    def __reduce__(self) -> tuple[Any, ...]:
        return prepare, ()


def sorts_slowly_with_avx512(cpuinfo: str) -> bool:
    """Counting is mostly sorting, which numpy does six times faster on AMD's Zen 4 with AVX2."""
    return "AuthenticAMD" in cpuinfo and bool(re.search(r"^cpu family\s*: 25$", cpuinfo, re.MULTILINE))


@cache
def prepare() -> None:
    if sys.platform != "linux":
        return
    if "NPY_ENABLE_CPU_FEATURES" not in os.environ and sorts_slowly_with_avx512(
        Path("/proc/cpuinfo").read_text()
    ):
        os.environ.setdefault("NPY_DISABLE_CPU_FEATURES", _AVX512)
    # By default glibc hands freed arrays back at once, and the next ones fault every page in again.
    with suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def _run(_: object, work: Callable[..., Any], *arguments: Any) -> Any:
    global _frozen_modules
    if len(sys.modules) > _frozen_modules:  # Spark collects garbage after each task; imports hold none
        _frozen_modules = len(sys.modules)
        gc.freeze()
        _trust_spark_archives()
    return work(*arguments)


def _trust_spark_archives() -> None:
    """Older Sparks have Python list their own archives again before every task, which takes 0.2 s."""
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimporter) and _SPARK_ARCHIVE.search(path):
            vars(finder)["invalidate_caches"] = lambda: None


def own_folders(name: str) -> list[str]:
    """One on each of this executor's disks. Spark deletes them when the executor ends."""
    return [os.path.join(disk, name) for disk in os.environ["SPARK_LOCAL_DIRS"].split(",")]
