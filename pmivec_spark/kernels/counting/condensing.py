"""Counts that need no vocabulary, in the form that a lake stores, and a digest of them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ...storage.schemas import DIGEST_MODULUS
from ..arrays import in_groups, sum_by
from . import labels
from .chunks import Chunk, Counted
from .pairs import Pairs, combine
from .vocabulary import merge_words, word_hashes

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
        first, detail = next(parts, Pairs(codes[:0], codes[:0], occurrences[:0])), group[0].detail
        names = Chunk(*merge_words(labels.in_chunks(group)))
        yield Counted(words, occurrences, first, detail=detail, labels=names if len(names.words) else None)
        yield from (Counted(words, np.zeros_like(occurrences), pairs, detail=detail) for pairs in parts)


def scaled(chunk: Counted, occurrence_factor: int, pair_factor: int) -> Counted:
    pairs = chunk.counts._replace(weight=chunk.counts.weight * pair_factor)
    return replace(chunk, occurrences=chunk.occurrences * occurrence_factor, counts=pairs)


def digest(chunk: Counted) -> int:
    """A hash that adds as the counts do, and so is the same however they are divided."""
    hashes, (a, b, weight) = word_hashes(chunk.words) | np.uint64(1), chunk.counts
    of_pairs = hashes[a] * hashes[b] * weight.view(np.uint64)
    if chunk.detail:
        of_pairs *= hashes[b] if chunk.detail == "forward" else np.where(a > b, 3, 1).astype(np.uint64)
    total = int(of_pairs.sum()) + int((hashes * chunk.occurrences.view(np.uint64)).sum())
    if names := chunk.labels:
        total += int((word_hashes(names.words) * names.occurrences.view(np.uint64)).sum())
    return total % DIGEST_MODULUS
