"""Words outside the vocabulary: all of Rare Words, and made-up slips of the keys, beside fastText."""

import fasttext
import numpy as np
from english import OURS
from measure import Results, arguments
from runs import Runs
from scipy.stats import spearmanr

import pmivec_spark as pmivec
from pmivec_spark.arrays import dots

FASTTEXT = ("fasttext",)


def unit(vectors):
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def slips(model):
    """Common words of five letters or more, each with one letter lost, added, changed or swapped."""
    random = np.random.default_rng(1)
    for word in (model.words[row] for row in random.integers(100, 10_000, 1500)):
        if len(word) >= 5 and word.isalpha():
            at, letter = random.integers(1, len(word) - 1), random.choice(list("aeinrst"))
            ends = word[at + 1 :], letter + word[at:], letter + word[at + 1 :]
            slip = word[:at] + random.choice([*ends, word[at + 1] + word[at] + word[at + 2 :]])
            if slip not in model:
                yield slip, model.words.index(word)


def main():
    options = arguments(__doc__).parse_args()
    runs, results = Runs(options), Results()
    runs.run(FASTTEXT), runs.run(OURS)
    ours, theirs = (
        pmivec.load(runs.vectors(OURS), guess=True),
        fasttext.load_model(f"{runs.vectors(FASTTEXT)}.whole"),
    )
    rows = [
        line.split() for line in (options.shared / "eval/en/rare-words.tsv").read_text().lower().splitlines()
    ]
    (a, b, labels), (typed, meant) = zip(*rows, strict=True), zip(*slips(ours), strict=True)
    figures = []
    for embed in (
        lambda words: ours.embed_batch([[word] for word in words]),
        lambda words: np.array([theirs[word] for word in words]),
    ):
        nearest = (unit(embed(typed)) @ unit(embed(ours.words)).T).argmax(axis=1)
        cosines = dots(unit(embed(a)), unit(embed(b)))
        figures.append((spearmanr(cosines, np.array(labels, float)).statistic, np.mean(nearest == meant)))
    names = f"Rare Words, all {len(rows):,} pairs", f"Of {len(typed):,} slips, nearest to the word meant"
    for name, our_figure, their_figure in zip(names, *figures, strict=True):
        results.add(f"{name}, against fastText", float(our_figure), float(their_figure))


if __name__ == "__main__":
    main()
