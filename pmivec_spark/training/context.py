"""What every stage of one run works with."""

from dataclasses import dataclass

from pmivec_spark.config import Settings
from pmivec_spark.progress import Progress
from pmivec_spark.spark.flows import Engine


@dataclass
class Run:
    """Spark, the settings, and the display of progress, which also times the stages."""

    engine: Engine
    settings: Settings
    progress: Progress

    def seconds(self, stages: tuple[str, ...]) -> dict[str, float]:
        """How long each of these stages has taken, if it has run."""
        return {name: seconds for name, seconds in self.progress.seconds.items() if name in stages}
