"""`neighbors-table` on ten times the items, its recall, and `recommend-table`, as whole commands.

The large model is of catalogue.py's log of 5M events, and the small one is of that log's first events.
"""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from generate import LOG_FLAGS, write_log
from measure import PMIVEC, Results, arguments, measure, work_folder

import pmivec_spark as pmivec

# These have 780,210 and 77,262 items.
LARGE_EVENTS = 5_000_000
SMALL_EVENTS = 210_000
TOP = 10
SAMPLED_WORDS = 2000
FREQUENT_WORDS = 500
WORDS_AT_ONCE = 100
ROUNDING = 1e-6


def train_missing_models(options, work):
    """The folders of the small and the large model."""
    if options.small and options.large:
        return options.small, options.large
    large_log = write_log(work / "log", LARGE_EVENTS)
    small_log = work / "first-events.parquet"
    pq.write_table(pq.read_table(large_log / "0.parquet")[:SMALL_EVENTS], small_log)
    return options.small or train(small_log, work / "small"), options.large or train(
        large_log, work / "large"
    )


def train(log, out):
    measure(*PMIVEC, "train", log, *LOG_FLAGS, "--out", out)
    return out


def recall(words, counts, units, rows, table):
    """The share of these rows' exact neighbours that the table has. A tie with the last one counts."""
    row_of_word = {word: row for row, word in enumerate(words)}
    listed = {row: set() for row in rows}
    columns = pq.read_table(table, filters=[("word", "in", [words[row] for row in rows])]).to_pydict()
    for word, neighbor in zip(columns["word"], columns["neighbor"], strict=True):
        listed[row_of_word[word]].add(row_of_word[neighbor])

    found = 0
    for start in range(0, len(rows), WORDS_AT_ONCE):
        batch = rows[start : start + WORDS_AT_ONCE]
        for row, scores in zip(batch, units[batch] @ units.T, strict=True):
            scores *= counts / (counts + np.sqrt(counts[row]) / 1.5)
            scores[row] = -np.inf
            last = np.partition(scores, -TOP)[-TOP]
            found += np.count_nonzero(scores[list(listed[row])] >= last - ROUNDING)
    return found / (TOP * len(rows))


def add_times(results, name, run):
    results.add(f"{name}: seconds", run.seconds)
    results.add(f"{name}: CPU seconds", run.cpu_seconds)


def measure_neighbors(results, folder, out):
    run = measure(*PMIVEC, "neighbors-table", folder, "--top", TOP, "--out", out)
    model = pmivec.load(folder)
    name = f"`neighbors-table` of {folder.name}, {len(model):,} items"
    add_times(results, name, run)
    results.add(f"{name}: GiB of a task ({run.own_task_gib:.2f} without mapped files)", run.task_gib)

    lengths = np.linalg.norm(model.vectors, axis=1, keepdims=True)
    units = model.vectors / np.where(lengths > 0, lengths, 1)
    rows = np.flatnonzero(lengths)
    samples = {
        f"{SAMPLED_WORDS:,} sampled": np.random.default_rng(7).permutation(rows)[:SAMPLED_WORDS],
        f"the {FREQUENT_WORDS} most frequent": rows[:FREQUENT_WORDS],
    }
    for sample_name, sample in samples.items():
        share = recall(model.words, np.maximum(model.counts, 1), units, sample.tolist(), out)
        results.add(f"{name}: recall@{TOP} of {sample_name}", share, at_least=0.95)
    return run


def main():
    parser = arguments(__doc__)
    parser.add_argument("--small", type=Path, help="the small model, if it is trained already")
    parser.add_argument("--large", type=Path, help="the large model, if it is trained already")
    parser.add_argument("--also", type=Path, nargs="+", default=[], help="more models whose recall to check")
    options = parser.parse_args()
    work = work_folder(options)
    small, large = train_missing_models(options, work)

    results = Results()
    small_run = measure_neighbors(results, small, work / "small-neighbors")
    large_run = measure_neighbors(results, large, work / "large-neighbors")
    results.add("Time, large over small", large_run.seconds / small_run.seconds, at_most=15)
    results.add("CPU time, large over small", large_run.cpu_seconds / small_run.cpu_seconds)
    for number, folder in enumerate(options.also):
        measure_neighbors(results, folder, work / f"neighbors{number}")

    exact_run = measure(*PMIVEC, "neighbors-table", small, "--exact", "--out", work / "exact-neighbors")
    add_times(results, f"`neighbors-table --exact` of {small.name}", exact_run)
    recommend_run = measure(*PMIVEC, "recommend-table", small, "--out", work / "recommendations")
    add_times(results, f"`recommend-table` of {small.name}", recommend_run)


if __name__ == "__main__":
    main()
