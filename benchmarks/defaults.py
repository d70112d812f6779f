"""One set of defaults at other dimensions, on a tenth of the English corpus, and on Chinese."""

from measure import PMIVEC, arguments, measure, peer, scored, work_folder, write_tokens

import pmivec_spark as pmivec
from pmivec_spark.api.model import stored_in
from pmivec_spark.evaluate.pmi_checks import training_checks


def main():
    options = arguments(__doc__).parse_args()
    work, corpora = work_folder(options), options.shared / "corpora"
    tenth = min((corpora / "enwiki").iterdir())
    measure(*PMIVEC, "count", corpora / "enwiki", "--out", work / "counts")
    cases = {f"{dim} dimensions": ("en", "fit", work / "counts", "--dim", dim) for dim in (50, 200, 300)} | {
        "a tenth": ("en", "train", tenth),
        "Chinese": ("zh", "train", corpora / "zhwiki", "--tokenizer", "chinese"),
    }
    for name, (language, *command) in cases.items():
        measure(*PMIVEC, *command, "--out", work / name)
        print(
            name,
            scored(options.shared, work / name, language),
            training_checks(stored_in(pmivec.load(work / name))),
        )
    peer("skip-gram", write_tokens([tenth], work / "tokens.txt"), work / "skip-gram.bin")
    print("a tenth, skip-gram", scored(options.shared, work / "skip-gram.bin"))


if __name__ == "__main__":
    main()
