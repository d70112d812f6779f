"""Next-item recall on generated click sequences with planted structure and a long tail."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from gensim.models import KeyedVectors
from measure import PMIVEC, Results, arguments, measure, peer, work_folder

import pmivec_spark as pmivec

ITEMS, SHELVES, SESSIONS, CLICKS, TOP = 30_000, 300, 300_000, 12, 20
HELD_OUT = 20_000


def sessions(random):
    """Items have Zipf popularity, a shelf, and a place on it. A click goes to an item nearby on the
    same shelf (70%), anywhere on that shelf (15%), or anywhere at all, always in line with popularity."""
    popularity = random.permutation(1 / (np.arange(ITEMS) + 10.0))
    before, width = np.append(0, np.cumsum(popularity)), ITEMS // SHELVES

    def pick(low, high):
        return np.searchsorted(before, random.uniform(before[low], before[high]), "right") - 1

    clicks = [pick(np.zeros(SESSIONS, int), np.full(SESSIONS, ITEMS))]
    for _ in range(CLICKS - 1):
        last, kind = clicks[-1], random.random(SESSIONS)
        shelf, kinds = last // width * width, [kind < 0.7, kind < 0.85]
        low = np.select(kinds, [np.maximum(last - 12, shelf), shelf], 0)
        high = np.select(kinds, [np.minimum(last + 13, shelf + width), shelf + width], ITEMS)
        clicks.append(pick(low, high))
    return random.permutation(ITEMS)[np.array(clicks).T]  # ids say nothing of the shelves


def recall(words, vectors, tests, bias=0.0):
    row_of = np.full(ITEMS, -1)
    row_of[np.array(words, int)] = np.arange(len(words))
    hits = 0
    for last, following in (row_of[part].T for part in np.array_split(tests, 40)):
        scores = vectors[last] @ vectors.T + bias
        scores[np.arange(len(last)), last] = -np.inf
        better = (scores > scores[np.arange(len(last)), following][:, None]).sum(axis=1)
        hits += int(((last >= 0) & (following >= 0) & (better < TOP)).sum())
    return hits / len(tests)


def main():
    work = work_folder(arguments(__doc__).parse_args())
    clicks = sessions(np.random.default_rng(0))
    training, tests = clicks[:-HELD_OUT], clicks[-HELD_OUT:, -2:]
    tests = tests[tests[:, 0] != tests[:, 1]]
    pq.write_table(pa.table({"items": list(training)}), work / "clicks.parquet")
    np.savetxt(work / "clicks.txt", training, "%d")
    measure(*PMIVEC, "train", work / "clicks.parquet", "--column", "items", "--out", work / "model")
    peer("skip-gram", work / "clicks.txt", work / "skip-gram.bin")

    model, skip_gram = (
        pmivec.load(work / "model"),
        KeyedVectors.load_word2vec_format(work / "skip-gram.bin", binary=True),
    )
    vectors, theirs = (
        np.asarray(model.vectors),
        recall(skip_gram.index_to_key, skip_gram.get_normed_vectors(), tests),
    )
    results = Results()
    results.add("Recall@20, skip-gram by cosine", theirs)
    results.add(
        "Recall@20, by cosine",
        recall(model.words, vectors / np.linalg.norm(vectors, axis=1)[:, None], tests),
        theirs,
    )
    results.add("Recall@20, by predicted PMI", recall(model.words, vectors, tests))
    results.add(
        "Recall@20, by predicted PMI + log count",
        recall(model.words, vectors, tests, np.log(model.counts)),
        theirs,
    )


if __name__ == "__main__":
    main()
