"""The pairs of chunks of items, counted in this process and named by their items."""

from pmivec_spark.config import SecondWeight
from pmivec_spark.counting.pair_keys import KeyLayout
from pmivec_spark.counting.pair_sums import sum_pairs
from pmivec_spark.counting.vocabulary import WordCounts, merge_words, pairs_in
from pmivec_spark.counting.word_index import WordIndex


def weights_by_items(chunks):
    """{(item, other item): (weight, second weight)}, with every pair both ways round."""
    kinds = [chunk.second_weight_kind for chunk in chunks if chunk.second_weight_kind]
    if not kinds:
        return {}
    vocabulary = merge_words(map(WordCounts.of, chunks)).most_frequent(None).words
    pairs = sum_pairs(pairs_in(chunks, WordIndex.of(vocabulary)), KeyLayout(len(vocabulary), kinds[0]))

    items = vocabulary.to_pylist()
    weights = {}
    for a, b, weight, second_weight in zip(pairs.a, pairs.b, pairs.weight, pairs.second_weight, strict=True):
        assert a < b
        weights[items[a], items[b]] = (weight, second_weight)
        if kinds[0] is SecondWeight.FORWARD:
            weights[items[b], items[a]] = (weight, weight - second_weight)
        else:
            weights[items[b], items[a]] = (weight, second_weight)
    return weights
