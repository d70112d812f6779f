"""From rows of tokens to a chunk: hold some of them out, bound the longest, and weigh the rest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strings
from pmivec_spark.config import WEIGHT_RESOLUTION, CountSettings, DataKind, Settings
from pmivec_spark.counting import activity
from pmivec_spark.counting.chunks import Baskets, Chunk, Sequences, count_occurrences, distinct_in_rows
from pmivec_spark.counting.steps import Steps
from pmivec_spark.errors import InputError
from pmivec_spark.read import group_sample
from pmivec_spark.read.holding_out import first_cases, hide_last_step, hide_period, row_draws
from pmivec_spark.text.token_rows import TokenRows


def chunk_of(
    rows: TokenRows,
    weights: np.ndarray | None,
    settings: Settings,
    tally: Counter[str],
    source: str,
    following: Sequence[str] = (),
    late: np.ndarray | None = None,
) -> Chunk:
    """The chunk of these rows, with whatever the settings hold out attached to it.

    `weights` has an integer for each row, and `source` names the input in messages. `following` is the next
    window of tokens, if `rows` is a piece of one long row. `late` marks the tokens after --hold-out-after.
    """
    if weights is None and settings.resolution > 1:
        weights = np.full(len(rows.offsets) - 1, settings.resolution)
    builder = _ChunkBuilder(settings, source, following)
    if settings.split.hold_out_last:
        return _without_last_steps(builder, rows, weights, tally)
    if late is not None:
        return _without_late_tokens(builder, rows, weights, tally, late)
    if settings.split.hold_out:
        return _without_drawn_rows(builder, rows, weights, tally)
    return builder.build(rows, weights, tally)


@dataclass(frozen=True)
class _ChunkBuilder:
    """It makes the right kind of chunk from rows, and notes in a tally what it counts and drops."""

    settings: Settings
    source: str
    following: Sequence[str]

    def build(self, rows: TokenRows, weights: np.ndarray | None, tally: Counter[str]) -> Chunk:
        tally["tokens"] += len(rows.codes)
        if self.settings.kind.is_unordered:
            return self._baskets(rows, weights, tally)
        return self._sequences(rows, weights, tally)

    def _baskets(self, rows: TokenRows, weights: np.ndarray | None, tally: Counter[str]) -> Baskets:
        kind = self.settings.kind
        baskets = rows.as_baskets()
        tally["repeated_items"] += len(rows.codes) - len(baskets.codes)
        undamped_weights = None
        if kind is DataKind.BASKETS:
            undamped_weights = np.ones_like(baskets.lengths) if weights is None else weights
            basket_weight = int(undamped_weights[baskets.lengths > 0].sum())
            tally["basket_thousandths"] = basket_weight * (WEIGHT_RESOLUTION // self.settings.resolution)

        # Tokens are counted before any are dropped, so that those which make no pairs stay in the vocabulary.
        occurrences = count_occurrences(baskets.codes, baskets.offsets, weights, len(baskets.words))
        item_activity = self._activity(baskets, tally)
        baskets = self._without_huge_baskets(baskets, tally)
        lengths = baskets.lengths
        damped_weights = _damped(weights, lengths, self.settings.counts.damp)
        tally["weight_bound"] = _weight_bound(baskets, lengths - 1.0, weights)
        tally["pair_events"] = int(lengths @ (lengths - 1)) // 2
        return Baskets(
            baskets.words,
            occurrences,
            baskets.codes,
            baskets.offsets,
            damped_weights,
            undamped_weights,
            event_weights=baskets.weights,
            activity=item_activity,
            sample=self._sample(baskets, damped_weights),
            tally=tally,
            second_weight_kind=kind.second_weight_kind,
        )

    def _without_huge_baskets(self, baskets: TokenRows, tally: Counter[str]) -> TokenRows:
        """A huge basket of items is emptied and tallied. One of words is refused."""
        limit = self.settings.input.max_basket
        is_huge = baskets.lengths > limit
        if not is_huge.any():
            return baskets
        if not self.settings.kind.has_items:
            raise InputError(
                f"{self.source} has a basket of {int(baskets.lengths.max()):,} distinct items, and the limit "
                f"is {limit:,}, since pairs grow with the square. Split it or raise --max-basket."
            )
        tally["huge_baskets"] = int(is_huge.sum())
        return baskets.some_tokens(~is_huge.repeat(baskets.lengths))

    def _sequences(self, rows: TokenRows, weights: np.ndarray | None, tally: Counter[str]) -> Sequences:
        if rows.tied is not None:
            token_count = len(rows.codes)
            rows = rows.with_steps_as_sets()
            tally["repeated_items"] += token_count - len(rows.codes)

        # Tokens are counted before any are dropped, so that those which make no pairs stay in the vocabulary.
        occurrences = count_occurrences(rows.codes, rows.offsets, weights, len(rows.words))
        item_activity = self._activity(rows, tally)
        rows = self._bounded_sequences(rows, tally)
        lengths = rows.lengths
        window = self.settings.counts.window
        damped_weights = _damped(weights, lengths, self.settings.counts.damp)
        tally["weight_bound"] = _weight_bound(rows, float(window * (window + 1)), weights)
        sequences = Sequences(
            rows.words,
            occurrences,
            rows.codes,
            rows.offsets,
            damped_weights,
            slope_of(self.settings.counts),
            event_weights=rows.weights,
            activity=item_activity,
            sample=self._sample(rows, damped_weights),
            tally=tally,
            second_weight_kind=self.settings.kind.second_weight_kind,
        )

        if rows.tied is not None and rows.tied.any():
            steps = Steps(**vars(sequences), tied=rows.tied)
            tally["pair_events"] = steps.pair_events()
            return steps
        tally["pair_events"] = int(lengths @ np.minimum(lengths - 1, window))
        if self.following and len(rows.codes):
            return _with_borrowed_tokens(sequences, self.following)
        return sequences

    def _bounded_sequences(self, rows: TokenRows, tally: Counter[str]) -> TokenRows:
        """The rows without the oldest events of a very long history, and without any huge step."""
        limits = self.settings.input
        longest = int(rows.lengths.max(initial=0))
        if self.settings.kind.has_items and longest > limits.max_group:
            recent = rows.last_tokens(limits.max_group)
            tally["surplus_events"] += len(rows.codes) - len(recent.codes)
            rows = recent
        if rows.tied is not None and longest > limits.max_basket:
            in_huge_step = rows.step_sizes() > limits.max_basket
            tally["huge_steps"] = int((in_huge_step & ~rows.tied).sum())
            rows = rows.some_tokens(~in_huge_step)
        return rows

    def _activity(self, rows: TokenRows, tally: Counter[str]) -> pa.Table | None:
        kind = self.settings.kind
        has_nothing_to_tell = kind.is_unordered and rows.times is None and rows.weights is None
        if has_nothing_to_tell or not kind.has_items:
            return None
        first_codes = rows.codes if kind.is_unordered else distinct_in_rows(rows.codes, rows.offsets)[0]
        tally["repeats"] += len(rows.codes) - len(first_codes)
        tally["active_events"] += len(rows.codes)
        return activity.of_events(rows.words, rows.codes, first_codes, rows.times, rows.weights)

    def _sample(self, rows: TokenRows, row_weights: np.ndarray | None) -> pa.Table | None:
        if not self.settings.kind.has_items:
            return None
        weights = (
            np.ones(len(rows.lengths)) if row_weights is None else row_weights / self.settings.resolution
        )
        return group_sample.draw(rows, weights, self.settings.kind.is_unordered)


def slope_of(settings: CountSettings) -> np.ndarray:
    """The weight of a pair at each distance, from 1 up to the window."""
    if settings.flat_window:
        return np.ones(settings.window, np.int64)
    return np.arange(settings.window, 0, -1)


def _damped(weights: np.ndarray | None, lengths: np.ndarray, damp: int) -> np.ndarray | None:
    """A row that is longer than `damp` weighs `damp` over its length, but never nothing."""
    if not damp or weights is None:
        return weights
    shares = damp / np.maximum(lengths, 1)
    reduced = np.rint(np.maximum(weights * shares, 1)).astype(np.int64)
    return np.where(lengths > damp, reduced, weights)


def _weight_bound(rows: TokenRows, per_token: np.ndarray | float, weights: np.ndarray | None) -> int:
    """The most that the rows can add to the marginals, by which an overflow of 64 bits is foreseen."""
    # A geometric mean of two events' weights is at most their plain mean.
    sizes = (
        rows.lengths
        if rows.weights is None
        else np.bincount(rows.row_of_token, rows.weights, len(rows.lengths))
    )
    per_row = sizes * per_token
    if weights is not None:
        per_row = per_row * weights
    return int(np.sum(per_row))


def _with_borrowed_tokens(piece: Sequences, following: Sequence[str]) -> Sequences:
    """The piece of one long row, with the next piece's first tokens at its end, which it does not count."""
    borrowed = len(following)
    borrowed_codes = np.arange(len(piece.words), len(piece.words) + borrowed, dtype=np.int32)
    codes = np.append(piece.codes, borrowed_codes)
    return replace(
        piece,
        words=pa.concat_arrays([piece.words, strings(list(following))]),
        occurrences=np.pad(piece.occurrences, (0, borrowed)),
        codes=codes,
        offsets=np.array([0, len(codes)]),
        borrowed=borrowed,
    )


