"""`pmivec plan`: count a sample as a run would, extrapolate to the whole input, and size Spark for that."""

import math
import os
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from pmivec_spark import memory
from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.counting.pairs import BUFFERED_PAIRS
from pmivec_spark.counting.vocabulary import WordCounts, count_pairs_in_process, merge_words
from pmivec_spark.errors import InputError
from pmivec_spark.fitting import block_sizes
from pmivec_spark.read.chunking import Chunker
from pmivec_spark.read.sampling import read_sample
from pmivec_spark.read.user_lists import tokenizer_of

SAMPLE_BYTES = 16 << 20
# With each doubling of the input, the exponent of growth is multiplied by a factor in this range.
_FASTEST_DECAY = 0.5
_SLOWEST_DECAY = 0.96
# The distinct pairs in a task's buffer grow about as this power of its occurrences of pairs.
_BUFFER_GROWTH = 0.85
_MIB = 1 << 20
_MEMORY_STEP_MIB = 128


class _Size(NamedTuple):
    words: int
    pairs: int


class _Estimate(NamedTuple):
    """What counting the whole input would give."""

    scale: float  # how many times larger it is than the sample
    tokens: int
    words: int
    pairs: int
    sent_pairs: float  # those that tasks send, in which one pair may occur many times


def plan(
    paths: list[str], settings: Settings, cores: int | None, executor_cores: int, share: float = 1
) -> dict[str, Any]:
    """What `pmivec plan --json` prints. The files may hold only a `share` of the input."""
    if executor_cores < 1 or (cores is not None and cores < 1):
        raise InputError("--cores and --executor-cores must be 1 or more.")
    cores = cores or os.cpu_count() or 1
    estimate = _estimate(paths, settings, share)
    words = estimate.words
    pairs = estimate.pairs

    broadcast_bytes = memory.broadcast_bytes(words, settings)
    driver_bytes = memory.driver_bytes(words, settings)
    task_bytes = memory.task_bytes(words, pairs, cores, settings)
    tasks = block_sizes.task_count(
        words, settings.fit.core_words, pairs, settings.fit.dim, settings.run.partitions, cores
    )
    return {
        "sampled_share": 1 / estimate.scale,
        "tokens": estimate.tokens,
        "words": words,
        "pairs": pairs,
        # Counting sends 8 bytes for a pair. The fit then sends each distinct pair to both of its words.
        "shuffle_bytes": round(8 * max(estimate.sent_pairs, pairs) + 16 * pairs),
        "broadcast_bytes_per_pass": broadcast_bytes,
        "model_bytes": 4 * words * settings.fit.dim,
        "driver_python_bytes": driver_bytes,
        "task_python_bytes": task_bytes,
        "peak_memory_bytes": memory.local_bytes(words, pairs, cores, settings),
        "cores": cores,
        "partitions": block_sizes.core_block_count(
            2 * pairs, max(words, 1), words, settings.run.partitions, tasks
        ),
        "spark": {
            "spark.driver.memory": _spark_size(max(768 * _MIB, 10 * broadcast_bytes)),
            "spark.driver.memoryOverhead": _spark_size(1.2 * driver_bytes + 256 * _MIB),
            "spark.driver.maxResultSize": _spark_size(max(1024 * _MIB, 2 * broadcast_bytes, 64 * words)),
            "spark.executor.cores": str(executor_cores),
            "spark.executor.instances": str(math.ceil(cores / executor_cores)),
            "spark.executor.memory": _spark_size(
                max(512 * _MIB * (1 + executor_cores), 10 * broadcast_bytes)
            ),
            "spark.executor.memoryOverhead": _spark_size(1.2 * task_bytes * executor_cores + 256 * _MIB),
        },
    }


def _spark_size(size_in_bytes: float) -> str:
    """Round up, and spell the size as Spark's settings do."""
    steps = math.ceil(size_in_bytes / (_MEMORY_STEP_MIB * _MIB))
    return f"{steps * _MEMORY_STEP_MIB}m"


def _estimate(paths: list[str], settings: Settings, share: float) -> _Estimate:
    chunker = Chunker(settings, tokenizer_of(settings))
    sample = read_sample(paths, settings, SAMPLE_BYTES)
    scale = sample.scale / share
    quarters = chunker.chunks_in_shares(sample.rows, 4)
    chunks = list(chain(*quarters))
    tokens = round(scale * sum(chunk.tally["tokens"] for chunk in chunks))
    pair_events = round(scale * sum(chunk.tally["pair_events"] for chunk in chunks))
    if not pair_events:
        raise InputError("The sample of the input has no two words in one row. Check the path and --column.")

    quarter = _count(quarters[0], settings)
    half = _count(quarters[0] + quarters[1], settings)
    whole = _count(chunks, settings)
    words = _extrapolate(quarter.words, half.words, whole.words, scale)
    words = min(words, settings.vocabulary.max_vocab or words)
    pairs = _extrapolate(quarter.pairs, half.pairs, whole.pairs, scale)
    pairs = min(pairs, pair_events, words * (words - 1) // 2)

    # A task adds up a bufferful of pairs before it sends them.
    buffer_count = math.ceil(pair_events / BUFFERED_PAIRS)
    buffer_share_of_sample = min(1, BUFFERED_PAIRS * scale / pair_events)
    sent_pairs = buffer_count * whole.pairs * buffer_share_of_sample**_BUFFER_GROWTH
    return _Estimate(scale, tokens, words, pairs, min(pair_events, sent_pairs))


def _count(chunks: list[Chunk], settings: Settings) -> _Size:
    """The vocabulary and the distinct pairs that these chunks alone would give."""
    word_counts = merge_words(WordCounts(chunk.words, chunk.occurrences) for chunk in chunks)
    is_frequent = word_counts.counts >= settings.vocabulary.min_count * settings.resolution
    frequent = word_counts.take(np.flatnonzero(is_frequent))
    words = frequent.most_frequent(settings.vocabulary.max_vocab).words
    if not len(words):
        return _Size(0, 0)
    return _Size(len(words), len(count_pairs_in_process(chunks, words).a))


def _extrapolate(at_quarter: int, at_half: int, at_whole: int, scale: float) -> int:
    """Carry a count forward to `scale` times the sample, as a power law whose exponent decays.

    The exponent is log2 of the growth over one doubling. The sample has two doublings, whose exponents give
    the decay. Those of all the doublings to come are then a geometric series.
    """
    log_counts = np.log2(np.maximum([at_quarter, at_half, at_whole], 1))
    earlier_exponent, exponent = np.clip(np.diff(log_counts), 0, 1)
    measured_decay = exponent / earlier_exponent if earlier_exponent else 1
    decay = float(np.clip(measured_decay, _FASTEST_DECAY, _SLOWEST_DECAY))
    doublings = math.log2(scale)
    total_exponent = exponent * decay * (1 - decay**doublings) / (1 - decay)
    return round(at_whole * 2**total_exponent)
