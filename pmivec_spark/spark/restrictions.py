"""What some platforms refuse a session, as Databricks' serverless compute does caches and most settings.

No client can ask beforehand what is allowed, so the refusal itself is the answer.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from pmivec_spark.spark.causes import Cause, causes_of
from pmivec_spark.spark.transports import quietly

# These are Databricks' error conditions. Some have subconditions, which follow a dot.
_REFUSALS = ("NOT_SUPPORTED_WITH_SERVERLESS", "CONFIG_NOT_AVAILABLE", "UC_COMMAND_NOT_SUPPORTED")


def is_refusal(cause: Cause) -> bool:
    return cause.condition.startswith(_REFUSALS)


@contextmanager
def unless_refused() -> Iterator[None]:
    """Skip the rest of the block if the platform refuses one of its steps. Other failures go on."""
    try:
        yield
    except PySparkException as error:
        if not any(map(is_refusal, causes_of(error))):
            raise


def cache_if_allowed(frame: DataFrame, owner: ExitStack) -> bool:
    """Have Spark keep a frame on disk until `owner` closes, and return whether it will.

    Where it will not, each job computes the rows again, as Spark does anywhere for a cache that it has lost.
    """
    with unless_refused():
        frame.persist(StorageLevel.DISK_ONLY)
        owner.callback(quietly, frame.unpersist)
        return True
    return False
