"""A generated log of 5M events: the time of training beside two kinds of ALS, and that of `recommend`."""

import shutil
import statistics
import sys
import time

import numpy as np
from generate import ITEMS, LOG_FLAGS, write_log, zipf
from measure import EXECUTORS, HERE, PMIVEC, Results, arguments, measure, smallest_cosine, work_folder

import pmivec_spark as pmivec

EVENTS = 5_000_000


def train(log, out, *flags):
    shutil.rmtree(out, ignore_errors=True)  # or its finished stages would be skipped
    run = measure(*PMIVEC, "train", log, *LOG_FLAGS, "--out", out, *flags)
    print(run.log[run.log.rindex("The model is in") :], file=sys.stderr)
    return run.seconds


def als_peer(*arguments):
    return float(measure(sys.executable, HERE / "als_peers.py", *arguments).output.split()[-1])


def compare(results, name, turns, ours, theirs, target):
    """The two take turns. `theirs` is given our time in that turn."""
    our_times, their_times = [], []
    for _ in range(turns):
        our_times.append(ours())
        their_times.append(theirs(our_times[-1]))
    our_time, their_time = statistics.median(our_times), statistics.median(their_times)
    results.add(
        f"Times as fast as {name} ({our_time:.1f} s against {their_time:.1f} s)",
        their_time / our_time,
        target,
    )


def seconds(work, repeats):
    times = []
    for number in range(repeats):
        started = time.perf_counter()
        work(number)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def recommending(model, results):
    histories = zipf(np.random.default_rng(1), ITEMS, (2000, 20)).tolist()
    vectors = np.array(model.vectors)
    results.add("Seconds for the first answer", seconds(lambda n: model.recommend(histories[n]), 1))
    dense = seconds(lambda n: vectors @ vectors[n], 50)
    results.add("Milliseconds for a dense product with all the vectors", 1000 * dense)
    one = seconds(lambda n: model.recommend(histories[n]), 200)
    results.add("`recommend`, over that", one / dense, at_most=2)
    each = seconds(lambda _: model.recommend_batch(histories), 3) / len(histories)
    results.add("That, over a user of `recommend_batch`", dense / each, at_least=5)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--runs", type=int, default=3, help="figures are medians of this many runs")
    parser.add_argument(
        "--patience",
        type=float,
        default=3.5,
        help="stop Spark's ALS once it has taken this many times our time",
    )
    options = parser.parse_args()
    work, results = work_folder(options), Results()
    log = write_log(work / "log", EVENTS)

    compare(
        results,
        "`implicit`'s ALS, in local mode",
        options.runs,
        lambda: train(log, work / "local"),
        lambda _: als_peer("implicit", log),
        target=1.5,
    )
    recommending(pmivec.load(work / "local"), results)
    compare(
        results,
        f"Spark's ALS, on two executors, where {options.patience:g} means that it was stopped",
        options.runs,
        lambda: train(log, work / "executors", "--master", EXECUTORS),
        lambda our_time: als_peer("spark", log, options.patience * our_time),
        target=3,
    )
    cosine = smallest_cosine(pmivec.load(work / "local"), pmivec.load(work / "executors"))
    results.add("Smallest cosine between local mode and two executors", cosine, 0.999)


if __name__ == "__main__":
    main()
