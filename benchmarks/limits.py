"""The three heavy stages on the English corpus, each against the bare operation that bounds it."""

# ruff: noqa: E402
import gzip
import os
import time

from pmivec_spark.spark import worker

os.environ["OPENBLAS_NUM_THREADS"] = "1"
worker.prepare()  # so that the limits are timed as the tasks run

import numpy as np
from measure import EXECUTORS, PMIVEC, Results, arguments, measure, work_folder

import pmivec_spark as pmivec
from pmivec_spark.api.model import stored_in
from pmivec_spark.config import Settings
from pmivec_spark.counting.pairs import BUFFERED_PAIRS, Pairs, sqrt_expected_of
from pmivec_spark.fitting import blocks, factors
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.solver import Step, half_sweep
from pmivec_spark.fitting.sweeps import sweep_for

GATHERED_AT_ONCE = 1024  # rows, which stay in cache


def fastest(work):
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def one_block(model, objective):
    table, unit = model.pmi_table().to_table(), model.record.counts.weight_unit
    pairs, ids = Pairs(*(table[name].to_numpy() for name in Pairs._fields)), np.arange(len(model))
    layout = blocks.Layout.of(ids, 0 * ids, ids, sqrt_expected_of(model.marginals / unit).astype(np.float32))
    parts = (part for _, part in blocks.entries(pairs, layout, unit))
    return blocks.pack(0, parts, layout, objective), objective.unseen_weight(layout.sqrt_expected)


def main():
    options = arguments(__doc__).parse_args()
    out, corpus, results = work_folder(options) / "model", options.shared / "corpora" / "enwiki", Results()
    stages = {}
    for master in (EXECUTORS, "local[*]"):
        measure(*PMIVEC, "train", corpus, "--out", out := out.with_name(master[:6]), "--master", master)
        stages[master] = pmivec.load(out).info()["seconds"]
    model, objective = stored_in(pmivec.load(out)), blocks.Objective.of(Settings())
    figures = model.info()["figures"]
    print(stages)

    def against(stage, limit, one_core_seconds):
        least = one_core_seconds / os.cpu_count()
        for master, seconds in stages.items():
            results.add(
                f"{master}: {stage} ({seconds[stage]:.1f} s) over {limit} ({least:.2f} s)",
                seconds[stage] / least,
            )

    packed = [file.read_bytes() for file in corpus.iterdir()]
    against("tokens", "decompression", fastest(lambda: list(map(gzip.decompress, packed))))

    keys = np.random.default_rng(0).integers(2**62, size=BUFFERED_PAIRS)
    buffers = figures["tokens"] * model.settings["window"] / len(keys)
    against("pairs", "one sort of every pair", buffers * fastest(lambda: np.sort(keys)))

    (block, unseen_weight), vectors = one_block(model, objective), Int16Factor.of(model.vectors)
    fixed = factors.diagonalized(vectors, unseen_weight)
    runs = np.array_split(block.columns, len(block.columns) // GATHERED_AT_ONCE)
    gather = fastest(lambda: sum(len(vectors.codes.take(run, axis=0, mode="clip")) for run in runs))
    against("fit", "one gather a pass", figures["passes"] * gather)
    results.add("The gather, GB/s on one core", len(block.columns) * vectors.codes[0].nbytes / gather / 1e9)

    step, seconds = Step(fixed, {0: fixed.basis}), {}
    for kernel in ("numpy", "compiled"):
        sweep = sweep_for(kernel)
        seconds[kernel] = fastest(lambda sweep=sweep: half_sweep(block, {0: vectors}, step, objective, sweep))
        results.add(f"The {kernel} kernel, ns for each entry", seconds[kernel] / len(block.columns) * 1e9)
    results.add("The compiled kernel, times faster", seconds["numpy"] / seconds["compiled"], 1.5)


if __name__ == "__main__":
    main()
