"""Turning rows of text, token lists or ready pairs into chunks to count.

`cut` divides a batch of rows into *pieces* of a few megabytes, which bounds the memory that tokenizing takes
and lets one huge row be shared among tasks. `to_chunk` then tokenizes one piece.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import batch_of, columns_of, offsets_of, string_bytes, strings
from pmivec_spark.config import WEIGHT_RESOLUTION, DataKind, Settings
from pmivec_spark.counting.chunks import Chunk, CountedPairs
from pmivec_spark.read import item_rows
from pmivec_spark.read.input_checks import check_text_rows, checked_weights, count_clauses
from pmivec_spark.read.notices import is_notice, tally_of
from pmivec_spark.read.ready_pairs import chunk_of_pairs
from pmivec_spark.read.row_chunks import chunk_of
from pmivec_spark.text.token_rows import TokenRows
from pmivec_spark.text.tokenizers import Split, Tokenizer, drop_blanks, encode

# A long row is cut into pieces of this size. A piece of whole rows may be about twice as large.
PIECE_BYTES = 4 << 20
# The size that a ready token is taken to have, which is about that of an English word and its space.
BYTES_PER_TOKEN = 6
# The text after a cut is tokenized this much at a time, until it has given a window of tokens.
_LOOKAHEAD_BYTES = 4096


class Piece(NamedTuple):
    """Some whole rows, or one part of a long row.

    The columns are `value` (text or token lists) and perhaps `weight`. For ready pairs they are `a`, `b` and
    `weight`. A part of a long row carries the tokens that follow it, so that no pair across a cut is lost.
    With a window of 2, the row "a b c d e f" might become:

        value "a b c"   following ("d", "e")   continues_row False
        value "d e f"   following ()           continues_row True
    """

    rows: pa.RecordBatch
    source: str
    following: tuple[str, ...] = ()
    continues_row: bool = False
    # A piece that must stay whole has a key, which decides its task when pieces are spread.
    key: int | None = None


class _RowPart(NamedTuple):
    value: pa.Array  # one text or one list of tokens
    following: list[str]


def is_part_of_line(rows: pa.RecordBatch) -> bool:
    """Whether a batch holds a part of a line that was too long to read at once.

    Its metadata then has `ahead`, the text that comes next, and `continues`, which is empty in part one.
    """
    return b"ahead" in (rows.schema.metadata or {})


def cut(rows: pa.RecordBatch, source: str, settings: Settings, tokenizer: Tokenizer) -> Iterator[Piece]:
    """Cut a batch into pieces that together have exactly its counts."""
    if is_notice(rows):
        yield Piece(rows, source, key=0)
        return
    if settings.kind.is_ready_pairs:
        yield Piece(rows, source)
        return

    metadata = rows.schema.metadata or {}
    continues_line = bool(metadata.get(b"continues"))
    text_ahead = metadata.get(b"ahead", b"")
    sizes = _row_sizes(rows["value"])
    if settings.kind is not DataKind.TEXT or settings.counts.damp:
        # Baskets, sequences of items and damping all need to see a row whole.
        is_long = np.zeros(len(rows), bool)
    elif continues_line or text_ahead:
        is_long = np.ones(len(rows), bool)
    else:
        is_long = sizes > 2 * PIECE_BYTES

    for position in np.flatnonzero(is_long):
        row = rows.slice(position, 1)
        parts = _cut_row(row["value"], tokenizer, settings.counts.window, text_ahead)
        for number, part in enumerate(parts):
            # `take` makes a copy. A slice would be sent to another task with all of its parent.
            part_row = batch_of(columns_of(row) | {"value": part.value}).take([0])
            continues_row = continues_line or number > 0
            yield Piece(part_row, source, tuple(part.following), continues_row, int(sizes[position]) + number)

    short_rows = np.flatnonzero(~is_long)
    piece_of_row = offsets_of(sizes[short_rows])[:-1] // (2 * PIECE_BYTES)
    piece_starts = np.flatnonzero(np.diff(piece_of_row)) + 1
    for positions in np.split(short_rows, piece_starts):
        if len(positions):
            yield Piece(rows.take(positions), source)


def _row_sizes(values: pa.Array) -> np.ndarray:
    """The size in bytes of each text, or an estimate of it for each list of tokens."""
    if pa.types.is_large_string(values.type):
        return pc.binary_length(values).fill_null(0).to_numpy().astype(np.int64)
    return pc.list_value_length(values).fill_null(0).to_numpy().astype(np.int64) * BYTES_PER_TOKEN


def _cut_row(value: pa.Array, tokenizer: Tokenizer, window: int, text_ahead: bytes) -> Iterator[_RowPart]:
    if pa.types.is_large_string(value.type):
        return _cut_text(value, tokenizer, window, text_ahead)
    return _cut_token_list(value[0].values, window)


def _cut_text(value: pa.Array, tokenizer: Tokenizer, window: int, text_ahead: bytes) -> Iterator[_RowPart]:
    """Cut one text at boundaries between tokens. `text_ahead` only supplies following tokens."""
    _offsets, text = string_bytes(value)
    text_and_ahead = memoryview(b"".join([text, text_ahead])) if text_ahead else text
    start = 0
    while start < len(text):
        end = _next_boundary(text, start + PIECE_BYTES, tokenizer)
        following = _first_tokens(text_and_ahead[end:], window, tokenizer)
        yield _RowPart(_as_one_row(text[start:end]), following)
        start = end


def _first_tokens(text: memoryview, count: int, tokenizer: Tokenizer) -> list[str]:
    tokens: list[str] = []
    start = 0
    while len(tokens) < count and start < len(text):
        end = _next_boundary(text, start + _LOOKAHEAD_BYTES, tokenizer)
        split = tokenizer.split(_as_one_row(text[start:end]))
        tokens += split.words.take(split.codes[:count]).to_pylist()
        start = end
    return tokens[:count]


def _next_boundary(text: memoryview, start: int, tokenizer: Tokenizer) -> int:
    """The first offset from `start` on at which a cut changes no token, or else the end of the text."""
    boundary = tokenizer.boundary.search(text, min(start, len(text)))
    return boundary.start() if boundary else len(text)


def _as_one_row(text: memoryview) -> pa.Array:
    return strings([str(text, "utf-8")])


def _cut_token_list(tokens: pa.Array, window: int) -> Iterator[_RowPart]:
    # Null and empty tokens are dropped before counting, so they take no place in a window.
    is_token = pc.not_equal(strings(tokens), "").fill_null(False)
    token_positions = np.flatnonzero(is_token.to_numpy(zero_copy_only=False))
    tokens_per_piece = PIECE_BYTES // BYTES_PER_TOKEN
    for start in range(0, len(tokens), tokens_per_piece):
        end = start + tokens_per_piece
        part = tokens[start:end]
        first_following = np.searchsorted(token_positions, end)
        following = tokens.take(token_positions[first_following : first_following + window])
        yield _RowPart(pa.LargeListArray.from_arrays([0, len(part)], part), strings(following).to_pylist())


def to_chunk(piece: Piece, settings: Settings, tokenizer: Tokenizer) -> Chunk:
    """Tokenize a piece. The chunk's tally says what was read and what was dropped."""
    rows = piece.rows
    tally = tally_of(rows)
    if is_notice(rows):
        return CountedPairs.empty(tally=tally)
    if piece.continues_row:  # The row's first piece has counted it.
        tally["rows"] -= 1

    weights = None
    if "weight" in rows.schema.names:
        rows, weights = _drop_weightless_rows(piece, tally)
    if settings.kind.is_ready_pairs:
        assert weights is not None
        return chunk_of_pairs(rows, weights, tally, settings, piece.source)

    split = _split_rows(rows["value"], piece.source, settings, tokenizer, tally)
    has_whole_rows = not (piece.continues_row or piece.following)
    if has_whole_rows:
        tally["empty_rows"] = int((np.diff(split.offsets) == 0).sum())
    return chunk_of(TokenRows(*split), weights, settings, tally, piece.source, piece.following)


