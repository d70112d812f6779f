"""Rows of tokens to a chunk: hold some out, bound the longest, and weigh them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strings
from pmivec_spark.config import WEIGHT_RESOLUTION, Settings
from pmivec_spark.counting.chunks import Baskets, Chunk, Sequences, occurrences
from pmivec_spark.counting.steps import Steps
from pmivec_spark.errors import InputError
from pmivec_spark.read.holding_out import hide_last_step, row_draws
from pmivec_spark.text.token_rows import TokenRows


def chunk_of(
    rows: TokenRows, weights: np.ndarray | None, settings: Settings, tally: Counter[str], source: str,
    following: Sequence[str] = (), late: np.ndarray | None = None,
) -> Chunk:  # fmt: skip
    """`late` marks the tokens that came after --hold-out-after."""
    if weights is None and settings.resolution > 1:
        weights = np.full(len(rows.offsets) - 1, settings.resolution)

    def made(own: TokenRows, chosen: np.ndarray | slice, counter: Counter[str]) -> Chunk:
        return _chunk(own, None if weights is None else weights[chosen], settings, counter, source, following)

    if settings.split.hold_out_last:
        rest, cases = hide_last_step(rows, settings.kind.is_unordered)
        tally["held_out_items"] = len(rows.codes) - len(rest.codes)
        chunk = made(rest, slice(None), tally)
        chunk.cases = cases
        return chunk

    if late is not None:
        held = rows.some_tokens(late)
        aside = held.lengths > 0
        tally["held_out_items"] = int(late.sum())
        chunk = made(rows.some_tokens(~late), slice(None), tally)
    elif settings.split.hold_out:
        held = rows
        aside = row_draws(rows.with_steps_as_sets(), not settings.kind.is_unordered) < settings.split.hold_out
        tally["held_out_rows"] = int(aside.sum())
        chunk = made(rows.some_rows(~aside), ~aside, tally)
    else:
        return made(rows, slice(None), tally)

    chunk.held_out = made(held.some_rows(aside), aside, Counter())
    if settings.kind.has_items:
        # A sequence's last step is held out if any is. A basket might hide an item that was trained on.
        tried = held if settings.kind.is_unordered else rows
        chunk.cases = hide_last_step(tried.some_rows(aside), settings.kind.is_unordered)[1]
    return chunk


def _chunk(
    rows: TokenRows, weights: np.ndarray | None, settings: Settings, tally: Counter[str], source: str,
    following: Sequence[str],
) -> Chunk:  # fmt: skip
    tokens = len(rows.codes)
    tally["tokens"] += tokens
    if settings.kind.is_unordered or rows.tied is not None:
        rows = rows.as_baskets() if settings.kind.is_unordered else rows.with_steps_as_sets()
        tally["repeated_items"] += tokens - len(rows.codes)
    if settings.kind.is_unordered and settings.kind.has_items:
        filled = rows.lengths > 0
        total = filled.sum() if weights is None else weights[filled].sum()
        tally["basket_thousandths"] = int(total) * (WEIGHT_RESOLUTION // settings.resolution)

    counts = occurrences(rows.codes, rows.offsets, weights, len(rows.words))
    words, codes, offsets, tied = _bounded(rows, settings, tally, source)
    lengths, damped = np.diff(offsets), weights
    if settings.counts.damp and weights is not None:
        shares = np.maximum(weights * (settings.counts.damp / np.maximum(lengths, 1)), 1)
        damped = np.where(lengths > settings.counts.damp, np.rint(shares).astype(np.int64), weights)
    partners = (
        lengths - 1.0
        if settings.kind.is_unordered
        else float(settings.counts.window * (settings.counts.window + 1))
    )
    tally["weight_bound"] = int(np.sum(lengths * partners * (1 if weights is None else weights)))

    if settings.kind.is_unordered:
        tally["pair_events"] = int(lengths @ (lengths - 1)) // 2
        undamped = (
            None if not settings.kind.has_items else np.ones_like(lengths) if weights is None else weights
        )
        return Baskets(
            words,
            counts,
            codes,
            offsets,
            damped,
            undamped,
            tally=tally,
            second_weight_kind=settings.kind.second_weight_kind,
        )

    slope = (
        np.ones(settings.counts.window, np.int64)
        if settings.counts.flat_window
        else np.arange(settings.counts.window, 0, -1)
    )
    if tied is not None and tied.any():
        steps = Steps(
            words,
            counts,
            codes,
            offsets,
            damped,
            slope,
            tied=tied,
            tally=tally,
            second_weight_kind=settings.kind.second_weight_kind,
        )
        tally["pair_events"] = steps.pair_events()
        return steps

    tally["pair_events"] = int(lengths @ np.minimum(lengths - 1, settings.counts.window))
    borrowed = len(following) if len(codes) else 0
    if borrowed:
        codes = np.append(codes, np.arange(len(words), len(words) + borrowed, dtype=np.int32))
        words = pa.concat_arrays([words, strings(list(following))])
        counts, offsets = np.pad(counts, (0, borrowed)), np.array([0, len(codes)])
    return Sequences(
        words,
        counts,
        codes,
        offsets,
        damped,
        slope,
        borrowed,
        tally=tally,
        second_weight_kind=settings.kind.second_weight_kind,
    )


def _bounded(rows: TokenRows, settings: Settings, tally: Counter[str], source: str) -> TokenRows:
    """The tokens that make pairs. The others have been counted, and so stay in the vocabulary."""
    longest = int(rows.lengths.max(initial=0))
    if settings.kind.is_unordered and longest > settings.input.max_basket:
        if not settings.kind.has_items:
            raise InputError(
                f"{source} has a basket of {longest:,} distinct items, and the limit is "
                f"{settings.input.max_basket:,}, since pairs grow with the square. Split it or raise --max-basket."
            )
        huge = rows.lengths > settings.input.max_basket
        tally["huge_baskets"] = int(huge.sum())
        return rows.some_tokens(~huge.repeat(rows.lengths))

    if settings.kind.has_items and not settings.kind.is_unordered and longest > settings.input.max_group:
        recent = rows.last_tokens(settings.input.max_group)
        tally["surplus_events"] += len(rows.codes) - len(recent.codes)
        rows = recent

    if rows.tied is not None and longest > settings.input.max_basket:
        in_huge_step = rows.step_sizes() > settings.input.max_basket
        tally["huge_steps"] = int((in_huge_step & ~rows.tied).sum())
        rows = rows.some_tokens(~in_huge_step)
    return rows
