"""A generated log over two million items: ten times the events, and the speed of `recommend`."""

import statistics
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import EXECUTORS, PMIVEC, Results, arguments, measure, work_folder

import pmivec_spark as pmivec

ITEMS, EVENTS_A_USER, EVENTS_A_FILE = 2_000_000, 10, 2_500_000
FLAGS = (
    "--column",
    "item",
    "--group-by",
    "user",
    "--order-by",
    "time",
    "--preset",
    "items",
    "--master",
    EXECUTORS,
)


def zipf(random, count, size):
    """Ranks below `count`, each about as likely as 1 / (rank + 1)."""
    return np.exp(random.uniform(0, np.log(count + 1), size)).astype(np.int64) - 1


def write_log(folder, events):
    """Users and items are drawn apart, which gives the most distinct pairs."""
    folder.mkdir()
    random = np.random.default_rng(0)
    for top in range(0, events, EVENTS_A_FILE):
        user, item = (zipf(random, count, EVENTS_A_FILE) for count in (events // EVENTS_A_USER, ITEMS))
        when = 1_767_225_600_000 + 50 * np.arange(top, top + EVENTS_A_FILE)
        pq.write_table(pa.table({"user": user, "item": item, "time": when}), folder / f"{top}.parquet")
    return folder


def seconds(work, repeats):
    times = []
    for number in range(repeats):
        started = time.perf_counter()
        work(number)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--millions", type=int, nargs="+", default=[5, 50], help="of events in each log")
    options = parser.parse_args()
    work = work_folder(options)
    results = Results()
    runs = []
    for millions in options.millions:
        log, out = write_log(work / f"log{millions}", millions * 10**6), work / f"model{millions}"
        runs.append(run := measure(*PMIVEC, "train", log, *FLAGS, "--out", out))
        print(run.log[run.log.rindex("The model is in") :], file=sys.stderr)
        figures = (model := pmivec.load(out)).info()["figures"]
        name = f"{millions}M events, {figures['words']:,} items, {figures['pairs']:,} pairs"
        results.add(f"{name}: seconds", run.seconds)
        results.add(f"{name}: GiB of a task ({run.own_task_gib:.2f} without mapped files)", run.task_gib)
    if options.millions == [5, 50]:
        results.add("Time, 50M over 5M", runs[1].seconds / runs[0].seconds, at_most=11)
        results.add("Memory of a task, 50M over 5M", runs[1].task_gib / runs[0].task_gib, at_most=1.5)

    histories = zipf(np.random.default_rng(1), ITEMS, (2000, 20)).tolist()
    vectors = np.array(model.vectors[:1_000_000])
    results.add("Seconds for the first answer", seconds(lambda n: model.recommend(histories[n]), 1))
    dense = seconds(lambda n: vectors @ vectors[n], 50)
    results.add("Milliseconds for a dense product with up to a million vectors", 1000 * dense)
    results.add(
        "`recommend`, over that", seconds(lambda n: model.recommend(histories[n]), 200) / dense, at_most=2
    )
    each = seconds(lambda _: model.recommend_batch(histories), 3) / len(histories)
    results.add("That, over a user of `recommend_batch`", dense / each, at_least=5)


if __name__ == "__main__":
    main()
