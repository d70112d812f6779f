"""What each pass of a fit does, and when the fit ends."""

from dataclasses import dataclass, field

CALM_PASSES = 2  # the last passes have no momentum and do not overshoot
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
    def tied(self) -> bool:
        return self.plain and self.tied_from is not None and self.done >= self.tied_from

    @property
    def overshoots(self) -> bool:
        return (self.warm or self.done >= 3) and (self.end is None or self.done < self.end - CALM_PASSES)

    @property
    def needs_history(self) -> bool:
        """Whether a pass may yet have momentum. After a cold fit's tie it would echo the jolt."""
        return self.warm or not self.tied

    @property
    def has_momentum(self) -> bool:
        return self.overshoots and self.needs_history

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
