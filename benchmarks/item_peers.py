"""Other recommenders. Each is a function from weighted histories to a score for every item.

Each gets the best of its own settings and of three ways to fade a history.
Skip-gram also gets a popularity term.
"""

import time
from itertools import product

import numpy as np
from gensim.models import Word2Vec
from implicit import als, nearest_neighbours
from scipy import sparse
from threadpoolctl import threadpool_limits

TUNED_ON = 3000  # validation rows
FADINGS = {
    "even": lambda age: 1.0 + 0 * age,
    "1/k": lambda age: 1 / (1.0 + age),
    "0.7^k": lambda age: 0.7**age,
}


def matrix(rows, ids, fading=FADINGS["even"]):
    rows = [[ids[item] for item in row if item in ids] for row in rows]
    lengths = np.array(list(map(len, rows)))
    ages = np.concatenate([np.arange(length)[::-1] for length in lengths])
    places = np.repeat(np.arange(len(rows)), lengths), np.concatenate(rows).astype(int)
    return sparse.csr_matrix((fading(ages).astype("f"), places), (len(rows), len(ids)))


def skip_gram(data, ids, window, epochs):
    model = Word2Vec(
        data.training, sg=1, window=window, epochs=epochs, min_count=1, ns_exponent=0.5, workers=2
    )
    unit = model.wv.get_normed_vectors()[[model.wv.key_to_index[item] for item in ids]]
    return lambda histories: histories @ unit @ unit.T


def implicit_als(data, ids, alpha, regularization):
    with threadpool_limits(1, "blas"):
        model = als.AlternatingLeastSquares(128, regularization, alpha, random_state=0)
        model.fit(matrix(data.training, ids).sign(), show_progress=False)

    def scores(histories):
        # The library's own solve for a new user, with confidences that fade from 1.
        own = sparse.diags(1 / np.maximum(histories.max(axis=1).toarray()[:, 0], 1e-9)) @ histories
        with threadpool_limits(1, "blas"):
            return model.recalculate_user(np.arange(own.shape[0]), own.tocsr()) @ model.item_factors.T

    return scores


def implicit_items(data, ids, kind, neighbours):
    model = getattr(nearest_neighbours, f"{kind}Recommender")(K=neighbours)
    model.fit(matrix(data.training, ids).sign().astype(float), show_progress=False)
    return lambda histories: (histories @ model.similarity).toarray()


def pair_counts(data, ids, window):
    """Without a window, two items count once for each row that has both."""
    if window:
        pairs = [
            (ids[a], ids[b])
            for row in data.training
            for k in range(window)
            for a, b in zip(row, row[k + 1 :], strict=False)
        ]
        counts = sparse.csr_matrix((np.ones(len(pairs), "f"), tuple(np.array(pairs).T)), (len(ids),) * 2)
        counts = counts + counts.T
    else:
        counts = (rows := matrix(data.training, ids).sign()).T @ rows
    return lambda histories: (histories @ counts).toarray()


def scored(scores_of, rows, ids, fading, priors):
    """HR@10 and NDCG@10 with each prior. Ties go to the more popular item."""
    histories, ranks = matrix([row[:-1] for row in rows], ids, FADINGS[fading]), [[] for _ in priors]
    wanted = np.array([ids.get(row[-1], -1) for row in rows])
    for top in range(0, len(rows), 1000):
        own, item = histories[top : top + 1000], wanted[top : top + 1000, None]
        scores = np.array(
            scores_of(sparse.diags(1 / np.maximum(own.sum(axis=1).A1, 1e-9)).astype("f") @ own), "f"
        )
        scores[own.nonzero()] = -np.inf
        for found, prior in zip(ranks, priors, strict=True):
            hidden = np.take_along_axis(total := scores + prior, item, axis=1)
            ahead = (total > hidden) | (total == hidden) & (np.arange(len(ids)) < item)
            found.append(np.where(item[:, 0] < 0, len(ids), ahead.sum(axis=1)))
    return [
        {"hr": float((own < 10).mean()), "ndcg": float(((own < 10) / np.log2(own + 2)).mean())}
        for own in map(np.concatenate, ranks)
    ]


def tuned(data):
    """For each peer: its test figures, its seconds to train, and its settings."""
    items, counts = np.unique([item for row in data.training for item in row], return_counts=True)
    order = np.argsort(-counts, kind="stable")
    ids, popularity = (
        {item: n for n, item in enumerate(items[order].tolist())},
        np.log(counts[order]).astype("f"),
    )
    peers = {
        "skip-gram": (skip_gram, [(5, 15), (15, 8)] if data.baskets else product((3, 10), (15, 40))),
        "ALS": (implicit_als, product((3, 20), (10, 100))),
        "item-to-item": (implicit_items, product(("Cosine", "TFIDF", "BM25"), (20, 200))),
        "pair counts": (pair_counts, [(0,)] if data.baskets else [(0,), (3,), (10,)]),
    }
    validation = data.validation[:: -(-len(data.validation) // TUNED_ON)]
    for name, (train, grid) in peers.items():
        weights, best = (0, 0.02, 0.04, 0.08) if name == "skip-gram" else (0,), (-1,)
        for settings in grid:
            started = time.perf_counter()
            scores_of, seconds = train(data, ids, *settings), time.perf_counter() - started
            for fading in ["even"] if data.baskets else FADINGS:
                found = scored(
                    scores_of, validation, ids, fading, [np.float32(w) * popularity for w in weights]
                )
                for weight, figures in zip(weights, found, strict=True):
                    best = max(
                        best,
                        (figures["ndcg"], scores_of, seconds, settings, fading, weight),
                        key=lambda x: x[0],
                    )
        _, scores_of, seconds, settings, fading, weight = best
        [found] = scored(scores_of, data.test, ids, fading, [np.float32(weight) * popularity])
        yield name, (found, seconds, ", ".join(map(str, (*settings, fading, weight))))
