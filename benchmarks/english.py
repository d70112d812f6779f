"""pmivec and its peers on the English corpus: speed, quality, memory and sameness, in one run."""

import json
import statistics
import sys

from gensim.models import KeyedVectors
from measure import (
    PMIVEC,
    Results,
    arguments,
    measure,
    peer,
    scored,
    smallest_cosine,
    work_folder,
    write_tokens,
)

import pmivec_spark as pmivec
from pmivec_spark.model.claims import training_claims

PEERS = {
    "skip-gram": ("skip-gram",),
    "Spark Word2Vec, 2 partitions": ("spark", "partitions=2"),
}
GENSIM_QUERY = """import sys, gensim.models
print(gensim.models.KeyedVectors.load(sys.argv[1], mmap="r").most_similar("physics"))"""


def main():
    parser = arguments(__doc__)
    parser.add_argument("--runs", type=int, default=1, help="times are medians of this many runs")
    options = parser.parse_args()
    work, corpus = work_folder(options), options.shared / "corpora" / "enwiki"
    tokens = write_tokens(sorted(corpus.iterdir()), work / "tokens.txt")

    def ours(out, *flags):
        return measure(*PMIVEC, "train", corpus, "--out", out, *flags)

    trainers = {"pmivec": ours, "pmivec, numpy kernel": lambda out: ours(out, "--kernel", "numpy")}
    trainers |= {name: lambda out, p=p: peer(p[0], tokens, out, *p[1:]) for name, p in PEERS.items()}
    field, outs = {}, {}
    for number, (name, train) in enumerate(trainers.items()):
        paths = [work / f"{number}-{run}{'.bin' * (name in PEERS)}" for run in range(options.runs)]
        runs, outs[name] = [train(path) for path in paths], paths[0]
        costs = {
            key: statistics.median(getattr(run, key) for run in runs)
            for key in ("seconds", "cpu_seconds", "peak_gib")
        }
        field[name] = {key: round(value, 2) for key, value in costs.items()} | scored(
            options.shared, paths[0]
        )
        print(name, json.dumps(field[name]), runs[0].log.splitlines()[-1:], file=sys.stderr)

    us, skip_gram, model = field["pmivec"], field["skip-gram"], pmivec.load(outs["pmivec"])
    results, claims = Results(), training_claims(model)
    for name, target in zip(PEERS, (2.5, 1), strict=True):
        results.add(f"Times faster than {name}", field[name]["seconds"] / us["seconds"], target)
    results.add(
        "The same for the numpy kernel, skip-gram",
        skip_gram["seconds"] / field["pmivec, numpy kernel"]["seconds"],
        2.5,
    )
    for name in ("sim", "google-analogies"):
        results.add(name, us[name], skip_gram[name])
    results.add("Correlation with counted PMI", claims["pmi_correlation"], 0.85)
    results.add("Median Z", claims["z"]["median"])
    results.add("Rank correlation of importance with rarity", claims["importance_rarity_correlation"])
    results.add("Peak memory, GiB", us["peak_gib"], at_most=6)
    for partitions in (2, 16):
        ours(work / f"on-{partitions}", "--partitions", partitions)
    results.add(
        "Smallest cosine, 2 and 16 partitions",
        smallest_cosine(*(pmivec.load(work / f"on-{n}") for n in (2, 16))),
        0.999,
    )
    results.add(
        "Smallest cosine, the two kernels", smallest_cosine(model, pmivec.load(outs["pmivec, numpy kernel"]))
    )

    KeyedVectors.load_word2vec_format(outs["skip-gram"], binary=True).save(str(work / "gensim.kv"))
    queries = (
        [*PMIVEC, "neighbors", outs["pmivec"], "physics"],
        [sys.executable, "-c", GENSIM_QUERY, work / "gensim.kv"],
    )
    our_query, their_query = (
        statistics.median(measure(*query).seconds for _ in range(5)) for query in queries
    )
    results.add(f"Cold `neighbors` ({our_query:.2f} s), times faster than gensim", their_query / our_query, 1)

    print("\n| | " + " | ".join(us) + " |\n|---" + "|---" * len(us) + "|")
    for name, row in field.items():
        print(f"| {name} | " + " | ".join(map(str, row.values())) + " |")


if __name__ == "__main__":
    main()
