"""A small signed model of random vectors. Some of its words are ones that other programs misread."""

import numpy as np
from helpers import made_model, store

WORDS = ["the", "café", "null", "nan", "<unk>", "no\u00a0break", *(f"word{n}" for n in range(60))]
VECTORS = np.random.default_rng(0).normal(size=(len(WORDS), 7)).astype(np.float32)
SIGNS = [1, 1, 1, 1, 1, -1, -1]


def store_random_model(folder):
    return store(made_model(WORDS, VECTORS, SIGNS), folder)
