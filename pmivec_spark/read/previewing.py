"""`pmivec preview`: a sample of the input as training would see it, without Spark."""

from typing import Any

import numpy as np

from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Baskets, Chunk, Sequences, added_tallies
from pmivec_spark.counting.vocabulary import WordCounts, merge_words
from pmivec_spark.errors import InputError
from pmivec_spark.progress import DROPPED, Progress
from pmivec_spark.read import files, pieces
from pmivec_spark.read.events import logs
from pmivec_spark.read.sampling import sample
from pmivec_spark.read.tallies import check_tally
from pmivec_spark.read.user_lists import tokenizer_of
from pmivec_spark.storage.locations import is_table

SAMPLE_BYTES = 4 << 20
_ROWS, _TOKENS, _WORDS = 5, 30, 20


class _Listener(Progress):
    def __init__(self, heard: list[str]) -> None:
        super().__init__(quiet=True)
        self.heard = heard

    def warn(self, line: str) -> None:
        self.heard.append(line)


def preview(paths: list[str], settings: Settings) -> tuple[dict[str, Any], InputError | None]:
    """What was found, and the refusal that training would make of it, if any."""
    if any(map(is_table, paths)):
        raise InputError("`preview` starts no Spark, and only Spark reads a catalog table. Name its folder.")
    (rows, scale, inputs), tokenizer = sample(paths, settings, SAMPLE_BYTES), tokenizer_of(settings)
    chunks: list[Chunk]
    if settings.input.is_event_log:
        chunks = [*logs.chunks_here(rows, settings, guess=scale > 1)[0]]
    else:
        cut = (piece for batch, source in rows for piece in pieces.cut(batch, source, settings, tokenizer))
        chunks = [pieces.to_chunk(piece, settings, tokenizer) for piece in cut]
    tally, warnings, refusal = added_tallies(chunk.tally for chunk in chunks), inputs.warnings(), None
    try:
        check_tally(tally, settings, _Listener(warnings))
    except InputError as error:
        refusal = error
    unused = [
        flag
        for flag, on in (
            ("--where", settings.input.where),
            ("--dedupe", settings.input.dedupe),
            ("--phrases", settings.counts.has_phrases),
        )
        if on
    ]
    if unused:
        warnings.append(f"This sample is shown without {' or '.join(unused)}, which only Spark applies.")
    formats = {kind: len(entries) for kind, entries in inputs.by_format.items()}
    common = merge_words(WordCounts(chunk.words, chunk.occurrences) for chunk in chunks).most_frequent(_WORDS)
    found = {
        "formats": formats,
        "packed": sorted(
            {codec for entry in inputs.entries if (codec := files.compression_of(entry.location.name))}
        ),
        "sampled_share": 1 / scale,
        "figures": {name: tally[name] for name in ("rows", "tokens")},
        "dropped": {what: tally[name] for name, what in DROPPED.items() if tally[name]},
        "rows": _first_rows(chunks),
        "commonest": dict(
            zip(common.words.to_pylist(), (common.counts // settings.resolution).tolist(), strict=True)
        ),
        "warnings": warnings,
    }
    return found, refusal


def _first_rows(chunks: list[Chunk]) -> list[list[str]]:
    rows: list[list[str]] = []
    for chunk in (chunk for chunk in chunks if isinstance(chunk, Sequences | Baskets)):
        for row in np.flatnonzero(np.diff(chunk.offsets))[: _ROWS - len(rows)]:
            rows.append(
                chunk.words.take(
                    chunk.codes[chunk.offsets[row] : chunk.offsets[row + 1]][:_TOKENS]
                ).to_pylist()
            )
    return rows
