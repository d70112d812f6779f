"""What a site's Spark and Hadoop are set to, read without a JVM.

The site is the cluster or the machine where pmivec runs, with the settings that its administrators chose.
"""

import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

from pmivec_spark.errors import InputError

# Hadoop has a current and an older name for the setting of the default file system.
_DEFAULT_FS_SETTINGS = ("fs.defaultFS", "fs.default.name")
_LOCAL_FILE_SYSTEM = "file:///"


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


def default_file_system() -> str:
    """Find the file system that Spark takes a path with no scheme to be on, such as hdfs://name:8020."""
    return _default_fs_from_spark() or _default_fs_from_hadoop() or _LOCAL_FILE_SYSTEM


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
    settings = session.conf if session else spark_defaults()
    for name in _DEFAULT_FS_SETTINGS:
        if address := settings.get(f"spark.hadoop.{name}", None):
            return address
    return None


def _default_fs_from_hadoop() -> str | None:
    file = _find_core_site()
    if file is None:
        return None
    try:
        properties = ElementTree.parse(file).iter("property")
    except ElementTree.ParseError as error:
        raise InputError(f"{file} is not XML: {error}. Repair it, or give paths a scheme.") from error
    settings = {node.findtext("name", "").strip(): node.findtext("value", "").strip() for node in properties}
    for name in _DEFAULT_FS_SETTINGS:
        if address := settings.get(name):
            return address
    return None


def _find_core_site() -> Path | None:
    """Find the first core-site.xml, in the order of Spark's class path."""
    folders = [_spark_conf_folder(), os.environ.get("HADOOP_CONF_DIR"), os.environ.get("YARN_CONF_DIR")]
    files = [Path(folder, "core-site.xml") for folder in folders if folder]
    return next((file for file in files if file.is_file()), None)
