"""The extra jars that Delta tables and S3 need. Plain training needs neither.

Spark's own Ivy resolves and downloads them, but once only, into the user's cache. Setting
`spark.jars.packages` would run Ivy at every start: a session with Delta then starts in 7.4 s, against 5.4 s
from this cache (benchmarks/shortcuts.py). It would also bring other versions of libraries that Spark ships,
and fail the run if an optional jar could not be fetched.
"""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock

from pmivec_spark.errors import PmivecError
from pmivec_spark.spark import compat, maven
from pmivec_spark.storage import cache
from pmivec_spark.storage.site import spark_defaults

# From each version of Spark on, this is the Delta that was built for it. Its Python package is not needed.
_DELTA_BY_SPARK = {
    (4, 3): "io.delta:delta-spark_4.3_{scala}:4.5.0",
    (4, 2): "io.delta:delta-spark_4.2_{scala}:4.4.1",
    (4, 1): "io.delta:delta-spark_4.1_{scala}:4.4.1",
    (4, 0, 1): "io.delta:delta-spark_4.0_{scala}:4.4.1",
    (4, 0): "io.delta:delta-spark_{scala}:4.0.0",
    (3, 5, 3): "io.delta:delta-spark_{scala}:3.3.2",
    (3, 5): "io.delta:delta-spark_{scala}:3.2.0",
}
# This artifact lets Spark use an object store's own committer. Hadoop's is slower, but will do without it.
_CLOUD_COMMITTERS = "spark-hadoop-cloud"
# Each artifact asks for these groups, which we have no use for. The committers ask for every cloud's client.
_EXCLUDED_GROUPS = {
    "delta-spark": ["io.unitycatalog"],
    _CLOUD_COMMITTERS: [
        "org.apache.hadoop", "software.amazon.awssdk", "software.amazon.s3.analyticsaccelerator",
        "com.amazonaws", "com.google.cloud.bigdataoss", "org.wildfly.openssl", "org.eclipse.jetty",
        "org.apache.httpcomponents", "com.fasterxml.jackson.core", "com.fasterxml.jackson.dataformat",
        "joda-time", "com.squareup.okhttp3", "com.squareup.okio", "org.spark-project.spark",
    ],
}  # fmt: skip


def coordinates(delta: bool, s3: bool) -> list[str]:
    """List the Maven packages that are needed, in the versions that match the installed Spark and Hadoop."""
    spark_version = compat.spark_version()
    scala = _scala_binary_version()
    packages = []
    if delta:
        template = next(package for oldest, package in _DELTA_BY_SPARK.items() if spark_version >= oldest)
        packages.append(template.format(scala=scala))
    hadoop_version = compat.shipped_version("hadoop-client-api")
    if s3 and hadoop_version:
        packages.append(f"org.apache.hadoop:hadoop-aws:{hadoop_version}")
        packages.append(f"org.apache.spark:{_CLOUD_COMMITTERS}_{scala}:{'.'.join(map(str, spark_version))}")
    return packages


def site_has(artifact: str, conf: Mapping[str, str]) -> bool:
    """Whether this Spark came with a jar of the artifact, or its settings name one."""
    jar_lists = [
        value for name, value in conf.items() if name.startswith("spark.jars") or "ClassPath" in name
    ]
    return any(artifact in text for text in (*jar_lists, *_shipped_jars()))


def fetch(packages: list[str], conf: Mapping[str, str]) -> list[str]:
    """Give the paths of the packages' jars. Only the first call for a package needs a network."""
    paths: list[Path] = []
    for package in packages:
        try:
            paths += _cached_jars(package, conf)
        except PmivecError:
            if _CLOUD_COMMITTERS not in package:
                raise
    return [str(path) for path in paths]


def _cached_jars(package: str, conf: Mapping[str, str]) -> list[Path]:
    folder = cache.folder() / package.replace(":", "_")
    folder.mkdir(parents=True, exist_ok=True)
    marker = folder / "complete"
    with FileLock(folder / "lock"):
        if not marker.exists():
            # The artifact of io.delta:delta-spark_2.12:3.2.0 is delta-spark.
            artifact = package.split(":")[1].partition("_")[0]
            maven.download(package, folder, _EXCLUDED_GROUPS.get(artifact, []), spark_defaults() | dict(conf))
            _prune(folder)
            marker.touch()
    return sorted((folder / "jars").glob("*.jar"))


def _prune(folder: Path) -> None:
    """Delete Ivy's second copy of every jar, and the jars of which Spark ships its own version.

    Another version of Hadoop or log4j must not come before Spark's on the class path.
    """
    shutil.rmtree(folder / "cache", ignore_errors=True)
    shipped = {_artifact_of(name) for name in _shipped_jars()}
    for jar in (folder / "jars").iterdir():
        # Ivy names a jar <group>_<artifact>-<version>.jar.
        name_without_group = jar.name.partition("_")[2]
        if _artifact_of(name_without_group) in shipped:
            jar.unlink()


def _shipped_jars() -> list[str]:
    return os.listdir(compat.spark_home() / "jars")


def _artifact_of(jar_name: str) -> str:
    return re.sub(r"-\d.*", "", jar_name)


def _scala_binary_version() -> str:
    """Give the version that Scala artifacts have in their names, such as 2.13."""
    version = compat.shipped_version("scala-library") or "2.13"
    return ".".join(version.split(".")[:2])
