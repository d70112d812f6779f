"""What a Spark application has to run on, and what it has asked for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

UNLIMITED_SLOTS = 1024  # assumed where dynamic allocation has no upper bound


@dataclass(frozen=True)
class Resources:
    master: str
    cores: int  # that have registered by now
    conf: Mapping[str, str] = field(default_factory=dict)

    @property
    def local(self) -> bool:
        return self.master.partition("[")[0] == "local"

    @property
    def connect(self) -> bool:
        return self.master.startswith("sc://")

    def number(self, name: str, default: int = 0) -> int:
        return int(self.conf.get(name) or default)

    def size(self, name: str, default: str) -> int:
        """In bytes, of a setting whose bare numbers are mebibytes."""
        number, suffix = re.findall(r"(\d+)\s*([bkmgt]?)", (self.conf.get(name) or default).lower())[0]
        return int(number) << 10 * "bkmgt".index(suffix or "m")

    @property
    def executor_slots(self) -> int:
        return max(1, self.number("spark.executor.cores", 1) // self.number("spark.task.cpus", 1))

    @property
    def slots(self) -> int:
        """Tasks at once, counting executors that are asked for and may not have come yet."""
        cores, executors = self.cores, self.number("spark.executor.instances")
        if self.conf.get("spark.dynamicAllocation.enabled", "").lower() == "true":
            executors = min(self.number("spark.dynamicAllocation.maxExecutors", UNLIMITED_SLOTS), 1 << 16)
        if found := re.match(r"local-cluster\[\s*(\d+)\s*,\s*(\d+)", self.master):
            cores = int(found[1]) * int(found[2])
        elif self.master.startswith("spark:") and self.number("spark.cores.max"):
            cores, executors = max(cores, self.number("spark.cores.max")), 0
        asked = 0 if self.local else executors * self.executor_slots
        return max(1, cores // self.number("spark.task.cpus", 1), asked)
