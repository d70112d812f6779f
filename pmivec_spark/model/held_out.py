"""Held-out pairs: those that training set aside, or other data, counted here as training counted."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from .. import config
from ..config import Settings
from ..errors import InputError
from ..inputs import files, parsing
from ..kernels.arrays import strings
from ..kernels.counting.vocabulary import count_here
from ..kernels.text import pieces
from ..storage.locations import locate_stored
from .pair_counts import PairCounts
from .stored import StoredModel
from .texts import text_tokenizer

MAX_BYTES = 2 << 30
Rows = Iterator[tuple[pa.RecordBatch, str]]


def held_out_counts(model: StoredModel, paths: list[str], chosen: dict[str, Any]) -> PairCounts | None:
    """Of the files, or else of the rows that training set aside, if any. `chosen` may name columns."""
    if not paths:
        if chosen:
            raise InputError(f"{config.flag(next(iter(chosen)))} is for --held-out files. Name some.")
        return model.set_aside_counts()
    (settings, rows), tokenizer = _read(model, paths, chosen), text_tokenizer(model.tokenizer)
    chunks = (
        pieces.to_chunk(piece, settings, tokenizer)
        for batch, source in rows
        for piece in pieces.cut(batch, source, settings, tokenizer)
    )
    pairs = count_here(chunks, strings(model.vocabulary["word"]))
    if not len(pairs.a):
        raise InputError("The held-out text has no pair of the model's words. Check the files and --column.")
    return PairCounts(lambda: iter([pairs]), pairs.marginals(len(model)), settings.weight_unit)


def _read(model: StoredModel, paths: list[str], chosen: dict[str, Any]) -> tuple[Settings, Rows]:
    """As the model read its own input; or, for files that lack its weights or its columns, without those."""
    counting = {name: model.settings[name] for name in ("window", "flat_window", "baskets", "max_basket")}
    reading = {name: model.settings[name] for name in ("input_format", "column", "weight_column", "pairs")}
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
                read = parsing.READERS[kind]
                yield from ((rows, str(entry.location)) for rows in read(str(path), settings))
