"""Rows of input to chunks: cut them into pieces of even size, then tokenize each piece."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import batch_of, columns_of, offsets_of, string_bytes, strings, sum_by
from pmivec_spark.config import WEIGHT_RESOLUTION, Settings
from pmivec_spark.counting.chunks import Chunk, Counted
from pmivec_spark.counting.pairs import directed, ordered
from pmivec_spark.errors import InputError
from pmivec_spark.read.input_checks import count_clauses, look_at
from pmivec_spark.read.notices import is_notice, tally_of
from pmivec_spark.read.row_chunks import chunk_of
from pmivec_spark.text.token_rows import TokenRows
from pmivec_spark.text.tokenizers import Split, Tokenizer, drop_blanks, encode

PIECE_BYTES = 4 << 20
BYTES_PER_TOKEN = 6
MAX_ROW_WEIGHT = 1e12


class Piece(NamedTuple):
    """Columns `value` (text or token lists) and perhaps `weight`; or `a`, `b` and `weight`.

    A piece of a long row has that one row, in `following` the next window of its tokens, and a `key`
    that the row and the piece's place in it decide.
    """

    rows: pa.RecordBatch
    source: str
    following: tuple[str, ...] = ()
    continues_row: bool = False
    key: int | None = None


def cut(rows: pa.RecordBatch, source: str, settings: Settings, tokenizer: Tokenizer) -> Iterator[Piece]:
    """Pieces of about `PIECE_BYTES` that together have exactly the counts of `rows`."""
    if settings.kind.is_ready_pairs or is_notice(rows):
        yield Piece(rows, source, key=0 if is_notice(rows) else None)
        return
    # The metadata of a part of an endless line says whether one came before it, and what comes next.
    values, endless = rows["value"], rows.schema.metadata or {}
    continues, ahead = bool(endless.get(b"continues")), endless.get(b"ahead", b"")
    is_text = pa.types.is_large_string(values.type)
    sizes = (pc.binary_length if is_text else pc.list_value_length)(values).fill_null(0).to_numpy()
    sizes = sizes.astype(np.int64) * (1 if is_text else BYTES_PER_TOKEN)
    long = ((sizes > 2 * PIECE_BYTES) | (continues or bool(ahead))) & (
        not (settings.kind.is_unordered or settings.kind.has_items or settings.counts.damp)
    )
    for index in np.flatnonzero(long):
        parts = (
            _text_parts(values[index : index + 1], tokenizer, settings.counts.window, ahead)
            if is_text
            else (_list_parts(values[index].values, settings.counts.window))
        )
        for number, (value, following) in enumerate(parts):
            row = batch_of(columns_of(rows.slice(index, 1)) | {"value": value})
            yield Piece(
                row.take([0]), source, tuple(following), continues or number > 0, int(sizes[index]) + number
            )
    short = np.flatnonzero(~long)
    piece_of = offsets_of(sizes[short])[:-1] // (2 * PIECE_BYTES)
    for positions in np.split(short, np.flatnonzero(np.diff(piece_of)) + 1):
        if len(positions):
            yield Piece(rows.take(positions), source)  # a copy: a slice would be sent with all its parent


def _text_parts(
    row: pa.Array, tokenizer: Tokenizer, window: int, beyond: bytes
) -> Iterator[tuple[pa.Array, list[str]]]:
    own = string_bytes(row)[1]
    data = b"".join([own, beyond]) if beyond else own

    def part(start: int, length: int, limit: int) -> tuple[pa.Array, int]:
        boundary = tokenizer.boundary.search(data, min(start + length, limit), limit)
        end = boundary.start() if boundary else limit
        return strings([str(data[start:end], "utf-8")]), end

    position = 0
    while position < len(own):
        text, position = part(position, PIECE_BYTES, len(own))
        following: list[str] = []
        ahead = position
        while len(following) < window and ahead < len(data):
            more, ahead = part(ahead, 4096, len(data))
            split = tokenizer.split(more)
            following += split.words.take(split.codes[:window]).to_pylist()
        yield text, following[:window]


def _list_parts(items: pa.Array, window: int) -> Iterator[tuple[pa.Array, list[str]]]:
    present = np.flatnonzero(pc.not_equal(strings(items), "").fill_null(False).to_numpy(zero_copy_only=False))
    step = PIECE_BYTES // BYTES_PER_TOKEN
    for start in range(0, len(items), step):
        part = items[start : start + step]
        following = items.take(present[np.searchsorted(present, start + step) :][:window])
        yield pa.LargeListArray.from_arrays([0, len(part)], part), strings(following).to_pylist()


def to_chunk(piece: Piece, settings: Settings, tokenizer: Tokenizer) -> Chunk:
    rows, weights, tally = piece.rows, None, tally_of(piece.rows)
    if is_notice(rows):
        return Counted.empty(tally=tally, second_weight_kind=settings.kind.second_weight_kind)
    tally["rows"] -= piece.continues_row
    if "weight" in rows.schema.names:
        weights = _whole_weights(rows["weight"], piece.source)
        if not piece.continues_row:
            tally["faint_rows"] = int(
                (
                    (weights == 0) & (rows["weight"].cast(pa.float64(), False).fill_null(0).to_numpy() > 0)
                ).sum()
            )
            tally["weightless_rows"] = int((weights == 0).sum()) - tally["faint_rows"]
        rows, weights = rows.filter(pa.array(weights > 0)), weights[weights > 0]
    if settings.kind.is_ready_pairs:
        assert weights is not None
        return _counted(rows, weights, tally, settings.kind.second_weight_kind)
    look_at(rows["value"], piece.source, settings, tokenizer, tally)
    split = _split(rows["value"], tokenizer, tally)
    if not (piece.continues_row or piece.following):
        tally["empty_rows"] = int((np.diff(split.offsets) == 0).sum())
    return chunk_of(TokenRows(*split), weights, settings, tally, piece.source, piece.following)


def _split(values: pa.Array, tokenizer: Tokenizer, tally: Counter[str]) -> Split:
    if not pa.types.is_large_string(values.type):
        given = encode(values)
        split = drop_blanks(given)
        tally["blank_tokens"] = len(given.codes) - len(split.codes)
        tally["token_rows"] = len(values)
        return split
    split = tokenizer.split(values.fill_null(""))
    tally["text_rows"] = len(values)
    count_clauses(split, tokenizer, tally)
    return split


def _counted(
    rows: pa.RecordBatch, weights: np.ndarray, tally: Counter[str], second_weight_kind: str | None
) -> Counted:
    both = pa.concat_arrays([strings(rows["a"]), strings(rows["b"])]).fill_null("").dictionary_encode()
    blank = pc.equal(both.dictionary, "").to_numpy(zero_copy_only=False)
    codes = both.indices.to_numpy()
    left, right = np.split(np.where(blank[codes], -1, codes), 2)
    pairs = (directed if second_weight_kind else ordered)(left, right, weights)
    tally["empty_rows"] = int((np.minimum(left, right) < 0).sum())
    tally["self_pairs"] = len(rows) - len(pairs.a) - tally["empty_rows"]
    tally["token_rows"], tally["pair_events"] = len(rows), len(pairs.a)
    tally["weight_bound"] = int(2 * pairs.weight.sum(dtype=np.float64))
    counts = sum_by(np.append(pairs.a, pairs.b), np.tile(pairs.weight, 2), len(blank))
    return Counted(both.dictionary, counts, pairs, tally=tally, second_weight_kind=second_weight_kind)


def _whole_weights(column: pa.Array, source: str) -> np.ndarray:
    weights = column.cast(pa.float64(), safe=False).fill_null(0).to_numpy()
    wrong = ~((weights >= 0) & (weights <= MAX_ROW_WEIGHT))
    if wrong.any():
        raise InputError(
            f"{source} has the weight or count {weights[wrong][0]:g}. "
            f"Each must be a number from 0 to {MAX_ROW_WEIGHT:g}; filter or rescale the column."
        )
    return np.rint(weights * WEIGHT_RESOLUTION).astype(np.int64)
