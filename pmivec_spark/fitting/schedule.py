"""What each pass of a fit does, and when the fit ends.

A fit has two phases. In the first the two factors run free. In the second, the plain form ties them
together, and the signed form only goes on to a closer tolerance. A warm start begins in the second.
Unless the number of passes is given, each phase lasts until the loss settles.
"""

from dataclasses import dataclass, field
from typing import NamedTuple


class Phase(NamedTuple):
    """A phase ends when a pass changes the loss by less than the share `tolerance`, within these passes."""

    tolerance: float
    min_passes: int
    max_passes: int


FREE_PHASE = Phase(tolerance=0.01, min_passes=8, max_passes=20)
TIED_PHASE = Phase(tolerance=0.005, min_passes=4, max_passes=12)
# A fit from noise takes this many plain steps before it overshoots or uses momentum.
OPENING_PASSES = 3
# Every fit ends with this many plain steps, so that the vectors come to rest.
FINAL_PASSES = 2


@dataclass
class Schedule:
    """The losses so far, and what follows from them. Checkpoints store these fields by name."""

    # This is true for the plain form, and false for the signed one.
    plain: bool
    warm: bool
    # These are the numbers of passes after which the two phases end, or None until the loss has decided.
    tied_from: int | None = None
    end: int | None = None
    losses: list[float] = field(default_factory=list)

    @classmethod
    def start(cls, plain: bool, warm: bool, passes: int | None) -> "Schedule":
        if warm:
            tied_from = 0
        elif passes is None:
            tied_from = None
        else:
            # The free phase gets four sevenths of the passes, rounded up.
            tied_from = (4 * passes + 6) // 7
        return cls(plain, warm, tied_from, passes)

    @property
    def passes_done(self) -> int:
        return len(self.losses)

    @property
    def is_finished(self) -> bool:
        return self.end is not None and self.passes_done >= self.end

    @property
    def is_tied(self) -> bool:
        """Whether the next pass ties the factors together."""
        return self.plain and self.tied_from is not None and self.passes_done >= self.tied_from

    @property
    def overshoots(self) -> bool:
        """Whether the next pass takes longer steps than its line search finds."""
        is_opening = not self.warm and self.passes_done < OPENING_PASSES
        is_final = self.end is not None and self.passes_done >= self.end - FINAL_PASSES
        return not (is_opening or is_final)

    @property
    def allows_momentum(self) -> bool:
        """Whether a pass may yet have momentum, for which older factors must be kept.

        Momentum is off once a fit from noise is tied, because it would repeat that one large correction.
        """
        return self.warm or not self.is_tied

    @property
    def has_momentum(self) -> bool:
        return self.overshoots and self.allows_momentum

    def record(self, loss: float) -> None:
        """Note a finished pass, and end the phase if the loss has settled."""
        self.losses.append(loss)
        if self.tied_from is None:
            if self._has_settled(FREE_PHASE, self.passes_done):
                self.tied_from = self.passes_done
        elif self.end is None and self._has_settled(TIED_PHASE, self.passes_done - self.tied_from):
            self.end = self.passes_done + FINAL_PASSES

    def _has_settled(self, phase: Phase, passes_in_phase: int) -> bool:
        if passes_in_phase < phase.min_passes:
            return False
        if passes_in_phase >= phase.max_passes:
            return True
        change = abs(self.losses[-2] - self.losses[-1])
        return change <= phase.tolerance * self.losses[-1]
