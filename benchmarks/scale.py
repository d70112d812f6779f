"""On two executors: ten times the input, a pass's balance and bytes, and the speed-up on more cores."""

import json
import shutil
import statistics
import sys
from collections import Counter

from events import jobs_in, logging_flags
from generate import LOG_FLAGS, write_log, write_wide_log, write_zipf_text
from measure import EXECUTORS, PMIVEC, Results, add_balance, arguments, measure, work_folder
from projection import Projection, probe

import pmivec_spark as pmivec

TOKENS, EVENTS, MANY_ITEMS = 17_000_000, 5_000_000, 10_000_000
PARTS = ("english", "text", "events", "items")


class Scale:
    def __init__(self, options):
        self.shared, self.work = options.shared, work_folder(options)
        self.results, self.costs = Results(), probe()
        costs = ", ".join(f"{name} {cost:.3g}" for name, cost in vars(self.costs).items())
        self.results.add("Fixed costs, seconds", costs)

    def english(self):
        files = sorted((self.shared / "corpora" / "enwiki").iterdir())
        self.check_on_one_core("English", self.train("English", files), files)

    def text(self):
        files = write_zipf_text(self.work / "zipf", files=20, tokens_each=TOKENS // 2, words=1_000_000)
        small = self.train("17M tokens", files[:2]).run
        large = self.train("170M tokens", files, speed_up=16).run
        self.results.add("10× the corpus: time", large.seconds / small.seconds, at_most=11)
        self.results.add("10× the corpus: peak memory", large.peak_gib / small.peak_gib, at_most=1.5)

    def events(self):
        files = sorted(write_log(self.work / "log5", EVENTS).iterdir())
        small = self.train("5M events", files, *LOG_FLAGS)
        self.check_on_one_core("5M events", small, files, *LOG_FLAGS)
        files = sorted(write_log(self.work / "log50", 10 * EVENTS).iterdir())
        large = self.train("50M events", files, *LOG_FLAGS, speed_up=16)

        add = self.results.add
        add("10× the events: time", large.run.seconds / small.run.seconds, at_most=11)
        add("10× the events: memory of a task", large.run.task_gib / small.run.task_gib, at_most=1.5)
        through_driver = max(driver_megabytes(large)) / max(driver_megabytes(small))
        add("10× the events: bytes through the driver in a pass", through_driver, 0.98, 1.02)

    def items(self):
        log = write_wide_log(self.work / "wide-log", MANY_ITEMS)
        out = self.work / "wide"
        run = measure(*PMIVEC, "train", log, *LOG_FLAGS, "--dim", 32, "--out", out, "--master", EXECUTORS)
        print(run.log, file=sys.stderr)
        name = "{words:,} items, {pairs:,} pairs".format(**pmivec.load(out).info()["figures"])
        self.results.add(f"{name}: seconds", run.seconds)
        self.results.add(f"{name}: GiB of the driver's Python", run.driver_gib, at_most=2)
        self.results.add(f"{name}: GiB of the driver's JVM", run.driver_jvm_gib, at_most=2)
        self.results.add(f"{name}: GiB of a task", run.task_gib, at_most=2)

    def check_on_one_core(self, name, projection, files, *flags):
        out = self.work / f"{name} alone"
        command = (*PMIVEC, "train", *files, *flags, "--out", out, "--master", "local-cluster[1,1,4096]")
        alone = measure("taskset", "-c", "0", *command).seconds
        self.results.add(
            f"{name}: projected over measured ({alone:.0f} s), on one core", projection.seconds(1) / alone
        )
        shutil.rmtree(out)

    def train(self, name, files, *flags, speed_up=None):
        add, out, events = self.results.add, self.work / name, self.work / f"{name.replace(' ', '-')}-log"
        run = measure(
            *PMIVEC, "train", *files, *flags, "--out", out, "--master", EXECUTORS, *logging_flags(events)
        )
        print(run.log, file=sys.stderr)
        (self.work / f"{name}.json").write_text(json.dumps(vars(run)))
        model, jobs = pmivec.load(out), jobs_in(events)
        projection = Projection(run, jobs, model, files, self.costs)

        sizes = "{words:,} words, {pairs:,} pairs, {passes} passes".format(**model.info()["figures"])
        add(f"{name}: seconds for {sizes}", run.seconds)
        add(f"{name}: GiB of a task ({run.own_task_gib:.2f} without mapped files)", run.task_gib)
        add(f"{name}: GB shuffled", sum(job.shuffled for job in jobs) / 1e9)
        add_balance(self.results, name, run.log)
        megabytes = driver_megabytes(projection)
        figure = f"MB through the driver in the heaviest pass (median {statistics.median(megabytes):.1f})"
        add(f"{name}: {figure}", max(megabytes), at_most=40)

        one_core = projection.seconds(1)
        bars = {1: None, 2: None, 64: speed_up, 512: speed_up and one_core / projection.seconds(64)}
        for cores, bar in bars.items():
            by_step = ", ".join(
                f"{step} {seconds:.1f}" for step, seconds in projection.seconds_by_step(cores).items()
            )
            seconds = projection.seconds(cores)
            add(
                f"{name}: projected speed-up on {cores} cores ({seconds:.0f} s: {by_step})",
                one_core / seconds,
                bar,
            )
        return projection


def driver_megabytes(projection):
    """For each pass, what the driver broadcast, counted once, and what the tasks returned to it."""
    by_pass = Counter()
    for job in projection.jobs:
        if (step := projection.run.step_at(job.end)).startswith("pass"):
            by_pass[step] += (max(job.received.values(), default=0) + job.returned) / 1e6
    return list(by_pass.values())


def main():
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="run these parts")
    options = parser.parse_args()
    scale = Scale(options)
    for part in options.only:
        getattr(scale, part)()


if __name__ == "__main__":
    main()
