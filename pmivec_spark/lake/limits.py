"""The limits that a user sets on a lake: for its gate, and for what vacuuming keeps."""

from dataclasses import dataclass
from typing import ClassVar

from pmivec_spark.errors import InputError


@dataclass(frozen=True)
class GateLimits:
    """How far a lake's new model may differ from its current one and still be published.

    A limit that the user gave holds as it is. One that is None starts at its default, and widens when
    much of the counts has changed. With `force`, the model is published whatever the gate says.
    """

    DEFAULT_DRIFT: ClassVar[float] = 0.25
    DEFAULT_LOSS_RISE: ClassVar[float] = 0.5

    max_drift: float | None = None
    max_loss_rise: float | None = None
    force: bool = False

    def __post_init__(self) -> None:
        for limit in (self.max_drift, self.max_loss_rise):
            is_valid = limit is None or limit >= 0
            if not is_valid:
                raise InputError("--max-drift and --max-loss-rise must be numbers from 0 up.")


@dataclass(frozen=True)
class Retention:
    """What vacuuming a lake leaves: the last `versions` models, and the data that left within `hours`."""

    versions: int = 7
    hours: int = 168

    def __post_init__(self) -> None:
        has_valid_versions = isinstance(self.versions, int) and self.versions >= 1
        has_valid_hours = isinstance(self.hours, int) and self.hours >= 0
        if not (has_valid_versions and has_valid_hours):
            raise InputError("--keep-versions must be a whole number from 1 up, and --hours one from 0 up.")
