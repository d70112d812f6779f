"""A run's time on another number of cores, from its own task times, serial time and bytes.

Time with no job running stays as it is. Each of Spark's stages takes

    fixed + divisible / t + dispatch × t

where t is the number of tasks that can run at once: the cores, or fewer if pmivec's sizing gives the stage
fewer. `fixed` is what every executor pays whatever its share: a stage's latency, the bytes that pass through
the driver, and once the imports. `divisible` is the rest of the measured task times.

More tasks also mean more copies of the tail's rows, since each goes to every task that names it. Those are
counted from the model's pairs, and each pass is charged for them at the measured cost of a shuffled byte.

The network is taken to be no slower than the JVM's own copying, which `probe` measures, and each stage's work
to divide evenly.
"""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import psutil
import pyarrow.parquet as pq
from measure import EXECUTORS

from pmivec_spark.api.model import stored_in
from pmivec_spark.fitting import block_sizes
from pmivec_spark.spark import session, sizing

MEASURED_CORES = 2
PROBE_BYTES, PROBE_TASKS, PROBE_PARTS = 15_000_000, 200, 20


@dataclass
class Costs:
    imports: float
    latency: float
    per_byte: float  # from the driver to an executor, or back
    per_shuffled_byte: float  # a core's time to send it and to receive it
    dispatch: float  # the driver's time for each task


def probe():
    def timed(work, times=1):
        started = time.perf_counter()
        for _ in range(times):
            work()
        return (time.perf_counter() - started) / times

    def load(_):
        import pmivec_spark.pipeline  # noqa: F401

    with session.running(session.Launch(EXECUTORS)) as engine:
        flow = engine.parallelize([[0], [1]])
        engine.spark.sparkContext.parallelize([0] * 40, 40).sum()
        imports = timed(flow.map(load).collect)
        latency, array = timed(flow.collect, 20), np.ones(PROBE_BYTES, np.uint8)

        def round_trip():
            with ExitStack() as held:
                shared = engine.share(array, held)
                flow.map(lambda _: shared()[::MEASURED_CORES].copy()).collect()

        def send(_):
            noise = np.random.default_rng().integers(2**63, size=PROBE_BYTES // 8)
            return ((part % MEASURED_CORES, noise.take(np.arange(len(noise)))) for part in range(PROBE_PARTS))

        def shuffle():
            received = flow.flat_map(send).shuffle(MEASURED_CORES)
            received.map(lambda part: len(part.copy())).collect()
            received.release()

        per_byte = (timed(round_trip, 10) - latency) / (2 * PROBE_BYTES)
        per_shuffled_byte = (timed(shuffle, 3) - 2 * latency) / (PROBE_PARTS * PROBE_BYTES)
        driver = next(p for p in psutil.Process().children() if p.name() == "java")
        many = engine.parallelize([[0]] * PROBE_TASKS)
        many.collect()  # to warm up
        before = sum(driver.cpu_times()[:2])
        many.collect()
        dispatch = (sum(driver.cpu_times()[:2]) - before) / PROBE_TASKS
        return Costs(imports, latency, per_byte, per_shuffled_byte, dispatch)


class PassLayout:
    """How a model's passes would be divided among tasks, by pmivec's own sizing."""

    def __init__(self, model):
        self.model, self.words = model, len(model)
        self.figures = model.info()["figures"]
        self.core_size = self.figures["core_words"]
        self.on = cache(self._on)

    def pairs(self):
        for batch in stored_in(self.model).pmi_table().to_batches(columns=["a", "b"], batch_readahead=2):
            yield batch["a"].to_numpy(), batch["b"].to_numpy()

    @cached_property
    def degrees(self):
        degrees = np.zeros(self.words, np.int64)
        for pair in self.pairs():
            np.add.at(degrees, np.concatenate(pair), 1)
        return degrees

    def _on(self, cores):
        """The number of tasks, and the bytes of the tail's rows that they receive in all."""
        core_size, words, dim = self.core_size, self.words, self.model.dim
        tasks = block_sizes.task_count(words, core_size, self.figures["pairs"], dim, None, cores)
        core_blocks = block_sizes.core_block_count(
            self.degrees[:core_size].sum(), core_size, words, None, tasks
        )
        if core_size == words:
            return min(tasks, core_blocks), 0
        tail_blocks = block_sizes.assign_tail_blocks(self.degrees[core_size:], dim, words, None, tasks)
        block_of = np.append(np.arange(core_size) % core_blocks, core_blocks + tail_blocks)
        tasks = min(tasks, block_of.max() + 1)

        row_starts = (block_of % tasks) * words
        is_named = np.zeros(tasks * words, bool)
        is_named[row_starts + np.arange(words)] = True
        for a, b in self.pairs():
            is_named[row_starts[a] + b] = True
            is_named[row_starts[b] + a] = True
        rows = np.count_nonzero(is_named.reshape(tasks, words)[:, core_size:])
        # A row travels with its id.
        return tasks, rows * (2 * (dim + 1) + 4 + 4)


class Projection:
    def __init__(self, run, jobs, model, files, costs):
        self.run, self.jobs, self.files, self.costs = run, jobs, files, costs
        self.passes = PassLayout(model)
        self.serial = run.seconds - sum(job.end - job.start for job in jobs)

    def readers(self, cores):
        sizes = [file.stat().st_size for file in self.files]
        readers = sizing.task_count(sum(sizes), sizing.INPUT_BYTES, cores)
        if self.files[0].suffix == ".parquet":
            row_groups = sum(pq.read_metadata(file).num_row_groups for file in self.files)
            groupers = sizing.task_count(self.passes.figures["tokens"], sizing.SHARD_EVENTS, cores)
            return min(readers, row_groups, groupers)
        return min(readers, len(sizes)) if max(sizes) <= sizing.SPREAD_FROM_BYTES else readers

    def tasks(self, step, cores):
        """A step whose stages have different numbers of tasks is given the fewest."""
        readers = self.readers(cores)
        shards = sizing.task_count(self.passes.figures["pairs"], sizing.SHARD_PAIRS, cores)
        solvers, _ = self.passes.on(cores)
        by_step = {
            "tokens": readers,
            "vocabulary": readers,
            "pairs": min(readers, shards),
            "pmi": shards,
            "blocks": min(shards, solvers),
            "partners": min(shards, solvers),
        }
        return min(cores, by_step.get(step, solvers))

    def seconds_by_step(self, cores):
        costs, imports = self.costs, self.costs.imports
        totals = {"no job": self.serial}
        for job in self.jobs:
            step, span = self.run.step_at(job.end).split(" ")[0], job.end - job.start
            work = sum(map(sum, job.stages.values()))
            moved = max(job.received.values(), default=0) + job.returned
            fixed = min(span, costs.latency * len(job.stages) + costs.per_byte * moved + imports)
            divisible, imports = max(0, work - MEASURED_CORES * fixed), 0
            tasks = self.tasks(step, cores)
            seconds = fixed + divisible / tasks + costs.dispatch * tasks * len(job.stages)
            totals[step] = totals.get(step, 0) + (span if step == "start" else seconds)

        more_bytes = self.passes.on(cores)[1] - self.passes.on(MEASURED_CORES)[1]
        more_seconds = more_bytes * costs.per_shuffled_byte / self.tasks("pass", cores)
        totals["pass"] += len(self.passes.model.losses) * more_seconds
        return totals

    def seconds(self, cores):
        return sum(self.seconds_by_step(cores).values())
