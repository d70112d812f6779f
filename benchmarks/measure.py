"""What the benchmarks share: timing a process tree, ready tokens, the scorer, and the result table."""

import argparse
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.api.model import stored_in
from pmivec_spark.arrays import dots
from pmivec_spark.read.formats.lines import read_local_lines
from pmivec_spark.text.tokenizers import Tokenizer

HERE = Path(__file__).parent
EXECUTORS = "local-cluster[2,1,4096]"
PMIVEC = [sys.executable, "-m", "pmivec_spark"]


@dataclass
class Measured:
    seconds: float
    cpu_seconds: float
    driver_seconds: float  # the CPU time of the command's own process
    peak_gib: float  # resident memory, summed over all processes, so shared pages count more than once
    output: str
    lines: list  # of the log, each with the time at which it came
    task_gib: float  # the most that one Python worker had resident
    own_task_gib: float  # the same, without the files that it mapped, which a host's tasks share
    driver_gib: float  # the most that the command's own process had resident
    driver_jvm_gib: float  # the same for the driver's JVM

    @property
    def log(self):
        return "".join(line for _, line in self.lines)

    def step_at(self, moment):
        """The stage or the pass that a pmivec run was in."""
        return next((line.partition(":")[0] for came, line in self.lines if came >= moment), "")


def resident_gib(processes):
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 2**30


def measure(*command, env=None):
    command, lines = list(map(str, command)), []
    with tempfile.TemporaryFile("w+") as output:
        started, peak, cpu, task, own = time.perf_counter(), 0.0, {}, 0.0, 0.0
        driver, driver_jvm = 0.0, 0.0
        root = psutil.Popen(command, stdout=output, stderr=subprocess.PIPE, env=env, text=True)
        reader = threading.Thread(target=lambda: lines.extend((time.time(), line) for line in root.stderr))
        reader.start()
        while root.poll() is None:
            with suppress(psutil.Error):
                tree = [root, *root.children(recursive=True)]
                peak = max(peak, resident_gib(tree))
                driver = max(driver, resident_gib([root]))
                driver_jvm = max(driver_jvm, resident_gib(root.children()))
                cpu |= {process.pid: sum(process.cpu_times()[:2]) for process in tree}
                for memory in (each.memory_info() for each in tree[1:] if each.name().startswith("python")):
                    task, own = max(task, memory.rss / 2**30), max(own, (memory.rss - memory.shared) / 2**30)
            with suppress(psutil.TimeoutExpired):
                root.wait(0.2)
        seconds = time.perf_counter() - started
        reader.join()
        output.seek(0)
        result = Measured(
            seconds,
            sum(cpu.values()),
            cpu.get(root.pid, 0),
            peak,
            output.read(),
            lines,
            task,
            own,
            driver,
            driver_jvm,
        )
    if root.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{result.output[-2000:]}{result.log[-2000:]}")
    print(f"{seconds:7.1f} s {peak:5.2f} GiB  {' '.join(command[1:])}", file=sys.stderr, flush=True)
    return result


def peer(name, tokens, out, *settings):
    """A peer's time runs from its start on the ready tokens to its trained model, without the saving."""
    result = measure(sys.executable, HERE / "peers.py", name, tokens, out, *settings)
    result.seconds = float(result.output.split()[-1])
    return result


def write_tokens(files, out, tokenizer=None):
    """Our tokens, one row a line, for the peers."""
    tokenizer = tokenizer or Tokenizer("unicode")
    with open(out, "w", encoding="utf-8") as stream:
        for lines in (lines for file in files for lines in read_local_lines(str(file))):
            words, codes, offsets = tokenizer.split(lines.rows)
            rows = pa.LargeListArray.from_arrays(offsets, words.take(codes))
            stream.write("\n".join([*pc.binary_join(rows, pa.scalar(" ", words.type)).to_pylist(), ""]))
    return out


def scored(shared, vectors, language="en"):
    """By the independent scorer. A model's folder is exported first."""
    if Path(vectors).is_dir():
        subprocess.run([*PMIVEC, "export", vectors, f"{vectors}.bin", "--binary"], check=True)
        vectors = f"{vectors}.bin"
    command = [sys.executable, shared / "score.py", vectors, shared / "eval" / language]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--shared", type=Path, default=HERE.parents[1] / "shared", help="corpora, sets and scorer"
    )
    parser.add_argument(
        "--work", type=Path, help="a new folder in which to keep what is made (default: temporary)"
    )
    return parser


def work_folder(options, resumable=False):
    options.temporary = tempfile.TemporaryDirectory(prefix="pmivec-benchmark-")
    work = options.work or Path(options.temporary.name)
    work.mkdir(parents=True, exist_ok=True)
    if not resumable and any(work.iterdir()):
        raise SystemExit(f"{work} is not empty, and finished stages would be skipped. Name a new folder.")
    return work.resolve()


class Results:
    """Figures beside their targets, printed as Markdown rows as they come."""

    def __init__(self):
        memory = psutil.virtual_memory().total / 2**30
        print(
            f"{os.cpu_count()} cores, {memory:.0f} GiB, {platform.machine()}, "
            f"Python {platform.python_version()}\n"
        )
        print("| Figure | Measured | Target | Met |\n|---|---|---|---|", flush=True)

    def add(self, name, value, at_least=None, at_most=None):
        bounds = [
            f"{sign} {bound:g}" for sign, bound in (("≥", at_least), ("≤", at_most)) if bound is not None
        ]
        met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
        shown = f"{value:.6g}" if isinstance(value, float) else value
        print(
            f"| {name} | {shown} | {', '.join(bounds)} | {('yes' if met else 'NO') if bounds else ''} |",
            flush=True,
        )


def add_balance(results, name, log):
    slowest = list(map(float, re.findall(r"slowest task ([\d.]+)", log)))
    figure = f"{name}: slowest task over the mean, in the median pass (worst {max(slowest)})"
    results.add(figure, statistics.median(slowest), at_most=1.15)


def smallest_cosine(one, other):
    if one.words != other.words:
        raise SystemExit("The two models have different words.")
    products = dots(one.vectors, other.vectors, dtype=float)
    lengths = np.linalg.norm(one.vectors, axis=1) * np.linalg.norm(other.vectors, axis=1).astype(float)
    return float(np.min(np.divide(products, lengths, out=np.ones_like(products), where=lengths > 0)))


def same_counts(one, other):
    tables = (
        stored_in(model)
        .pmi_table()
        .to_table(["b", "a", "weight"])
        .sort_by([("b", "ascending"), ("a", "ascending")])
        for model in (one, other)
    )
    return one.words == other.words and next(tables).equals(next(tables))
