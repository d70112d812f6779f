"""Makes this process's Spark Connect client refuse what Databricks' serverless compute refuses.

The refusals have Databricks' error conditions and words. `REFUSED` collects what was asked for.
"""

from pyspark.errors.exceptions.connect import AnalysisException
from pyspark.sql.connect.conf import RuntimeConf
from pyspark.sql.connect.dataframe import DataFrame

REFUSED = set()
# The platform allows these, and pyspark's client asks for the others itself.
_ALLOWED_SETTINGS = ("spark.sql.session.timeZone", "spark.sql.shuffle.partitions", "spark.sql.ansi.enabled")
_CLIENT_SETTINGS = ("spark.sql.execution.", "spark.sql.timestampType", "spark.python.", "spark.connect.")


def _refusal(what, message):
    REFUSED.add(what)
    return AnalysisException(message)


def _refuse_method(name):
    def refuse(*_, **__):
        message = "[NOT_SUPPORTED_WITH_SERVERLESS] PERSIST TABLE is not supported on serverless compute."
        raise _refusal(name, f"{message} SQLSTATE: 0A000")

    setattr(DataFrame, name, refuse)


def _guard_settings(name):
    method = getattr(RuntimeConf, name)

    def guarded(self, key, *values):
        if not key.startswith(_ALLOWED_SETTINGS + _CLIENT_SETTINGS):
            raise _refusal(
                key, f"[CONFIG_NOT_AVAILABLE.WITHOUT_SUGGESTION] Configuration {key} is not available."
            )
        return method(self, key, *values)

    setattr(RuntimeConf, name, guarded)


def _guard_conditions():
    where = DataFrame.where

    def guarded(self, condition):
        if "input_file_name" in str(condition):
            message = "The command(s): input_file_name are not supported in Unity Catalog."
            raise _refusal("input_file_name", f"[UC_COMMAND_NOT_SUPPORTED.WITH_RECOMMENDATION] {message}")
        return where(self, condition)

    DataFrame.where = guarded


def restrict():
    for name in ("persist", "unpersist", "cache", "checkpoint", "localCheckpoint"):
        _refuse_method(name)
    for name in ("get", "set", "unset"):
        _guard_settings(name)
    _guard_conditions()
