"""The extra jars that Delta tables and S3 need. Plain training needs neither."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from xml.sax.saxutils import quoteattr

from filelock import FileLock

from pmivec_spark.errors import PmivecError
from pmivec_spark.spark import compat
from pmivec_spark.spark.compat import spark_home
from pmivec_spark.storage import cache

# From each version of Spark on, the Delta that was built for it. Delta's Python package is not needed.
_DELTA = {
    (4, 3): "4.3_{scala}:4.5.0",
    (4, 2): "4.2_{scala}:4.4.1",
    (4, 1): "4.1_{scala}:4.4.1",
    (4, 0, 1): "4.0_{scala}:4.4.1",
    (4, 0): "{scala}:4.0.0",
    (3, 5, 3): "{scala}:3.3.2",
    (3, 5): "{scala}:3.2.0",
}
_COMMITTERS = "spark-hadoop-cloud"
# Groups that an artifact asks for, and that we have no use for.
_LEFT_OUT = {
    "delta-spark": ["io.unitycatalog"],
    _COMMITTERS: [  # every cloud's connector
        "org.apache.hadoop", "software.amazon.awssdk", "software.amazon.s3.analyticsaccelerator",
        "com.amazonaws", "com.google.cloud.bigdataoss", "org.wildfly.openssl", "org.eclipse.jetty",
        "org.apache.httpcomponents", "com.fasterxml.jackson.core", "com.fasterxml.jackson.dataformat",
        "joda-time", "com.squareup.okhttp3", "com.squareup.okio", "org.spark-project.spark",
    ],
}  # fmt: skip
_MIRROR_SETTINGS = ("spark.jars.repositories", "spark.jars.ivySettings")
_IVY_SETTINGS = """<ivysettings>
  <settings defaultResolver="central"/>
  <resolvers><ibiblio name="central" m2compatible="true" {}/></resolvers>
</ivysettings>
"""


def coordinates(delta: bool, s3: bool) -> list[str]:
    """Each must match the installed Spark, or the Hadoop that it was built with."""
    spark, scala, wanted = compat.spark_version(), scala_line(), []
    if delta:
        built = next(artifact for least, artifact in _DELTA.items() if spark >= least)
        wanted.append("io.delta:delta-spark_" + built.format(scala=scala))
    if s3 and (hadoop := compat.shipped_version("hadoop-client-api")):
        wanted.append(f"org.apache.hadoop:hadoop-aws:{hadoop}")
        wanted.append(f"org.apache.spark:{_COMMITTERS}_{scala}:{'.'.join(map(str, spark))}")
    return wanted


def scala_line() -> str:
    return (compat.shipped_version("scala-library") or "2.13.")[:4]


def site_has(artifact: str, site: Mapping[str, str]) -> bool:
    """Whether this Spark came with such a jar, or its settings name one."""
    named = (value for name, value in site.items() if name.startswith("spark.jars") or "ClassPath" in name)
    return any(artifact in each for each in (*named, *os.listdir(spark_home() / "jars")))


def fetched(packages: list[str], conf: Mapping[str, str]) -> list[str]:
    """The packages' jars. Spark's Ivy fetches each once, and later runs need neither it nor a network."""
    found: list[Path] = []
    for package in packages:
        folder = cache.folder() / package.replace(":", "_")
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            if not (folder / "complete").exists():
                try:
                    _resolve(package, folder, conf)
                except PmivecError:
                    if _COMMITTERS in package:  # Hadoop's own committer is slower, and will do
                        continue
                    raise
                (folder / "complete").touch()
        found += sorted((folder / "jars").glob("*.jar"))
    return list(map(str, found))


def _resolve(package: str, folder: Path, conf: Mapping[str, str]) -> None:
    (folder / "nothing.py").touch()
    # Spark's own Ivy settings try ~/.m2 first, and fail if Maven left a pom there without its jar.
    mirror = os.environ.get("DEFAULT_ARTIFACT_REPOSITORY")
    (folder / "ivy.xml").write_text(_IVY_SETTINGS.format(f"root={quoteattr(mirror)}" if mirror else ""))
    settings = {"spark.jars.ivy": str(folder), "spark.jars.ivySettings": str(folder / "ivy.xml")}
    settings |= {name: conf[name] for name in _MIRROR_SETTINGS if name in conf}
    if groups := _LEFT_OUT.get(package.split(":")[1].partition("_")[0]):
        settings["spark.jars.excludes"] = ",".join(f"{group}:*" for group in groups)
    command = [
        str(spark_home() / "bin" / "spark-submit"),
        "--master",
        "local",
        "--packages",
        package,
    ]
    command += [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    if subprocess.run(
        [*command, str(folder / "nothing.py")], capture_output=True, env=environment
    ).returncode:
        raise PmivecError(
            f"Could not fetch {package} from Maven Central. Check the network, "
            "or name a mirror with --conf spark.jars.repositories=URL."
        )
    shutil.rmtree(folder / "cache", ignore_errors=True)  # a second copy of every jar
    # Other versions of what Spark ships, such as Hadoop and log4j, must not come before its own.
    shipped = {_artifact(jar.name) for jar in (spark_home() / "jars").iterdir()}
    for jar in (folder / "jars").iterdir():
        if _artifact(jar.name.partition("_")[2]) in shipped:
            jar.unlink()


def _artifact(file: str) -> str:
    return re.sub(r"-\d.*", "", file)
