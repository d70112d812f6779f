"""Counts that need no vocabulary, in the form that a lake stores, and a digest of them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import in_groups, sum_by
from pmivec_spark.counting import labels
from pmivec_spark.counting.chunks import Chunk, Counted
from pmivec_spark.counting.pairs import Pairs, combine
from pmivec_spark.counting.vocabulary import merge_words, word_hashes
from pmivec_spark.storage.schemas import DIGEST_MODULUS

GROUP_SIZE = 4_000_000  # tokens or pairs that share one dictionary


def condense(chunks: Iterable[Chunk]) -> Iterator[Counted]:
    """Few chunks of summed pairs, with the same counts as `chunks`."""
    for group in in_groups(chunks, lambda chunk: chunk.size, GROUP_SIZE):
        encoded = pa.concat_arrays([chunk.words for chunk in group]).dictionary_encode()
        words, codes = encoded.dictionary, encoded.indices.to_numpy()
        occurrences = sum_by(codes, np.concatenate([chunk.occurrences for chunk in group]), len(words))
        ids = np.split(codes, np.cumsum([len(chunk.words) for chunk in group])[:-1])
        found = (pairs for chunk, own in zip(group, ids, strict=True) for pairs in chunk.pairs(own))
        parts = (keys.pairs() for keys in combine(found, len(words)))
        first, second_weight_kind = (
            next(parts, Pairs(codes[:0], codes[:0], occurrences[:0])),
            next(filter(None, (chunk.second_weight_kind for chunk in group)), None),
        )
        names = Chunk(*merge_words(labels.in_chunks(group)))
        yield Counted(
            words,
            occurrences,
            first,
            second_weight_kind=second_weight_kind,
            labels=names if len(names.words) else None,
        )
        yield from (
            Counted(words, np.zeros_like(occurrences), pairs, second_weight_kind=second_weight_kind)
            for pairs in parts
        )


def scaled(chunk: Counted, occurrence_factor: int, pair_factor: int) -> Counted:
    pairs = chunk.counts._replace(weight=chunk.counts.weight * pair_factor)
    return replace(chunk, occurrences=chunk.occurrences * occurrence_factor, counts=pairs)


def digest(chunk: Counted) -> int:
    """A hash that adds as the counts do, and so is the same however they are divided."""
    hashes, (a, b, weight) = word_hashes(chunk.words) | np.uint64(1), chunk.counts
    of_pairs = hashes[a] * hashes[b] * weight.view(np.uint64)
    if chunk.second_weight_kind:
        of_pairs *= (
            hashes[b] if chunk.second_weight_kind == "forward" else np.where(a > b, 3, 1).astype(np.uint64)
        )
    total = int(of_pairs.sum()) + int((hashes * chunk.occurrences.view(np.uint64)).sum())
    if names := chunk.labels:
        total += int((word_hashes(names.words) * names.occurrences.view(np.uint64)).sum())
    return total % DIGEST_MODULUS
