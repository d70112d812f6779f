"""A run's time on another number of cores, from its own task times, serial time and bytes.

Time with no job running stays as it is. Each of Spark's stages takes

    fixed + divisible / t + dispatch × t

where t is the number of tasks that can run at once: the cores, or fewer if pmivec's sizing gives the
stage fewer. `fixed` is what every executor pays whatever its share: a job's latency, the bytes that
pass through the driver, and once the imports. `divisible` is the rest of the measured task times.
The network is taken to be no slower than the JVM's own copying, which `probe` measures.
"""

import time
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import psutil
from measure import EXECUTORS

from pmivec_spark.fitting import block_sizes
from pmivec_spark.spark import session, sizing

MEASURED_CORES = 2
PROBE_BYTES, PROBE_TASKS = 15_000_000, 200


@dataclass
class Costs:
    imports: float
    latency: float
    per_byte: float  # to an executor, or back
    dispatch: float  # the driver's time for each task


def probe():
    def timed(work, times=1):
        started = time.perf_counter()
        for _ in range(times):
            work()
        return (time.perf_counter() - started) / times

    def load(_):
        import pandas  # noqa: F401
        import scipy.sparse  # noqa: F401

        import pmivec_spark.pipeline  # noqa: F401

    with session.running(session.Launch(EXECUTORS)) as engine:
        context, flow = engine.spark.sparkContext, engine.parallelize([[0], [1]])
        context.parallelize([0] * 40, 40).sum()
        imports = timed(flow.map(load).collect)
        latency, array = timed(flow.collect, 20), np.ones(PROBE_BYTES, np.uint8)

        def round_trip():
            with ExitStack() as held:
                shared = engine.share(array, held)
                flow.map(lambda _: shared()[::MEASURED_CORES].copy()).collect()

        per_byte = (timed(round_trip, 10) - latency) / (2 * PROBE_BYTES)
        driver = next(p for p in psutil.Process().children() if p.name() == "java")
        many = engine.parallelize([[0]] * PROBE_TASKS)
        many.collect()  # to warm up
        before = sum(driver.cpu_times()[:2])
        many.collect()
        return Costs(imports, latency, per_byte, (sum(driver.cpu_times()[:2]) - before) / PROBE_TASKS)


class Projection:
    def __init__(self, run, jobs, model, files, costs):
        self.run, self.jobs, self.model, self.files, self.costs = run, jobs, model, files, costs
        self.serial = run.seconds - sum(job.end - job.start for job in jobs)

    def tasks(self, step, stage, cores):
        """For the `stage`-th of a job's stages."""
        figures, sizes = self.model.info()["figures"], [file.stat().st_size for file in self.files]
        readers = sizing.task_count(sum(sizes), sizing.INPUT_BYTES, cores)
        readers = min(readers, len(sizes)) if max(sizes) <= sizing.SPREAD_FROM_BYTES else readers
        shards = sizing.task_count(figures["pairs"], sizing.SHARD_PAIRS, cores)
        blocks = block_sizes.core_block_count(figures["pairs"], figures["core_words"], None, cores)
        by_step = {"tokens": [readers], "vocabulary": [readers], "pairs": [readers, shards], "pmi": [shards]}
        return min(cores, (by_step.get(step, [shards, blocks] if step == "blocks" else [blocks]) * 2)[stage])

    def seconds(self, cores):
        total, costs, imports = self.serial, self.costs, self.costs.imports
        for job in self.jobs:
            step, span = self.run.step_at(job.end), job.end - job.start
            work = sum(map(sum, job.stages.values()))
            if step in ("start", "spelling"):  # most of spelling is one task
                total += span
                continue
            moved = max(job.received.values(), default=0) + job.returned
            fixed = min(span, costs.latency * len(job.stages) + costs.per_byte * moved + imports)
            divisible, imports = max(0, work - MEASURED_CORES * fixed), 0
            total += fixed
            for stage, seconds in enumerate(job.stages.values()):
                tasks = self.tasks(step, stage, cores)
                total += divisible * sum(seconds) / work / tasks + costs.dispatch * tasks
        return total
