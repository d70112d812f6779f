"""Finding a hidden item on four real logs, beside peers that are tuned on the validation items."""

import gzip
import json
import sys
from dataclasses import dataclass

import item_peers
import numpy as np
import pandas as pd
import pyarrow as pa
from measure import EXECUTORS, PMIVEC, Results, arguments, measure, smallest_cosine, work_folder

import pmivec_spark as pmivec
from pmivec_spark.api.model import stored_in
from pmivec_spark.evaluate.holdout_cases import score_cases
from pmivec_spark.read.holding_out import single_item_cases

# HR@10 and NDCG@10 to reach. Those for Beauty are BSARec's, and those for its vectors S³-Rec's.
TARGETS = {"beauty": (0.1008, 0.0611), "movies": (0.325, 0.188), "lastfm": (0.0927, 0.0536)}
VECTOR_TARGETS = {"beauty": (0.0647, 0.0327)}
INVOICES = ("--column", "StockCode", "--group-by", "InvoiceNo", "--baskets", "--label", "Description")


@dataclass
class Data:
    """A row of `validation` or `test` ends with the hidden item."""

    training: list
    validation: list
    test: list
    baskets: bool
    flags: tuple


def sequences(file, work, scorer):
    with gzip.open(file, "rt") as text:
        rows = [line.split() for line in text]
    measure(*scorer, "split", file, out := work / file.stem)
    return Data([row[:-2] for row in rows], [row[:-1] for row in rows], rows, False, (out,))


def invoices(file):
    """Training runs to the end of September. October validates, and the rest tests."""
    lines, random = pd.read_csv(file, dtype=str), np.random.default_rng(1)
    period = np.searchsorted(["2011-10", "2011-11"], lines.InvoiceDate.to_numpy(str))
    training, *later = (
        [
            random.permutation(basket).tolist()
            for basket in lines[period == n].groupby("InvoiceNo").StockCode.unique()
        ]
        for n in range(3)
    )
    flags = (file, *INVOICES, "--where", "InvoiceDate < '2011-10'")
    return Data(training, *([basket for basket in own if len(basket) > 1] for own in later), True, flags)


def tried(folder, data):
    cases = single_item_cases(pa.array(row[:-1] for row in data.test), pa.array(row[-1] for row in data.test))
    return score_cases(stored_in(pmivec.load(folder)), cases)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--sets", nargs="+", default=["beauty", "movies", "lastfm", "retail"])
    work, results = work_folder(options := parser.parse_args()), Results()
    scorer = sys.executable, options.shared / "score_items.py"

    def add(name, found, bars=(None, None)):
        for key, bar in zip(("hr", "ndcg"), bars, strict=True):
            results.add(f"{name}, {key.upper()}@10", round(found[key], 4), bar)

    for name in options.sets:
        [file] = (options.shared / "items").glob(f"{name}.*")
        data, model = invoices(file) if name == "retail" else sequences(file, work, scorer), work / name
        train = (*PMIVEC, "train", *data.flags, "--preset", "items", "--out")
        results.add(
            f"{name}: seconds on two executors", measure(*train, model, "--master", EXECUTORS).seconds
        )
        results.add(f"{name}: seconds in local mode", measure(*train, work / f"{name}-local").seconds)
        results.add(
            f"{name}: smallest cosine of the two",
            smallest_cosine(*map(pmivec.load, (model, work / f"{name}-local"))),
            0.999,
        )
        ours, best = tried(model, data), np.zeros(2)
        for peer, (found, seconds, chosen) in item_peers.tuned(data):
            add(f"{name}: {peer} ({chosen}; {seconds:.1f} s)", found)
            best = np.maximum(best, [found["hr"], found["ndcg"]])
        own = ours["recommend"] if data.baskets else json.loads(measure(*scorer, "score", file, model).output)
        add(f"{name}: recommend", own, np.maximum(best, TARGETS.get(name, 0)).round(4))
        add(f"{name}: vectors and popularity", ours["vectors"], VECTOR_TARGETS.get(name, (None, None)))
        for part in ("counts", "popularity"):
            add(f"{name}: {part} alone", ours[part])

        core, forced = len(pmivec.load(model)) // 7, work / f"{name}-forced"
        measure(*PMIVEC, "fit", model, "--out", forced, "--core-words", core)
        bars = [round(0.99 * ours["vectors"][key], 4) for key in ("hr", "ndcg")]
        add(
            f"{name}: vectors and popularity, with a seventh as the core",
            tried(forced, data)["vectors"],
            bars,
        )
        stored = stored_in(pmivec.load(forced))
        zeros = int((~stored.vectors.any(axis=1) & (stored.marginals > 0)).sum())
        results.add(f"{name}: its items with a pair and a zero vector", zeros, at_most=0)


if __name__ == "__main__":
    main()
