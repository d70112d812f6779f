"""The headline figures on the English corpus: speed, quality, memory and sameness, beside the main peers."""

import gzip
import json
import os
import statistics
import sys
import tempfile

import numpy as np
from gensim.models import KeyedVectors
from measure import EXECUTORS, PMIVEC, Results, arguments, measure, smallest_cosine
from runs import Runs, print_table

import pmivec_spark as pmivec
from pmivec_spark.api.model import stored_in
from pmivec_spark.evaluate.pmi_checks import training_checks
from pmivec_spark.model.search import top_rows

OURS, CLUSTER = ("pmivec",), ("pmivec", "--master", EXECUTORS)
NUMPY, WIDE = ("pmivec", "--kernel", "numpy"), ("pmivec", "--dim", "300")
UNSPELLED = ("pmivec", "--spelling", "0")
SKIP_GRAM, SPARK = ("skip-gram",), ("spark", "partitions=2", "executors=2")
HEADLINE = (OURS, SKIP_GRAM, CLUSTER, SPARK)
EMPTY_SESSION = """from pyspark.sql import SparkSession
SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false").getOrCreate().stop()"""
GENSIM_QUERY = """import sys, gensim.models
print(gensim.models.KeyedVectors.load(sys.argv[1], mmap="r").most_similar("physics"))"""


def main():
    parser = arguments(__doc__)
    parser.add_argument("--runs", type=int, default=3, help="figures are medians of this many runs")
    options = parser.parse_args()
    runs = Runs(options)
    field, results = (
        runs.medians(HEADLINE, options.runs) | runs.medians((NUMPY, WIDE, UNSPELLED), 1),
        Results(),
    )
    speed(field, results)
    quality(field, pmivec.load(runs.vectors(OURS)), results)
    answers(runs, results)
    sameness(runs, results)
    small_input(runs, options.runs, results)
    cold_query(runs, results)
    print_table(field)


def speed(field, results):
    seconds = {entrant: row["seconds"] for entrant, row in field.items()}
    results.add("Two executors over local mode", seconds[CLUSTER] / seconds[OURS], at_most=1.4)
    results.add("Times faster than Spark's Word2Vec, on two executors", seconds[SPARK] / seconds[CLUSTER], 3)
    results.add("Times faster than skip-gram, in local mode", seconds[SKIP_GRAM] / seconds[OURS], 13)
    for name, entrant in (("in local mode", OURS), ("on two executors", CLUSTER)):
        share = field[entrant]["driver_seconds"] / field[entrant]["cpu_seconds"]
        results.add(f"The driver's Python, share of the CPU time {name}", share, at_most=0.06)
    results.add("Time, 300 dimensions over 100", seconds[WIDE] / seconds[OURS], at_most=2.5)
    results.add("Peak memory in local mode, GiB", field[OURS]["peak_gib"], at_most=2)


def quality(field, model, results):
    ours, checks = field[OURS], training_checks(stored_in(model))
    for name in list(ours)[list(ours).index("sim") + 1 :]:
        results.add(f"{name}, against skip-gram", ours[name], field[SKIP_GRAM][name])
    for name, default, unspelled in (("sim", 0.541, 0.52), ("google-analogies", 0.609, 0.46)):
        results.add(name, ours[name], default)
        results.add(f"{name} with --spelling 0", field[UNSPELLED][name], unspelled)
    results.add("simlex999, against the best skip-gram of field.py", ours["simlex999"], 0.336)
    results.add("First related word never seen with the word", checks["first_related_unseen"], at_most=0.06)
    results.add("sim at 300 dimensions", field[WIDE]["sim"], ours["sim"])
    results.add("Correlation with counted PMI", checks["pmi_correlation"], 0.9)
    results.add("Median Z", checks["z"]["median"], 0.9, 1.15)
    results.add("Rank correlation of importance with rarity", checks["importance_rarity_correlation"], 0.5)


def answers(runs, results):
    """What the queries give with their defaults, by the independent scorer."""
    scores = json.loads(measure(sys.executable, runs.shared / "score_answers.py", runs.vectors(OURS)).output)
    results.add("Google analogies through `analogy`", scores["analogy"], 0.65)
    frequent = set(pmivec.load(runs.vectors(OURS)).words[:30_000])
    lines = (runs.shared / "eval" / "en" / "google-analogies.txt").read_text().lower().splitlines()
    questions = [words for words in map(str.split, lines) if len(words) == 4 and frequent.issuperset(words)]
    for entrant in (SKIP_GRAM, SPARK):
        results.add(
            f"The same, by {entrant[0]}'s nearest word", peer_accuracy(runs.vectors(entrant), questions)
        )
    results.add("Rank of queen", scores["queen"], at_most=1)
    results.add("Frequent words' neighbours seen under 20 times", scores["rare"], at_most=0.05)
    results.add(f"Sentence similarity (TF-IDF {scores['texts_tfidf']})", scores["texts"], 0.74)
    results.add(
        "Stop words among keywords, against TF-IDF", scores["stop_words"], at_most=scores["stop_words_tfidf"]
    )


def peer_accuracy(path, questions):
    """A peer's answer is the nearest of all its words by cosine, as gensim's `most_similar` gives it."""
    vectors = KeyedVectors.load_word2vec_format(path, binary=True)
    units = vectors.get_normed_vectors()
    rows = np.array([[vectors.key_to_index[word] for word in question] for question in questions])
    a, b, c, d = rows.T
    best, _ = top_rows(units[b] - units[a] + units[c], units, top=1, excluded=rows[:, :3])
    return float(np.mean(best[:, 0] == d))


def sameness(runs, results):
    runs.run(divided := ("pmivec", "--partitions", "16"))
    for name, other in (("16 partitions", divided), ("the numpy kernel", NUMPY), ("two executors", CLUSTER)):
        cosine = smallest_cosine(*(pmivec.load(runs.vectors(entrant)) for entrant in (OURS, other)))
        results.add(f"Smallest cosine with {name}", cosine, 0.999)


def small_input(runs, turns, results):
    small, ours, empty = runs.work / "small.txt", [], []
    with gzip.open(min(runs.corpus.iterdir())) as stream:
        small.write_bytes(b"".join(stream.readlines(1_000_000)))
    for _ in range(turns):
        with tempfile.TemporaryDirectory() as out:
            ours.append(measure(*PMIVEC, "train", small, "--out", out).seconds)
        local = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"}
        empty.append(measure(sys.executable, "-c", EMPTY_SESSION, env=local).seconds)
    ours, empty = statistics.median(ours), statistics.median(empty)
    results.add(f"1 MB ({ours:.1f} s) over an empty session ({empty:.1f} s)", ours / empty, at_most=2.5)


def cold_query(runs, results):
    saved = runs.work / "gensim.kv"
    KeyedVectors.load_word2vec_format(runs.vectors(SKIP_GRAM), binary=True).save(str(saved))
    queries = (
        [*PMIVEC, "neighbors", runs.vectors(OURS), "physics"],
        [sys.executable, "-c", GENSIM_QUERY, saved],
    )
    ours, theirs = (statistics.median(measure(*query).seconds for _ in range(5)) for query in queries)
    results.add(f"Cold `neighbors` ({ours:.2f} s), times faster than gensim", theirs / ours, 1)


if __name__ == "__main__":
    main()
