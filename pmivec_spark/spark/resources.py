"""What a Spark application has to run on, and what it has asked for."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction

# This many executors are assumed where dynamic allocation has no upper bound.
_UNBOUNDED_EXECUTORS = 1024
# Some sites spell "no bound" as the largest integer, so a bound is cut to this.
_MOST_EXECUTORS = 1 << 16
_BYTES_BY_SUFFIX = {"b": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40, "p": 1 << 50}
# Spark lets a setting refer to another, as ${spark.name}, or to the environment, as ${env:NAME}.
_REFERENCE = re.compile(r"\$\{(?:(?P<source>\w+):)?(?P<name>\S+?)\}")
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

    def flag(self, name: str) -> bool:
        """Read a setting that is true or false, and false by default."""
        return self._text(name).lower() == "true"

    def number(self, name: str, default: int = 0) -> int:
        """Read a setting that is a whole number."""
        return int(self._text(name) or default)

    def fraction(self, name: str, default: str) -> Fraction:
        """Read a decimal setting exactly. In floats, 0.1 would go into 3 only 29 times."""
        return Fraction(self._text(name) or default)

    def size_in_bytes(self, name: str, default: str, unit: str = "m") -> int:
        """Read a setting such as "4g", in bytes. A bare number is in `unit`, which is mostly mebibytes."""
        text = self._text(name) or default
        number, suffix = re.findall(r"(-?\d+)\s*([bkmgtp]?)", text.lower())[0]
        return int(number) * _BYTES_BY_SUFFIX[suffix or unit]

    def _text(self, name: str) -> str:
        """Give a setting as Spark reads it. It is "" if it is unset, or if only the JVM can fill it in."""

        def look_up(reference: re.Match[str]) -> str:
            sources: dict[str | None, Mapping[str, str]] = {None: self.conf, "env": os.environ}
            return sources.get(reference["source"], {}).get(reference["name"], reference[0])

        text = _REFERENCE.sub(look_up, self.conf.get(name, ""))
        return "" if _REFERENCE.search(text) else text.strip()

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
    def _cores_per_task(self) -> Fraction:
        """From Spark 4.3 on, a task may ask for part of a core."""
        return self.fraction("spark.task.cpus", "1")

    @property
    def _requested_executors(self) -> int:
        if self.flag("spark.dynamicAllocation.enabled"):
            bound = self.number("spark.dynamicAllocation.maxExecutors", _UNBOUNDED_EXECUTORS)
            return min(bound, _MOST_EXECUTORS)
        return self.number("spark.executor.instances")