def _drop_weightless_rows(piece: Piece, tally: Counter[str]) -> tuple[pa.RecordBatch, np.ndarray]:
    """The rows that weigh something, and their weights in whole thousandths."""
    exact_weights = checked_weights(piece.rows["weight"], piece.source)
    weights = np.rint(exact_weights * WEIGHT_RESOLUTION).astype(np.int64)
    has_weight = weights > 0
    if not piece.continues_row:
        tally["faint_rows"] = int((~has_weight & (exact_weights > 0)).sum())
        tally["weightless_rows"] = int((exact_weights == 0).sum())
    return piece.rows.filter(pa.array(has_weight)), weights[has_weight]


def _split_rows(
    values: pa.Array, source: str, settings: Settings, tokenizer: Tokenizer, tally: Counter[str]
) -> Split:
    if pa.types.is_large_string(values.type):
        check_text_rows(values, source, settings, tokenizer, tally)
        values = item_rows.split_items(values, settings, source)

    if pa.types.is_large_string(values.type):
        with_blanks = tokenizer.split(values.fill_null(""))
        tally["text_rows"] = len(values)
        count_clauses(with_blanks, tokenizer, tally)
    else:
        with_blanks = encode(values)
        tally["token_rows"] = len(values)

    if settings.kind.has_items:
        split = item_rows.with_ids_read(with_blanks, settings.input, source, tally)
    else:
        split = drop_blanks(with_blanks)
    tally["blank_tokens"] += len(with_blanks.codes) - len(split.codes)
    return split
