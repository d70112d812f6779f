"""Ten times the corpus; the fold-in route's cost; the balance of a pass; and `pmivec plan`'s accuracy."""

import json
import os
import sys
from contextlib import suppress

from generate import write_zipf_text
from measure import PMIVEC, Results, add_balance, arguments, measure, scored, work_folder

import pmivec_spark as pmivec

TOKENS = 17_000_000
FORCED_CORE = 30_000


def main():
    parser = arguments(__doc__)
    parser.add_argument("--only", choices=["growth", "real"], help="run one half")
    options = parser.parse_args()
    work, results = work_folder(options), Results()
    if options.only != "real":
        growth(work, results)
    if options.only != "growth":
        real_corpora(options.shared, work, results)


def train(work, name, *arguments):
    """The run, the model's figures, and the bytes shuffled, which local mode writes to scratch folders."""
    shuffles = {}

    def watch(_):
        with suppress(OSError):
            for file in (work / "spark").glob("*/*/pmivec-shuffle-*/*"):
                shuffles[file] = file.stat().st_size

    environment = os.environ | {"SPARK_LOCAL_DIRS": str(work / "spark")}
    run = measure(*PMIVEC, "train", *arguments, "--out", work / name, env=environment, watch=watch)
    print(run.log, file=sys.stderr)
    return run, pmivec.load(work / name).info()["figures"], sum(shuffles.values())


def growth(work, results):
    files, runs = write_zipf_text(work / "zipf", files=20, tokens_each=TOKENS // 2, words=1_000_000), []
    for name, part in (("1×", files[:2]), ("10×", files)):
        run, figures, shuffled = train(work, name, *part)
        runs.append(run)
        add_balance(results, name, run.log)
        results.add(f"{name}: GB shuffled", shuffled / 1e9)
        results.add(
            f"{name}: seconds for {figures['tokens']:,} tokens, {figures['words']:,} words, "
            f"{figures['pairs']:,} pairs",
            runs[-1].seconds,
        )
    results.add("10× the corpus: time", runs[1].seconds / runs[0].seconds, at_most=11)
    results.add(
        f"10× the corpus: peak memory ({runs[1].peak_gib:.2f} GiB)",
        runs[1].peak_gib / runs[0].peak_gib,
        at_most=1.5,
    )


def real_corpora(shared, work, results):
    for name, flags in (("enwiki", []), ("zhwiki", ["--tokenizer", "chinese"])):
        planned = json.loads(measure(*PMIVEC, "plan", shared / "corpora" / name, *flags, "--json").output)
        run, figures, shuffled = train(work, name, shared / "corpora" / name, *flags)
        results.add(
            f"{name}: planned over measured shuffle ({shuffled / 1e9:.2f} GB)",
            planned["shuffle_bytes"] / shuffled,
        )
        results.add(f"{name}: planned over counted words", planned["words"] / figures["words"])
        results.add(f"{name}: planned over counted pairs", planned["pairs"] / figures["pairs"], 0.7, 1.3)
        results.add(
            f"{name}: planned over measured peak memory",
            planned["peak_memory_bytes"] / 2**30 / run.peak_gib,
            0.7,
            1.3,
        )
        add_balance(results, name, run.log)
    measure(*PMIVEC, "fit", work / "enwiki", "--out", work / "folded", "--core-words", FORCED_CORE)
    whole, folded = (scored(shared, work / name)["sim"] for name in ("enwiki", "folded"))
    results.add(
        f"Cost in sim of a core of {FORCED_CORE:,} words ({whole} to {folded})", whole - folded, at_most=0.01
    )


if __name__ == "__main__":
    main()
