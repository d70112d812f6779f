"""Count held-out text in this process, as training counted, over the model's vocabulary."""

from collections.abc import Iterator

import pyarrow as pa

from .. import config
from ..config import Settings
from ..errors import InputError
from ..inputs import files, parsing
from ..kernels import pieces
from ..kernels.arrays import strings
from ..kernels.pairs import Pairs, merge
from ..kernels.vocabulary import with_ids
from ..storage.locations import locate
from .queries import Model
from .texts import text_tokenizer

MAX_BYTES = 2 << 30


def count_held_out(model: Model, paths: list[str], reading: dict[str, object]) -> tuple[Pairs, int]:
    """The pairs, and the weight of one whose count is 1. `reading` holds settings such as `column`."""
    counting = {name: model.settings[name] for name in ("window", "flat_window", "baskets")}
    settings, tokenizer = config.resolve(counting | reading), text_tokenizer(model._tokenizer)
    inputs = files.find(paths, settings, locate)
    if "delta" in inputs.by_format or sum(entry.size for entry in inputs.entries) > MAX_BYTES:
        raise InputError(f"Held-out text is read without Spark. Give files, of {MAX_BYTES >> 30} GB at most.")
    chunks = (
        pieces.to_chunk(piece, settings, tokenizer)
        for rows, source in _rows(inputs, settings)
        for piece in pieces.cut(rows, source, settings, tokenizer)
    )
    numbered = with_ids(chunks, strings(model._vocabulary["word"]))
    pairs = merge((part for chunk, ids in numbered for part in chunk.pairs(ids)), len(model))
    if not len(pairs.a):
        raise InputError("The held-out text has no pair of the model's words. Check the files and --column.")
    return pairs, settings.weight_unit


def _rows(inputs: files.Inputs, settings: Settings) -> Iterator[tuple[pa.RecordBatch, str]]:
    for kind, entries in inputs.by_format.items():
        for entry in entries:
            with entry.location.reading() as path:
                read = parsing.READERS[kind]
                yield from ((rows, str(entry.location)) for rows in read(str(path), settings))
