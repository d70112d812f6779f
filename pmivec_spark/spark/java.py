"""Finding the Java that Spark will run on."""

import os
import re
import shutil
import subprocess
from typing import NamedTuple

from pmivec_spark.errors import InputError
from pmivec_spark.spark import compat


class Java(NamedTuple):
    program: str
    version: int
    # This is all that `java -version` prints.
    description: str

    @property
    def shares_classes(self) -> bool:
        """Whether this Java has class data sharing, which HotSpot's description then names."""
        return "sharing" in self.description


def check_java() -> Java:
    """Find Java, and refuse to go on without one that the installed Spark can run on."""
    is_spark_4 = compat.spark_version() >= (4,)
    oldest, newest = (17, 21) if is_spark_4 else (8, 17)
    cure = (
        f"Install Java {oldest} to {newest} (such as `apt install openjdk-17-jre-headless`), "
        "or set JAVA_HOME."
    )
    java_home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=os.path.join(java_home, "bin") if java_home else None)
    if java is None:
        where = f"in JAVA_HOME ({java_home})" if java_home else "on the PATH"
        raise InputError(f"Training needs Java, and there is none {where}. {cure}")

    process = subprocess.run([java, "-version"], capture_output=True, text=True, errors="replace")
    description = process.stderr + process.stdout
    version = _major_version(description)
    if version is None:
        raise InputError(f"Training needs Java, and {java} does not run. {cure}")
    if version < oldest:
        raise InputError(f"Java {version} is too old for Spark. {cure}")
    # Spark 3.5's Arrow cannot allocate memory on a newer Java. Spark 4 is free to try one.
    if version > newest and not is_spark_4:
        raise InputError(f"Java {version} is too new for Spark 3.5. {cure}")
    return Java(os.path.abspath(java), version, description)


def _major_version(description: str) -> int | None:
    # Java 8 calls itself 1.8.
    match = re.search(r'version "(?:1\.)?(\d+)', description)
    return int(match[1]) if match else None
