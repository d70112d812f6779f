"""What a site's Spark and Hadoop are set to, read without a JVM."""

import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

from pmivec_spark.errors import InputError

_DEFAULT_SYSTEM = ("fs.defaultFS", "fs.default.name")


def _spark_folder() -> str | None:
    home = os.environ.get("SPARK_HOME")
    return os.environ.get("SPARK_CONF_DIR") or (home and os.path.join(home, "conf"))


def spark_defaults() -> dict[str, str]:
    if not (folder := _spark_folder()) or not (file := Path(folder, "spark-defaults.conf")).is_file():
        return {}
    text = re.sub(r"\\\n[ \t]*", "", file.read_text("utf-8", "replace"))
    lines = re.findall(r"^[ \t]*(spark\.[^\s=:]+)[ \t]*[=:]?(.*)", text, re.MULTILINE)
    return {name: re.sub(r"\\(.)", r"\1", value.strip()) for name, value in lines}


def default_file_system() -> str:
    """What Spark takes a path without a scheme to be on: by the active session, or else the site's files."""
    sql, settings = sys.modules.get("pyspark.sql"), spark_defaults()
    session = sql.SparkSession.getActiveSession() if sql else None
    for name in (f"spark.hadoop.{each}" for each in _DEFAULT_SYSTEM):
        if found := (session.conf.get(name, None) if session else settings.get(name)):
            return found
    folders = _spark_folder(), os.environ.get("HADOOP_CONF_DIR"), os.environ.get("YARN_CONF_DIR")
    files = (Path(folder, "core-site.xml") for folder in folders if folder)
    if (file := next(filter(Path.is_file, files), None)) is None:
        return "file:///"
    try:
        entries = ElementTree.parse(file).iter("property")
    except ElementTree.ParseError as error:
        raise InputError(f"{file} is not XML: {error}. Repair it, or give paths a scheme.") from error
    values = {each.findtext("name", "").strip(): each.findtext("value", "").strip() for each in entries}
    return next(filter(None, map(values.get, _DEFAULT_SYSTEM)), "file:///")


def find_spark() -> None:
    """A platform's Spark is no pip package, and only spark-submit puts it on Python's path."""
    from importlib.util import find_spec

    if (home := os.environ.get("SPARK_HOME")) and "pyspark" not in sys.modules and not find_spec("pyspark"):
        sys.path += map(str, [Path(home, "python"), *Path(home, "python", "lib").glob("py4j-*.zip")])
