"""What every stage of one run works with."""

from dataclasses import dataclass
from functools import cached_property

from pmivec_spark.config import Settings
from pmivec_spark.progress import Progress
from pmivec_spark.read.attributes_stage import AttributeTable, read_attributes
from pmivec_spark.spark.flows import Engine


@dataclass
class Run:
    """Spark, the settings, and the display of progress, which also times the stages."""

    engine: Engine
    settings: Settings
    progress: Progress

    @cached_property
    def attributes(self) -> AttributeTable | None:
        """The table that --attributes names. It is read on first use."""
        return read_attributes(self.engine, self.settings) if self.settings.fit.attributes else None

    def seconds(self, stages: tuple[str, ...]) -> dict[str, float]:
        """How long each of these stages has taken, if it has run."""
        return {name: seconds for name, seconds in self.progress.seconds.items() if name in stages}
