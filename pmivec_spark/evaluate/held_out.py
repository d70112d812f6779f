"""Held-out pairs: those that training set aside, or other data, counted here as training counted."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import pyarrow as pa

from pmivec_spark import config
from pmivec_spark.arrays import strings
from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Baskets, Chunk, Sequences
from pmivec_spark.counting.steps import Steps
from pmivec_spark.counting.vocabulary import count_here
from pmivec_spark.errors import InputError
from pmivec_spark.model.pair_counts import PairCounts
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.model.texts import text_tokenizer
from pmivec_spark.read import files, pieces
from pmivec_spark.read.events import logs
from pmivec_spark.read.formats import parsing
from pmivec_spark.read.holding_out import first_cases, hide_last_step
from pmivec_spark.storage.locations import locate_stored
from pmivec_spark.text.token_rows import TokenRows

MAX_BYTES = 2 << 30
COUNTING = ("window", "flat_window", "baskets", "max_basket", "max_group", "items", "damp")
READING = (
    "column",
    "weight_column",
    "pairs",
    "group_by",
    "order_by",
    "gap",
    "date_order",
    "encoding",
    "skip_bad_rows",
)
Rows = Iterator[tuple[pa.RecordBatch, str]]


class HeldOut(NamedTuple):
    counts: PairCounts | None
    cases: pa.Table | None = None  # for a model of items


def held_out_of(model: StoredModel, paths: list[str], chosen: dict[str, Any]) -> HeldOut:
    """Of the files, or else of what training set aside, if anything. `chosen` may name columns."""
    if not paths:
        if chosen:
            raise InputError(f"{config.flag(next(iter(chosen)))} is for --held-out files. Name some.")
        return HeldOut(model.set_aside_counts(), model.holdout_cases())
    (settings, rows), tokenizer = _read(model, paths, chosen), text_tokenizer(model.tokenizer)
    chunks: Iterable[Chunk] = (
        pieces.to_chunk(piece, settings, tokenizer)
        for batch, source in rows
        for piece in pieces.cut(batch, source, settings, tokenizer)
    )
    chunks = map(model.phrases.in_chunk, chunks) if model.phrases else chunks
    cases: list[pa.Table] = []

    def noting_cases(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            if settings.kind.has_items and isinstance(chunk, Sequences | Baskets):
                tied = chunk.tied if isinstance(chunk, Steps) else None
                token_rows = TokenRows(chunk.words, chunk.codes, chunk.offsets, tied)
                hidden = hide_last_step(token_rows, settings.kind.is_unordered)[1]
                cases[:] = [first_cases([*cases, hidden])]
            yield chunk

    chunks = noting_cases(logs.chunks_here(rows, settings)[0] if settings.input.is_event_log else chunks)
    pairs = count_here(chunks, strings(model.vocabulary["word"]), settings.kind.second_weight_kind)
    if not len(pairs.a):
        raise InputError("The held-out text has no pair of the model's words. Check the files and --column.")
    counts = PairCounts(lambda: iter([pairs]), pairs.marginals(len(model)), settings.weight_unit)
    return HeldOut(counts, next(filter(len, cases), None))


def _read(model: StoredModel, paths: list[str], chosen: dict[str, Any]) -> tuple[Settings, Rows]:
    """As the model read its own input; or, for files that lack its weights or its columns, without those."""
    counting, reading = ({name: model.settings[name] for name in names} for names in (COUNTING, READING))
    reading["input_format"] = model.settings["input_format"]
    if reading["input_format"] == "delta":
        del reading["input_format"]
    try:
        return _opened(paths, counting | reading | chosen)
    except InputError:
        for fewer in (reading | {"weight_column": None}, {}):
            with suppress(InputError):
                return _opened(paths, counting | fewer | chosen)
        raise


def _opened(paths: list[str], chosen: dict[str, Any]) -> tuple[Settings, Rows]:
    inputs = files.find(paths, settings := config.resolve(chosen), locate_stored)
    if inputs.tables:
        raise InputError("Python's `evaluate` reads files only. For a table, run `pmivec evaluate`.")
    if "delta" in inputs.by_format or sum(entry.size for entry in inputs.entries) > MAX_BYTES:
        raise InputError(
            f"Held-out data is read without Spark. Give files, of {MAX_BYTES >> 30} GB at most, "
            "or train with --hold-out."
        )
    first = list(islice(rows := _rows(inputs, settings), 1))
    if first and (complaint := (first[0][0].schema.metadata or {}).get(b"complaint")):
        raise InputError(complaint.decode())
    return settings, chain(first, rows)


def _rows(inputs: files.Inputs, settings: Settings) -> Rows:
    for kind, entries in inputs.by_format.items():
        for entry in entries:
            with entry.location.reading() as path:
                for rows, source in parsing.rows_of(str(path), kind, settings):
                    yield rows, source.replace(str(path), str(entry.location), 1)
