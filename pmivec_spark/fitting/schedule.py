"""How far each pass moves the vectors, and when a fit ends.

Every word steps at once, each as if the others stood still, so full steps overshoot. The first passes and
the last therefore take short steps. Those between take full ones and add momentum, which both speeds up the
slow directions and keeps the fast ones from swinging.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

# These are the shares of the solver's step that the opening passes and the final one take. The final share is
# about what brings a direction that is still swinging to its middle.
OPENING_STEP = 0.65
FINAL_STEP = 0.4
OPENING_PASSES = 2
# With momentum, a word repeats this share of its last move.
MOMENTUM = 0.5

# The loss has settled when its mean over two passes is within this share of that over the two before. A
# single pass would not tell, since the loss alternates a little.
TOLERANCE = 0.03
MIN_PASSES = 8
MAX_PASSES = 34

# If a pass raises the loss by this share, the vectors are swinging, and every later step is cut to
# `BACK_OFF`.
RISE = 0.01
BACK_OFF = 0.7


class Move(NamedTuple):
    """A word moves by `relaxation` times the solver's step, plus `momentum` times its last move."""

    relaxation: float
    momentum: float = 0.0


@dataclass
class Schedule:
    """The losses so far, and what follows from them. Checkpoints store these fields by name."""

    # This is the number of passes in all, or None until the loss has decided it.
    end: int | None = None
    # If this is given, every pass takes this share of the step, and none has momentum.
    steady_relaxation: float | None = None
    # Without this, passes go uncorrected by `shifts.py`.
    shifts: bool = True
    # Each loss is that of the vectors which its pass started from.
    losses: list[float] = field(default_factory=list)

    @property
    def passes_done(self) -> int:
        return len(self.losses)

    @property
    def is_finished(self) -> bool:
        return self.end is not None and self.passes_done >= self.end

    def next_move(self) -> Move:
        if self.steady_relaxation is not None:
            return Move(self.steady_relaxation)
        step_share = BACK_OFF ** self._rises()
        if self.passes_done + 1 == self.end:
            return Move(FINAL_STEP * step_share)
        if self.passes_done < OPENING_PASSES:
            return Move(OPENING_STEP * step_share)
        return Move(step_share, MOMENTUM)

    def record(self, loss: float) -> None:
        """Note a finished pass. Once the loss has settled, only the final pass remains."""
        self.losses.append(loss)
        if self.end is None and self._has_settled():
            self.end = self.passes_done + 1

    def _has_settled(self) -> bool:
        if self.passes_done + 1 < MIN_PASSES:
            return False
        if self.passes_done + 1 >= MAX_PASSES:
            return True
        recent = sum(self.losses[-2:])
        earlier = sum(self.losses[-4:-2])
        is_level = abs(earlier - recent) <= TOLERANCE * recent
        is_near_lowest = self.losses[-1] <= (1 + TOLERANCE) * min(self.losses)
        return is_level and is_near_lowest

    def _rises(self) -> int:
        """How often the loss has risen since the opening passes."""
        losses = np.array(self.losses[OPENING_PASSES:])
        return int(np.count_nonzero(losses[1:] > (1 + RISE) * losses[:-1]))
