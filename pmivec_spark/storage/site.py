"""What a site's Spark and Hadoop are set to, read without a JVM.

The site is the cluster or the machine where pmivec runs, with the settings that its administrators chose.
"""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from pmivec_spark.storage import hadoop_xml

# Hadoop has a current and an older name for the setting of the default file system.
_DEFAULT_FS_SETTINGS = ("fs.defaultFS", "fs.default.name")
_LOCAL_FILE_SYSTEM = "file:///"
# A setting of Spark's whose name starts with this overrides one of Hadoop's.
_HADOOP_PREFIX = "spark.hadoop."


def spark_defaults() -> dict[str, str]:
    """Read Spark's settings from the site's spark-defaults.conf, which is a Java properties file."""
    folder = _spark_conf_folder()
    if not folder:
        return {}
    file = Path(folder, "spark-defaults.conf")
    if not file.is_file():
        return {}
    # A backslash at the end of a line continues the line. Anywhere else it escapes the next character.
    text = re.sub(r"\\\n[ \t]*", "", file.read_text("utf-8", "replace"))
    settings = re.findall(r"^[ \t]*(spark\.[^\s=:]+)[ \t]*[=:]?(.*)", text, re.MULTILINE)
    return {name: re.sub(r"\\(.)", r"\1", value.strip()) for name, value in settings}


def hadoop_settings() -> dict[str, str]:
    """Read Hadoop's settings from the site's files and Spark's overrides, with their variables filled in."""
    files = [file for name in ("core-site.xml", "hdfs-site.xml") if (file := _find_hadoop_file(name))]
    settings = hadoop_xml.read_settings(files)
    for name, value in spark_defaults().items():
        if name.startswith(_HADOOP_PREFIX):
            settings[name.removeprefix(_HADOOP_PREFIX)] = value
    return {name: hadoop_xml.expand(value, settings) for name, value in settings.items()}


def default_file_system() -> str:
    """Find the file system that Spark takes a path with no scheme to be on, such as hdfs://name:8020.

    The address may still hold a variable, since only a JVM knows its own system properties.
    """
    settings = hadoop_settings()
    if address := _default_fs_from_spark():
        return hadoop_xml.expand(address, settings)
    for name in _DEFAULT_FS_SETTINGS:
        if address := settings.get(name):
            return address
    return _LOCAL_FILE_SYSTEM


def find_spark() -> None:
    """Make the Spark in SPARK_HOME importable, if pyspark is not.

    A platform's Spark is not a pip package, and only spark-submit puts it on Python's path.
    """
    from importlib.util import find_spec

    spark_home = os.environ.get("SPARK_HOME")
    if not spark_home or "pyspark" in sys.modules or find_spec("pyspark"):
        return
    python_folder = Path(spark_home, "python")
    sys.path.append(str(python_folder))
    sys.path.extend(str(archive) for archive in python_folder.glob("lib/py4j-*.zip"))


def _spark_conf_folder() -> str | None:
    if folder := os.environ.get("SPARK_CONF_DIR"):
        return folder
    if spark_home := os.environ.get("SPARK_HOME"):
        return os.path.join(spark_home, "conf")
    return None


def _default_fs_from_spark() -> str | None:
    """Ask the active session if there is one, and spark-defaults.conf otherwise."""
    # If pyspark has not been imported there can be no session, and importing it would slow a query down.
    pyspark_sql = sys.modules.get("pyspark.sql")
    session = pyspark_sql.SparkSession.getActiveSession() if pyspark_sql else None
    if session is None:
        return _default_fs_in(spark_defaults())
    # A platform such as Databricks' serverless compute refuses to show most settings.
    with suppress(sys.modules["pyspark.errors"].PySparkException):
        return _default_fs_in(session.conf)
    return None


def _default_fs_in(spark_settings: Any) -> str | None:
    """`spark_settings` is a dictionary, or a session's `conf`."""
    for name in _DEFAULT_FS_SETTINGS:
        if address := spark_settings.get(_HADOOP_PREFIX + name, None):
            return address
    return None


def _find_hadoop_file(name: str) -> Path | None:
    """Find the first file of this name, in the order of Spark's class path."""
    folders = [_spark_conf_folder(), os.environ.get("HADOOP_CONF_DIR"), os.environ.get("YARN_CONF_DIR")]
    files = [Path(folder, name) for folder in folders if folder]
    return next((file for file in files if file.is_file()), None)