def _without_last_steps(
    builder: _ChunkBuilder, rows: TokenRows, weights: np.ndarray | None, tally: Counter[str]
) -> Chunk:
    """--hold-out-last hides each sequence's last step, or one item of each basket."""
    training_rows, cases = hide_last_step(rows, builder.settings.kind.is_unordered)
    tally["held_out_items"] = len(rows.codes) - len(training_rows.codes)
    chunk = builder.build(training_rows, weights, tally)
    chunk.cases = cases
    return chunk


def _without_late_tokens(
    builder: _ChunkBuilder, rows: TokenRows, weights: np.ndarray | None, tally: Counter[str], late: np.ndarray
) -> Chunk:
    """--hold-out-after hides the events that came after a date."""
    kind = builder.settings.kind
    tally["held_out_items"] = int(late.sum())
    chunk = builder.build(rows.some_tokens(~late), weights, tally)

    late_rows = rows.some_tokens(late)
    has_late_tokens = late_rows.lengths > 0
    late_rows = late_rows.some_rows(has_late_tokens)
    chunk.held_out = builder.build(late_rows, _of_rows(weights, has_late_tokens), Counter())
    if kind.is_unordered and kind.has_items:
        # A whole basket might hide an item that was trained on, so only its late part is used.
        _, chunk.cases = hide_last_step(late_rows, baskets=True)
    elif kind.has_items:
        # A sequence that began after the date has no history by then, so its last step is hidden instead.
        _, step_cases = hide_last_step(rows.some_rows(rows.some_tokens(~late).lengths == 0), baskets=False)
        chunk.cases = first_cases([hide_period(rows, late), step_cases])
    return chunk


def _without_drawn_rows(
    builder: _ChunkBuilder, rows: TokenRows, weights: np.ndarray | None, tally: Counter[str]
) -> Chunk:
    """--hold-out hides a share of the rows, which their content decides."""
    kind = builder.settings.kind
    draws = row_draws(rows.with_steps_as_sets(), not kind.is_unordered)
    is_drawn = draws < builder.settings.split.hold_out
    tally["held_out_rows"] = int(is_drawn.sum())
    chunk = builder.build(rows.some_rows(~is_drawn), _of_rows(weights, ~is_drawn), tally)

    drawn_rows = rows.some_rows(is_drawn)
    chunk.held_out = builder.build(drawn_rows, _of_rows(weights, is_drawn), Counter())
    if kind.has_items:
        _, chunk.cases = hide_last_step(drawn_rows, kind.is_unordered)
    return chunk


def _of_rows(weights: np.ndarray | None, chosen: np.ndarray) -> np.ndarray | None:
    return None if weights is None else weights[chosen]
