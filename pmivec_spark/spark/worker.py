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

# These are numpy's names for the parts of AVX-512, old and new. It passes over those that it does not know.
_AVX512_FEATURES = (
    "X86_V4 AVX512F AVX512CD AVX512_KNL AVX512_KNM AVX512_SKX AVX512_CLX AVX512_CNL AVX512_ICL AVX512_SPR"
)
# These are glibc's numbers for two parameters of `mallopt`.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_SPARK_ARCHIVE = re.compile(r"/(pyspark\.zip|py4j-[^/]*\.zip|spark-core_[^/]*\.jar)(/|$)")
# This many modules had been imported when the worker last froze its objects.
_frozen_module_count = 0


def task(work: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a task's function so that the worker is prepared before the function is unpickled.

    Unpickling `work` imports numpy, which reads its settings only once. A partial's arguments are unpickled
    in order, so the preparation comes first.
    """
    return partial(_run, _Preparation(), work)


class _Preparation:
    """An object that calls `prepare` when it is unpickled."""

    def __reduce__(self) -> tuple[Any, ...]:
        return prepare, ()


@cache
def prepare() -> None:
    """Tune this process for work on large arrays. Only the first call does anything."""
    if sys.platform != "linux":
        return
    _avoid_slow_avx512()
    _reuse_freed_memory()


def sorts_slowly_with_avx512(cpuinfo: str) -> bool:
    """Whether /proc/cpuinfo shows the family of AMD's Zen 4, where numpy sorts six times faster with AVX2."""
    is_family_25 = re.search(r"^cpu family\s*: 25$", cpuinfo, re.MULTILINE) is not None
    return "AuthenticAMD" in cpuinfo and is_family_25


def _avoid_slow_avx512() -> None:
    """Turn AVX-512 off where it sorts slowly, since counting is mostly sorting."""
    # numpy refuses to load if both of its variables are set.
    if "NPY_ENABLE_CPU_FEATURES" in os.environ:
        return
    if sorts_slowly_with_avx512(Path("/proc/cpuinfo").read_text()):
        os.environ.setdefault("NPY_DISABLE_CPU_FEATURES", _AVX512_FEATURES)


def _reuse_freed_memory() -> None:
    """Have glibc keep freed arrays. By default it hands them back, and the next ones fault every page in."""
    # Other C libraries have no mallopt.
    with suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def _run(_preparation: object, work: Callable[..., Any], *arguments: Any) -> Any:
    global _frozen_module_count
    if len(sys.modules) > _frozen_module_count:
        _frozen_module_count = len(sys.modules)
        # Spark collects garbage after each task. Freezing spares it the objects of every imported module.
        gc.freeze()
        _stop_relisting_spark_archives()
    return work(*arguments)


def _stop_relisting_spark_archives() -> None:
    """Keep older Sparks from having Python list their archives before every task, which takes 0.2 s."""
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimporter) and is_spark_archive(path):
            vars(finder)["invalidate_caches"] = lambda: None


def is_spark_archive(path: str) -> bool:
    """Whether an entry of Python's path is one of Spark's own archives, or a folder in one."""
    return _SPARK_ARCHIVE.search(path) is not None


def folders_on_every_disk(name: str) -> list[str]:
    """Give the path of a folder on each of this executor's disks. Spark deletes them when the executor ends.

    If `name` is an absolute path, as the common folder of local mode is, every one of them is that path.
    """
    return [os.path.join(disk, name) for disk in os.environ["SPARK_LOCAL_DIRS"].split(",")]


def task_folder(name: str, partition: int) -> str:
    """Choose among those folders by the partition's number, so that the tasks use all the disks."""
    folders = folders_on_every_disk(name)
    return folders[partition % len(folders)]
