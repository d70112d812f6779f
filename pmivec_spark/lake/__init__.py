"""A lake: exact counts in Delta, added and expired by the batch, and a history of models."""

from typing import TYPE_CHECKING, Any

from pmivec_spark.errors import BusyError, GateError

if TYPE_CHECKING:
    from pmivec_spark.lake.interface import Lake

__all__ = ["BusyError", "GateError", "Lake"]


def __getattr__(name: str) -> Any:
    # Lake is imported on first use, so that reading a lake's model never pays for importing Spark.
    if name != "Lake":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pmivec_spark.lake.interface import Lake

    return Lake
