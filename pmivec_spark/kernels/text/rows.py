"""Rows of tokens to a chunk: hold some out, bound the longest, and weigh them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ...config import WEIGHT_RESOLUTION, Settings
from ...errors import InputError
from ..arrays import strings
from ..counting.chunks import Baskets, Chunk, Sequences, distinct_in_rows, occurrences
from .holding_out import hiding_one, last_tokens, row_draws, some_rows, some_tokens
from .tokenizers import Split


def chunk_of(
    split: Split, weights: np.ndarray | None, settings: Settings, tally: Counter[str], source: str,
    following: Sequence[str] = (), late: np.ndarray | None = None,
) -> Chunk:  # fmt: skip
    """`late` marks the tokens that came after --hold-out-after."""
    if weights is None and settings.resolution > 1:
        weights = np.full(len(split.offsets) - 1, settings.resolution)

    def made(own: Split, rows: np.ndarray | slice, counter: Counter[str]) -> Chunk:
        return _chunk(own, None if weights is None else weights[rows], settings, counter, source, following)

    if settings.hold_out_last:
        rest, trials = hiding_one(split, settings.baskets)
        tally["held_out_items"] = len(split.codes) - len(rest.codes)
        (chunk := made(rest, slice(None), tally)).trials = trials
        return chunk
    if late is not None:
        aside, tally["held_out_items"] = np.diff(some_tokens(split, late).offsets) > 0, int(late.sum())
        chunk, held = made(some_tokens(split, ~late), slice(None), tally), some_tokens(split, late)
    elif settings.hold_out:
        aside, held = row_draws(split, not settings.baskets) < settings.hold_out, split
        tally["held_out_rows"] = int(aside.sum())
        chunk = made(some_rows(split, ~aside), ~aside, tally)
    else:
        return made(split, slice(None), tally)
    chunk.held_out = made(some_rows(held, aside), aside, Counter())
    chunk.trials = hiding_one(some_rows(split, aside), settings.baskets)[1] if settings.items else None
    return chunk


def _chunk(
    split: Split, weights: np.ndarray | None, settings: Settings, tally: Counter[str], source: str,
    following: Sequence[str],
) -> Chunk:  # fmt: skip
    tally["tokens"] += (tokens := len(split.codes))
    if settings.baskets:
        split = Split(split.words, *distinct_in_rows(split.codes, split.offsets))
        tally["repeated_items"] += tokens - len(split.codes)
        if settings.items:
            filled = np.diff(split.offsets) > 0
            total = filled.sum() if weights is None else weights[filled].sum()
            tally["basket_thousandths"] = int(total) * (WEIGHT_RESOLUTION // settings.resolution)
    counts = occurrences(split.codes, split.offsets, weights, len(split.words))
    words, codes, offsets = _bounded(split, settings, tally, source)
    lengths, damped = np.diff(offsets), weights
    if settings.damp and weights is not None:
        shares = np.maximum(weights * (settings.damp / np.maximum(lengths, 1)), 1)
        damped = np.where(lengths > settings.damp, np.rint(shares).astype(np.int64), weights)
    partners = lengths - 1.0 if settings.baskets else float(settings.window * (settings.window + 1))
    tally["weight_bound"] = int(np.sum(lengths * partners * (1 if weights is None else weights)))
    if settings.baskets:
        tally["pair_events"] = int(lengths @ (lengths - 1)) // 2
        undamped = None if not settings.items else np.ones_like(lengths) if weights is None else weights
        return Baskets(words, counts, codes, offsets, damped, undamped, tally=tally, detail=settings.detail)
    tally["pair_events"] = int(lengths @ np.minimum(lengths - 1, settings.window))
    borrowed = len(following) if len(codes) else 0
    if borrowed:
        codes = np.append(codes, np.arange(len(words), len(words) + borrowed, dtype=np.int32))
        words = pa.concat_arrays([words, strings(list(following))])
        counts, offsets = np.pad(counts, (0, borrowed)), np.array([0, len(codes)])
    slope = np.ones(settings.window, np.int64) if settings.flat_window else np.arange(settings.window, 0, -1)
    return Sequences(
        words, counts, codes, offsets, damped, slope, borrowed, tally=tally, detail=settings.detail
    )


def _bounded(split: Split, settings: Settings, tally: Counter[str], source: str) -> Split:
    """The tokens that make pairs. The others have been counted, and so stay in the vocabulary."""
    lengths = np.diff(split.offsets)
    longest = int(lengths.max(initial=0))
    if settings.baskets and longest > settings.max_basket:
        if not settings.items:
            raise InputError(
                f"{source} has a basket of {longest:,} distinct items, and the limit is "
                f"{settings.max_basket:,}, since pairs grow with the square. Split it or raise --max-basket."
            )
        tally["huge_baskets"] = int((lengths > settings.max_basket).sum())
        return last_tokens(split, np.where(lengths > settings.max_basket, 0, lengths))
    if settings.items and not settings.baskets and longest > settings.max_group:
        tally["surplus_events"] += int(np.maximum(lengths - settings.max_group, 0).sum())
        return last_tokens(split, settings.max_group)
    return split
