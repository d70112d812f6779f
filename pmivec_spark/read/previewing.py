"""`pmivec preview`: a sample of the input as training would see it, without Spark."""

from typing import Any

import numpy as np

from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Baskets, Chunk, Sequences, add_tallies
from pmivec_spark.counting.vocabulary import WordCounts, merge_words
from pmivec_spark.errors import InputError
from pmivec_spark.progress import DROPPED, Progress
from pmivec_spark.read import files
from pmivec_spark.read.chunking import Chunker
from pmivec_spark.read.sampling import read_sample
from pmivec_spark.read.tallies import check_tally, explain_lone_items
from pmivec_spark.read.user_lists import tokenizer_of
from pmivec_spark.storage.locations import is_table

SAMPLE_BYTES = 4 << 20
_SHOWN_ROWS = 5
_SHOWN_TOKENS = 30  # of each row
_SHOWN_WORDS = 20


class _WarningCollector(Progress):
    """It keeps warnings instead of printing them, so that they can go into the JSON."""

    def __init__(self) -> None:
        super().__init__(quiet=True)
        self.collected: list[str] = []

    def warn(self, line: str) -> None:
        self.collected.append(line)


def preview(paths: list[str], settings: Settings) -> tuple[dict[str, Any], InputError | None]:
    """Describe the sample, and give the error with which training would refuse it, if any."""
    if any(map(is_table, paths)):
        raise InputError("`preview` starts no Spark, and only Spark reads a catalog table. Name its folder.")
    sample = read_sample(paths, settings, SAMPLE_BYTES)
    chunker = Chunker(settings, tokenizer_of(settings))
    chunks = list(chunker.chunks(sample.rows, is_sample=sample.scale > 1))

    tally = add_tallies(chunk.tally for chunk in chunks)
    collector = _WarningCollector()
    refusal = None
    try:
        check_tally(tally, settings, collector)
    except InputError as error:
        refusal = error
    lone_items = explain_lone_items(tally, settings.changed(where=None))
    if lone_items and sample.scale > 1:
        collector.warn(f"In this sample: {lone_items}")
    elif lone_items:
        refusal = refusal or InputError(lone_items)

    codecs = {files.compression_of(entry.location.name) for entry in sample.inputs.entries}
    description = {
        "formats": {name: len(entries) for name, entries in sample.inputs.by_format.items()},
        "packed": sorted(filter(None, codecs)),
        "sampled_share": 1 / sample.scale,
        "figures": {"rows": tally["rows"], "tokens": tally["tokens"]},
        "dropped": {what: tally[name] for name, what in DROPPED.items() if tally[name]},
        "rows": _first_rows(chunks),
        "commonest": _commonest_words(chunks, settings),
        "warnings": [*sample.inputs.warnings(), *collector.collected, *_warn_of_unapplied(settings)],
    }
    return description, refusal


def _warn_of_unapplied(settings: Settings) -> list[str]:
    values = {
        "--where": settings.input.where,
        "--dedupe": settings.input.dedupe,
        "--phrases": settings.counts.has_phrases,
    }
    flags = [flag for flag, value in values.items() if value]
    if not flags:
        return []
    return [f"This sample is shown without {' or '.join(flags)}, which only Spark applies."]


def _first_rows(chunks: list[Chunk]) -> list[list[str]]:
    """The tokens of the first rows that have any. Ready pairs have no rows of tokens."""
    rows: list[list[str]] = []
    for chunk in chunks:
        if not isinstance(chunk, Sequences | Baskets):
            continue
        filled_rows = np.flatnonzero(np.diff(chunk.offsets))
        for row in filled_rows[: _SHOWN_ROWS - len(rows)]:
            codes = chunk.codes[chunk.offsets[row] : chunk.offsets[row + 1]]
            rows.append(chunk.words.take(codes[:_SHOWN_TOKENS]).to_pylist())
    return rows


def _commonest_words(chunks: list[Chunk], settings: Settings) -> dict[str, int]:
    word_counts = merge_words(WordCounts(chunk.words, chunk.occurrences) for chunk in chunks)
    commonest = word_counts.most_frequent(_SHOWN_WORDS)
    counts = commonest.counts // settings.resolution
    return dict(zip(commonest.words.to_pylist(), counts.tolist(), strict=True))
