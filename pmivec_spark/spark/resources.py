"""What a Spark application has to run on, and what it has asked for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

# This many executors are assumed where dynamic allocation has no upper bound.
_UNBOUNDED_EXECUTORS = 1024
# Some sites spell "no bound" as the largest integer, so a bound is cut to this.
_MOST_EXECUTORS = 1 << 16
_BYTES_BY_SUFFIX = {"b": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_LOCAL_CLUSTER = re.compile(r"local-cluster\[\s*(?P<executors>\d+)\s*,\s*(?P<cores>\d+)")


@dataclass(frozen=True)
class Resources:
    master: str
    # These are the cores of the executors that have registered so far.
    cores: int
    conf: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_local(self) -> bool:
        """Whether tasks run inside the driver's JVM. With `local-cluster` they do not."""
        return self.master.partition("[")[0] == "local"

    @property
    def is_connect(self) -> bool:
        return self.master.startswith("sc://")

    def number(self, name: str, default: int = 0) -> int:
        """Read a setting that is a whole number."""
        return int(self.conf.get(name) or default)

    def size_in_bytes(self, name: str, default: str) -> int:
        """Read a setting such as "4g", in bytes. A bare number is in mebibytes."""
        text = self.conf.get(name) or default
        number, suffix = re.findall(r"(\d+)\s*([bkmgt]?)", text.lower())[0]
        return int(number) * _BYTES_BY_SUFFIX[suffix or "m"]

    @property
    def executor_slots(self) -> int:
        """How many tasks one executor runs at once."""
        return max(1, self.number("spark.executor.cores", 1) // self._cores_per_task)

    @property
    def slots(self) -> int:
        """How many tasks can run at once, counting executors that are asked for and may not have come yet."""
        cores = self.cores
        executors = self._requested_executors
        if match := _LOCAL_CLUSTER.match(self.master):
            cores = int(match["executors"]) * int(match["cores"])
        elif self.master.startswith("spark:") and self.number("spark.cores.max"):
            # A standalone cluster is asked for cores, and not for executors.
            cores = max(cores, self.number("spark.cores.max"))
            executors = 0
        requested_slots = 0 if self.is_local else executors * self.executor_slots
        return max(1, cores // self._cores_per_task, requested_slots)

    @property
    def _cores_per_task(self) -> int:
        return self.number("spark.task.cpus", 1)

    @property
    def _requested_executors(self) -> int:
        if self.conf.get("spark.dynamicAllocation.enabled", "").lower() == "true":
            bound = self.number("spark.dynamicAllocation.maxExecutors", _UNBOUNDED_EXECUTORS)
            return min(bound, _MOST_EXECUTORS)
        return self.number("spark.executor.instances")
