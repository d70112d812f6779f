"""`pmivec plan`: count a sample as a run would, and extrapolate its growth to the whole input."""

import math
import os
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from pmivec_spark import memory
from pmivec_spark.arrays import batch_of, strings
from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.counting.pairs import BUFFERED_PAIRS
from pmivec_spark.counting.vocabulary import WordCounts, count_here, merge_words
from pmivec_spark.errors import InputError
from pmivec_spark.fitting import block_sizes
from pmivec_spark.read import pieces
from pmivec_spark.read.events import logs
from pmivec_spark.read.sampling import sample
from pmivec_spark.read.user_lists import tokenizer_of

SAMPLE_BYTES = 16 << 20
SLOWEST_DECAY = 0.96  # of the exponent of growth, with each doubling of the input


def plan(
    paths: list[str], settings: Settings, cores: int | None, executor_cores: int, share: float = 1
) -> dict[str, Any]:
    """The files hold that `share` of the input."""
    if executor_cores < 1 or (cores is not None and cores < 1):
        raise InputError("--cores and --executor-cores must be 1 or more.")
    cores = cores or os.cpu_count() or 1
    quarters, scale = _sample(paths, settings)
    chunks, scale = [chunk for quarter in quarters for chunk in quarter], scale / share
    tokens, events = (
        round(scale * sum(chunk.tally[what] for chunk in chunks)) for what in ("tokens", "pair_events")
    )
    if not events:
        raise InputError("The sample of the input has no two words in one row. Check the path and --column.")
    sizes = [_counted([chunk for quarter in quarters[:n] for chunk in quarter], settings) for n in (1, 2, 4)]
    words, pairs = (_extrapolated(series, scale) for series in zip(*sizes, strict=True))
    words = min(words, settings.vocabulary.max_vocab or words)
    pairs = min(pairs, events, words * (words - 1) // 2)

    # Each task sums a bufferful of pairs before it sends them, 8 bytes each.
    sent = min(
        events,
        math.ceil(events / BUFFERED_PAIRS) * sizes[-1][1] * min(1, BUFFERED_PAIRS * scale / events) ** 0.85,
    )
    factor, task = memory.factor_bytes(words, settings), memory.task_bytes(words, pairs, cores, settings)
    heap = _mebibytes(max(768 << 20, 10 * factor))
    return {
        "sampled_share": 1 / scale,
        "tokens": tokens,
        "words": words,
        "pairs": pairs,
        "shuffle_bytes": round(8 * max(sent, pairs) + 16 * pairs),
        "broadcast_bytes_per_pass": factor,
        "model_bytes": 4 * words * settings.fit.dim,
        "driver_python_bytes": memory.driver_bytes(words, settings),
        "task_python_bytes": task,
        "peak_memory_bytes": memory.local_bytes(words, pairs, cores, settings),
        "cores": cores,
        "partitions": block_sizes.fit_blocks(
            pairs, max(1, min(words, settings.fit.core_words)), settings.run.partitions, cores
        ),
        "spark": {
            "spark.driver.memory": heap,
            "spark.driver.memoryOverhead": _mebibytes(
                1.2 * memory.driver_bytes(words, settings) + (256 << 20)
            ),
            "spark.driver.maxResultSize": _mebibytes(max(1 << 30, 2 * factor, 64 * words)),
            "spark.executor.cores": str(executor_cores),
            "spark.executor.instances": str(math.ceil(cores / executor_cores)),
            "spark.executor.memory": _mebibytes(max((512 << 20) * (1 + executor_cores), 10 * factor)),
            "spark.executor.memoryOverhead": _mebibytes(1.2 * task * executor_cores + (256 << 20)),
        },
    }


def _mebibytes(size: float) -> str:
    return f"{math.ceil(size / 2**27) * 128}m"


def _sample(paths: list[str], settings: Settings) -> tuple[list[list[Chunk]], float]:
    """The sample in four quarters, and how many times larger the input is."""
    tokenizer, quarters = tokenizer_of(settings), [list[Chunk]() for _ in range(4)]
    found, scale, _ = sample(paths, settings, SAMPLE_BYTES)
    if settings.input.is_event_log:
        return logs.chunks_here(found, settings, len(quarters), guess=True), scale
    for rows, source in found:
        for quarter, part in zip(quarters, _quartered(rows), strict=True):
            cut = pieces.cut(part, source, settings, tokenizer)
            quarter += (pieces.to_chunk(piece, settings, tokenizer) for piece in cut)
    return quarters, scale


def _quartered(rows: pa.RecordBatch) -> list[pa.RecordBatch]:
    if (
        rows.schema.names == ["value"]
        and len(rows) == 1
        and isinstance(text := rows["value"][0].as_py(), str)
    ):
        step = len(text) // 4 + 1  # a corpus on one line
        rows = batch_of(
            {"value": strings([text[start : start + step] for start in range(0, 4 * step, step)])}
        )
    bounds = np.linspace(0, len(rows), 5).astype(int)
    return [rows[start:stop] for start, stop in pairwise(bounds)]


def _counted(chunks: list[Chunk], settings: Settings) -> tuple[int, int]:
    """Words and pairs."""
    counts = merge_words(WordCounts(chunk.words, chunk.occurrences) for chunk in chunks)
    frequent = counts.take(
        np.flatnonzero(counts.counts >= settings.vocabulary.min_count * settings.resolution)
    )
    words = frequent.most_frequent(settings.vocabulary.max_vocab).words
    if not len(words):
        return 0, 0
    return len(words), len(count_here(chunks, words, settings.kind.second_weight_kind).a)


def _extrapolated(series: tuple[int, ...], scale: float) -> int:
    """From the sizes at a quarter, a half and all of the sample: a power law whose exponent decays."""
    earlier, exponent = np.clip(np.diff(np.log2(np.maximum(series, 1))), 0, 1)
    decay = float(np.clip(exponent / earlier if earlier else 1, 0.5, SLOWEST_DECAY))
    return round(series[-1] * 2 ** (exponent * decay * (1 - decay ** math.log2(scale)) / (1 - decay)))
