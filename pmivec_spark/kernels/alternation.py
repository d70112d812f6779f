"""The fit between passes: two factors that take turns, and the schedule that they follow.

Solving every word against the very vectors that it replaces diverges, so there are two factors.
They first run free. In the plain form a tie then draws them together, and the model is their mean.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from . import factors
from .solver import Solved, Step
from .spelling import Spelling

START_SPREAD = 0.01
MOMENTUM = 0.5
STRIDE = 1.3
TIE = 0.1
CALM_PASSES = 2  # the last passes have no momentum and do not overshoot
STEADIED_FROM = 4
HINTS_FROM, HINTS_EVERY = 3, 2
# A phase ends when a pass changes the loss by less than this share, within these many passes.
FREE_TOLERANCE, FREE_PASSES = 0.01, (8, 20)
TIED_TOLERANCE, TIED_PASSES = 0.005, (4, 12)


@dataclass
class Schedule:
    """`tied_from` and `end` count passes, and are None until the loss has decided them."""

    plain: bool
    warm: bool
    tied_from: int | None = None
    end: int | None = None
    losses: list[float] = field(default_factory=list)

    @classmethod
    def start(cls, plain: bool, warm: bool, passes: int | None) -> "Schedule":
        tied_from = 0 if warm else None if passes is None else -(-passes * 4 // 7)
        return cls(plain, warm, tied_from, passes)

    @property
    def done(self) -> int:
        return len(self.losses)

    @property
    def finished(self) -> bool:
        return self.end is not None and self.done >= self.end

    @property
    def late(self) -> bool:
        return self.tied_from is not None and self.done >= self.tied_from

    @property
    def tied(self) -> bool:
        return self.plain and self.late

    @property
    def hurried(self) -> bool:
        return (self.warm or self.done >= 3) and (self.end is None or self.done < self.end - CALM_PASSES)

    @property
    def wants_hints(self) -> bool:
        since = self.done - (0 if self.warm else HINTS_FROM)
        return since >= 0 and since % HINTS_EVERY == 0

    def record(self, loss: float) -> None:
        self.losses.append(loss)
        if self.tied_from is None:
            if self._settled(self.done, FREE_TOLERANCE, FREE_PASSES):
                self.tied_from = self.done
        elif self.end is None and self._settled(self.done - self.tied_from, TIED_TOLERANCE, TIED_PASSES):
            self.end = self.done + CALM_PASSES

    def _settled(self, passes: int, tolerance: float, bounds: tuple[int, int]) -> bool:
        if passes < bounds[0]:
            return False
        return passes >= bounds[1] or abs(self.losses[-2] - self.losses[-1]) <= tolerance * self.losses[-1]


@dataclass
class Factors:
    """`fixed` was solved last and `moving` is solved next. Each has its latest change beside it.

    Every pass rotates the factors into an eigenbasis, whose signs and order rounding can flip.
    `frame` is all those rotations in one, and undoing it gives the same coordinates anywhere.
    """

    moving: np.ndarray
    fixed: np.ndarray
    moving_change: np.ndarray
    fixed_change: np.ndarray
    frame: np.ndarray
    lag: np.ndarray  # the last map of `moving`, which its change has yet to follow
    moving_gram: np.ndarray
    strength: np.ndarray  # of each dimension, as the levelling last took it
    hints: np.ndarray  # no rows until there are any

    @classmethod
    def start(cls, moving: np.ndarray, fixed: np.ndarray, presence: np.ndarray) -> "Factors":
        changes, dim = (np.zeros_like(moving), np.zeros_like(fixed)), moving.shape[1]
        same, gram = np.eye(dim, dtype=np.float32), factors.gram(moving, presence)
        return cls(moving, fixed, *changes, same, same, gram, np.zeros(dim), moving[:0].copy())


def random_vectors(presence: np.ndarray, dim: int, seed: tuple[int, int]) -> np.ndarray:
    """Drawn in the order of the vocabulary, so the same on any partitions."""
    vectors = np.random.default_rng(seed).standard_normal((len(presence), dim), np.float32)
    return vectors * np.where(presence > 0, np.float32(START_SPREAD), np.float32(0))[:, None]


@dataclass
class Alternation:
    factors: Factors
    schedule: Schedule
    presence: np.ndarray
    spelling: Spelling | None
    spelling_strength: float

    def next_step(self) -> Step:
        state, schedule = self.factors, self.schedule
        fixed_gram = factors.gram(state.fixed, self.presence)
        if schedule.tied:
            spectrum, for_fixed = np.linalg.eigh(fixed_gram)
            for_moving = for_fixed
            # Levelled by its partner's strength alone, a factor would shrink as that partner grew.
            strength = np.sqrt(np.abs(spectrum * np.diag(for_fixed.T @ state.moving_gram @ for_fixed)))
        else:
            for_moving, for_fixed, spectrum = factors.balance(state.moving_gram, fixed_gram)
            strength = spectrum
        turn = factors.nearest_rotation(for_fixed)
        state.frame = state.frame @ turn
        if schedule.done >= STEADIED_FROM:  # the levelling would overshoot, and swing from pass to pass
            strength = (strength + state.strength @ turn**2) / 2
        state.strength = strength
        for_moving, for_fixed = for_moving.astype(np.float32), for_fixed.astype(np.float32)
        state.moving = state.moving @ for_moving
        state.fixed = state.fixed @ for_fixed
        start = state.moving
        if schedule.hurried and (schedule.warm or not schedule.tied):  # momentum would echo the tie's jolt
            start = state.moving_change @ (MOMENTUM * state.lag @ for_moving)
            start += state.moving
        state.lag, state.moving_gram = for_fixed, np.diag(spectrum)  # for when the roles have swapped
        if self.spelling and schedule.wants_hints:
            # From the newer factor. While the two run free, its negative dimensions point the other way.
            state.hints = self.spelling.hints(state.fixed)
            hints = state.hints @ factors.mirror(state.fixed, state.moving)
        else:
            hints = state.hints = state.hints @ for_moving
        return Step(
            factors.fixed_factor(state.fixed, spectrum, strength, self.presence),
            start,
            TIE if schedule.tied else 0.0,
            hints if len(hints) else None,
            self.spelling_strength,
            STRIDE if schedule.hurried else 1.0,
        )

    def absorb(self, parts: Iterable[Solved]) -> None:
        """Take a pass's results, and swap the factors' roles."""
        state = self.factors
        solved, losses, weights = state.moving_change, *np.zeros((2, len(self.presence)))
        for part in parts:
            solved[part.words], losses[part.words], weights[part.words] = part.vectors, part.loss, part.weight
        change = np.subtract(solved, state.moving, out=state.moving)
        state.moving, state.moving_change, state.fixed, state.fixed_change = (
            state.fixed,
            state.fixed_change,
            solved,
            change,
        )
        # Summed in the order of the words, so that the partitions cannot tip the schedule.
        self.schedule.record(max(float(losses.sum()), 0.0) / max(float(weights.sum()), 1e-300))

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """One vector a word, and the sign of each dimension."""
        state = self.factors
        if not self.schedule.plain:
            return factors.signed_vectors(state.moving, state.fixed, self.presence)
        home = (state.frame.T / 2).astype(np.float32)
        return (state.moving + state.fixed) @ home, np.ones(len(home), np.float32)
