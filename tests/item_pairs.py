"""The pairs of chunks of items, counted in this process and named by their items."""

from pmivec_spark.counting.pairs import Keys, folded, merge
from pmivec_spark.counting.vocabulary import WordCounts, merge_words, pairs_in


def weights_by_items(chunks):
    """{(item, other item): (weight, second weight)}, with every pair both ways round."""
    words = merge_words(WordCounts(c.words, c.occurrences) for c in chunks).most_frequent(None).words
    merged = merge((Keys.of(pairs, len(words)) for pairs in pairs_in(chunks, words)), len(words))
    kind = next(filter(None, (chunk.second_weight_kind for chunk in chunks)), "forward")
    names, found = words.to_pylist(), {}
    for a, b, weight, detail in zip(*map(list, folded(merged, kind)), strict=True):
        found[names[a], names[b]] = weight, detail
        found[names[b], names[a]] = weight, weight - detail if kind == "forward" else detail
    return found
