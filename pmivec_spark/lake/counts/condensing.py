"""A batch's counts before any vocabulary is chosen: a few chunks of summed pairs, and a digest of them.

A lake cannot drop rare words when it counts a batch, since later batches may make them frequent. So the pairs
are summed within groups of chunks, each of which shares one dictionary.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import in_groups, sum_by
from pmivec_spark.config import SecondWeight
from pmivec_spark.counting import labels
from pmivec_spark.counting.chunks import Chunk, CountedPairs
from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.counting.vocabulary import merge_words, split_by_lengths, word_hashes
from pmivec_spark.lake.counts.stored_pairs import digest_of_pairs, sum_for_storing
from pmivec_spark.lake.store.lake_schemas import DIGEST_MODULUS

# Chunks share one dictionary until they have this many tokens or pairs.
GROUP_SIZE = 4_000_000


def condense(chunks: Iterable[Chunk]) -> Iterator[CountedPairs]:
    """A few chunks of summed pairs, which have the same counts and labels as `chunks`."""
    for group in in_groups(chunks, lambda chunk: chunk.size, GROUP_SIZE):
        yield from _condense_group(group)


def _condense_group(chunks: list[Chunk]) -> Iterator[CountedPairs]:
    encoded = pa.concat_arrays([chunk.words for chunk in chunks]).dictionary_encode()
    words = encoded.dictionary
    ids = encoded.indices.to_numpy()
    occurrences = sum_by(ids, np.concatenate([chunk.occurrences for chunk in chunks]), len(words))

    kind = _second_weight_kind(chunks)
    bufferfuls = sum_for_storing(_pairs_of(chunks, ids), len(words), kind)
    # The first chunk carries the group's word counts and labels. Any others carry only pairs.
    first_pairs = next(bufferfuls, Pairs.empty())
    yield CountedPairs(
        words, occurrences, first_pairs, second_weight_kind=kind, labels=_summed_labels(chunks)
    )
    for pairs in bufferfuls:
        yield CountedPairs(words, np.zeros_like(occurrences), pairs, second_weight_kind=kind)


def _pairs_of(chunks: list[Chunk], ids: np.ndarray) -> Iterator[Pairs]:
    """The chunks' pairs, where `ids` has the ids of all their dictionaries, end to end."""
    ids_by_chunk = split_by_lengths(ids, [len(chunk.words) for chunk in chunks])
    for chunk, chunk_ids in zip(chunks, ids_by_chunk, strict=True):
        yield from chunk.pairs(chunk_ids)


def _second_weight_kind(chunks: list[Chunk]) -> SecondWeight | None:
    """The kind that the chunks share, apart from those which have no pairs and so name none."""
    return next((chunk.second_weight_kind for chunk in chunks if chunk.second_weight_kind), None)


def _summed_labels(chunks: list[Chunk]) -> Chunk | None:
    summed = merge_words(labels.in_chunks(chunks))
    if not len(summed.words):
        return None
    return Chunk(summed.words, summed.counts)


def scaled(chunk: CountedPairs, occurrence_factor: int, pair_factor: int) -> CountedPairs:
    """The chunk with its counts multiplied, either into a finer unit, or by -1 to take them back."""
    occurrences = chunk.occurrences * occurrence_factor
    return replace(chunk, occurrences=occurrences, counts=chunk.counts.scaled(pair_factor))


def digest(chunk: CountedPairs) -> int:
    """A hash that adds as the counts do, and so is the same however they are divided into chunks."""
    # A product of odd numbers is never 0 modulo 2⁶⁴, so every pair changes the digest.
    hashes = word_hashes(chunk.words) | np.uint64(1)
    total = digest_of_pairs(chunk.counts, hashes, chunk.second_weight_kind)
    total += _weighted_sum(hashes, chunk.occurrences)
    if chunk.labels:
        total += _weighted_sum(word_hashes(chunk.labels.words), chunk.labels.occurrences)
    return total % DIGEST_MODULUS


def _weighted_sum(hashes: np.ndarray, counts: np.ndarray) -> int:
    return int((hashes * counts.view(np.uint64)).sum())
