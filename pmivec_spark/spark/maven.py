"""Downloading a Maven package and what it depends on, with Spark's own Ivy.

Spark's default Ivy settings would ask Maven Central before any mirror, and wait for an answer for ever. They
also try ~/.m2 first, and fail if Maven left a pom there without its jar. So we write settings of our own.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.sax.saxutils import quoteattr

from pmivec_spark.errors import QUOTED_CHARACTERS, InputError, PmivecError
from pmivec_spark.spark import compat

CONNECT_SECONDS = 10
# A mirror may send nothing until it has fetched a large jar for itself.
READ_SECONDS = 120

_MIRRORS = "spark.jars.repositories"
_IVY_FILE = "spark.jars.ivySettings"
# Without the two properties, Ivy would ask every repository for sources and documentation.
_IVY_SETTINGS = """<ivysettings>
  <property name="ivy.maven.lookup.sources" value="false"/>
  <property name="ivy.maven.lookup.javadoc" value="false"/>
  <settings defaultResolver="in-order"/>
  <timeout-constraints>
    <timeout-constraint name="limited" connectionTimeout="{connect_ms}" readTimeout="{read_ms}"/>
  </timeout-constraints>
  <resolvers><chain name="in-order" returnFirst="true">{resolvers}</chain></resolvers>
</ivysettings>
"""
# Without a root, such a resolver asks Maven Central.
_RESOLVER = '<ibiblio name="{name}" m2compatible="true" timeoutConstraint="limited" {root}/>'

# Ivy runs in another process, and says why it failed only in its log.
_SERVER_FAULT = re.compile(r"(?:Server access error|SERVER ERROR|Host \S+ not found|\[FAILED +\]).*")
_REFUSED_LOGIN = re.compile(r"CLIENT ERROR: (?:Unauthorized|Forbidden|Proxy Authentication).*")
_BAD_CERTIFICATE = "PKIX path"
_NOT_FOUND = re.compile(r"module not found: \S+|\[NOT FOUND +\] \S+")
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/\s]*@")


def download(package: str, folder: Path, excluded_groups: Iterable[str], conf: Mapping[str, str]) -> None:
    """Submit an empty program with --packages, which leaves the package's jars in `folder`/jars."""
    # A mirror's address may hold a password, so our Ivy settings are not kept in the cache.
    with tempfile.TemporaryDirectory(prefix="pmivec-") as scratch:
        empty_program = Path(scratch, "nothing.py")
        empty_program.touch()
        settings = _repository_settings(conf, Path(scratch, "ivy.xml"))
        settings["spark.jars.ivy"] = str(folder)
        if excludes := ",".join(f"{group}:*" for group in excluded_groups):
            settings["spark.jars.excludes"] = excludes

        command = [str(compat.spark_home() / "bin/spark-submit"), "--master", "local", "--packages", package]
        for name, value in settings.items():
            command += ["--conf", f"{name}={value}"]
        command.append(str(empty_program))
        environment = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
        process = subprocess.run(command, capture_output=True, env=environment, text=True, errors="replace")
    if process.returncode != 0:
        raise explain_log(package, process.stdout + process.stderr)


def _repository_settings(conf: Mapping[str, str], our_file: Path) -> dict[str, str]:
    """Give Spark's settings for where to look. Ivy settings of the user's own are used as they are."""
    if _IVY_FILE in conf:
        return {name: conf[name] for name in (_IVY_FILE, _MIRRORS) if name in conf}
    our_file.write_text(ivy_settings(conf), encoding="utf-8")
    # Spark would otherwise add the site's mirrors once more, with no timeout.
    return {_IVY_FILE: str(our_file), _MIRRORS: ""}


def ivy_settings(conf: Mapping[str, str]) -> str:
    """Write settings under which Ivy asks each mirror in turn, and Central only for what they all lack."""
    mirrors = [url.strip() for url in conf.get(_MIRRORS, "").split(",") if url.strip()]
    roots = {f"mirror-{number}": url for number, url in enumerate(mirrors, 1)}
    # Spark lets this variable name a server that takes Central's place.
    roots["central"] = os.environ.get("DEFAULT_ARTIFACT_REPOSITORY", "")
    resolvers = [
        _RESOLVER.format(name=name, root=f"root={quoteattr(url)}" if url else "")
        for name, url in roots.items()
    ]
    return _IVY_SETTINGS.format(
        connect_ms=CONNECT_SECONDS * 1000, read_ms=READ_SECONDS * 1000, resolvers="".join(resolvers)
    )


def explain_log(package: str, log: str) -> PmivecError:
    """Quote why Ivy failed. The error invites a retry unless the user must put something right first."""
    log = _PASSWORD_IN_URL.sub("", log)

    def because(reason: str) -> str:
        return f"Could not fetch {package}: {reason[:QUOTED_CHARACTERS].rstrip('. ')}."

    name_a_mirror = f"a mirror of Maven Central with --conf {_MIRRORS}=URL"
    if match := _REFUSED_LOGIN.search(log):
        return InputError(f"{because(match[0])} Put your credentials in a file that {_IVY_FILE} names.")
    if match := _SERVER_FAULT.search(log):
        if _BAD_CERTIFICATE in match[0]:
            return InputError(f"{because(match[0])} Add the server's certificate to Java's trust store.")
        return PmivecError(
            f"{because(match[0])} Check the network and run it again, or name {name_a_mirror}."
        )
    if match := _NOT_FOUND.search(log):
        return InputError(f"{because(match[0])} Name {name_a_mirror}, or check the one that is named.")

    # The lines of a stack trace are indented.
    messages = [line for line in log.splitlines() if line.strip() and not line.startswith("\t")]
    reason = messages[-1] if messages else "spark-submit failed"
    return PmivecError(f"{because(reason)} Put that right, and run it again.")
