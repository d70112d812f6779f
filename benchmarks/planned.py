"""`pmivec plan` against real runs in local mode."""

import json

from measure import PMIVEC, Results, arguments, measure, work_folder

import pmivec_spark as pmivec


def main():
    options = arguments(__doc__).parse_args()
    work, shared, results = work_folder(options), options.shared, Results()
    for name, flags in (("enwiki", []), ("zhwiki", ["--tokenizer", "chinese"])):
        planned = json.loads(measure(*PMIVEC, "plan", shared / "corpora" / name, *flags, "--json").output)
        run = measure(*PMIVEC, "train", shared / "corpora" / name, *flags, "--out", work / name)
        figures, memory = pmivec.load(work / name).info()["figures"], planned["peak_memory_bytes"] / 2**30
        results.add(f"{name}: planned GB shuffled", planned["shuffle_bytes"] / 1e9)
        results.add(f"{name}: planned over counted words", planned["words"] / figures["words"])
        results.add(f"{name}: planned over counted pairs", planned["pairs"] / figures["pairs"], 0.7, 1.3)
        results.add(f"{name}: planned over measured peak memory", memory / run.peak_gib, 0.7, 1.3)


if __name__ == "__main__":
    main()
