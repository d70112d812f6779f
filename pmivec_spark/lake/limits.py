"""The limits that a user sets on a lake: for its gate, and for what vacuuming keeps."""

from dataclasses import dataclass
from typing import ClassVar

from pmivec_spark.errors import InputError


@dataclass(frozen=True)
class Gate:
    """How far a lake's new model may differ from its current one and still be published.

    A limit that is given holds as it is. One that is None starts at its default, and may be widened.
    """

    DEFAULT_DRIFT: ClassVar[float] = 0.25
    DEFAULT_LOSS_RISE: ClassVar[float] = 0.5

    max_drift: float | None = None
    max_loss_rise: float | None = None
    force: bool = False

    def __post_init__(self) -> None:
        if not all(limit is None or limit >= 0 for limit in (self.max_drift, self.max_loss_rise)):
            raise InputError("--max-drift and --max-loss-rise must be numbers from 0 up.")


@dataclass(frozen=True)
class Retention:
    """What vacuuming a lake leaves: the last models, and the data that left in the last hours."""

    versions: int = 7
    hours: int = 168

    def __post_init__(self) -> None:
        if not (
            isinstance(self.versions, int)
            and isinstance(self.hours, int)
            and self.versions >= 1
            and self.hours >= 0
        ):
            raise InputError("--keep-versions must be a whole number from 1 up, and --hours one from 0 up.")
