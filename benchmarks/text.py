"""Phrases against gensim's, and a file that unpacks to far more."""

import sys

import pyarrow as pa
from measure import PMIVEC, Results, arguments, measure
from runs import Runs, print_table

import pmivec_spark as pmivec

DEFAULT = ("pmivec",)
PHRASES = ("pmivec", "--phrases")
# Prints the seconds to learn and to apply, and the best thousand by our score and by gensim's own.
GENSIM = """import sys, time
from gensim.models.phrases import Phrases
from gensim.models.word2vec import LineSentence
started = time.perf_counter()
model = Phrases(LineSentence(sys.argv[1]), scoring="npmi", threshold=0.4, delimiter=" ")
learned, frozen = time.perf_counter(), model.freeze()
sum(len(frozen[row]) for row in LineSentence(sys.argv[1]))
print(learned - started, time.perf_counter() - started)
model.scoring, model.threshold = sys.modules[Phrases.__module__].original_scorer, 10
for found in (frozen.phrasegrams, model.export_phrases()):
    print(*sorted(found, key=found.get, reverse=True)[:1000], sep="|")"""


def main():
    parser = arguments(__doc__)
    parser.add_argument("--runs", type=int, default=3, help="figures are medians of this many runs")
    options = parser.parse_args()
    runs = Runs(options)
    field = runs.medians((DEFAULT, PHRASES), options.runs)
    results = Results()

    times, *tops = measure(sys.executable, "-c", GENSIM, runs.tokens).output.splitlines()
    for what, seconds in zip(("learning", "learning and applying"), map(float, times.split()), strict=True):
        figure = f"gensim's Phrases, {what} ({seconds:.1f} s), over train --phrases"
        results.add(figure, seconds / field[PHRASES]["seconds"], 1)
    ours = [each.phrase for each in pmivec.load(runs.vectors(PHRASES)).phrases()]
    results.add("Phrases in the vocabulary", len(ours))
    for score, top in zip(("normalised PMI", "its default score"), tops, strict=True):
        results.add(f"Of our best thousand, in gensim's by {score}", len({*ours[:1000]} & {*top.split("|")}))

    for name, unit in (("rows", b"one two three four\n"), ("one line", b"one two three four ")):
        for megabytes in (250, 1000):
            packed = runs.work / f"{name}-{megabytes}.zst"
            with pa.CompressedOutputStream(str(packed), "zstd") as stream:
                for _ in range(megabytes):
                    stream.write(unit * (10**6 // len(unit)))
            run = measure(*PMIVEC, "count", packed, "--out", packed.with_suffix(""))
            figure = f"{megabytes} MB of {name} in {packed.stat().st_size:,} bytes, {run.seconds:.0f} s"
            results.add(f"{figure}: GiB of a task, without mapped files", run.own_task_gib, at_most=1)
    print_table(field)


if __name__ == "__main__":
    main()
