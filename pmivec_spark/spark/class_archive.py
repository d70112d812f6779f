"""An archive of parsed Java classes, from which Spark's JVMs start sooner.

Much of a JVM's start goes into reading thousands of classes from jars. Java can map them from an archive
instead, which it calls class data sharing. The user's cache has a folder for each Java and Spark:

    class-path       the jars, in the order that a JVM reported them
    loaded-*.txt     the classes that one recent JVM loaded
    archived.txt     the classes that were last put into the archive
    classes.jsa      the archive

Building the archive takes as long as several starts. A run does so before it starts Spark, and only after a
few JVMs have each loaded many classes that the archive lacks. So a machine that lives for one run never pays.

Nothing depends on the archive. Java checks it against itself and the jars, and ignores one that does not fit.
"""

import os
import re
import subprocess
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from pmivec_spark.spark import compat
from pmivec_spark.spark.java import Java
from pmivec_spark.storage import cache
from pmivec_spark.storage.locations import LocalLocation

# A JVM started slowly if the archive lacked this many of the classes and lambdas that it loaded.
_MANY_CLASSES = 2000
_SLOW_STARTS_BEFORE_BUILDING = 3
_BUILD_TIMEOUT_SECONDS = 180
# Older versions of Java cannot archive lambdas, of which Spark has thousands.
_OLDEST_JAVA = 17
# A user's own options may conflict with ours, and another class path would need an archive of its own.
_JVM_SETTING = re.compile(r"spark\.(driver|executor)\.\w*(JavaOptions|ClassPath)")
_JVM_VARIABLES = (
    "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "SPARK_SUBMIT_OPTS",
    "SPARK_DIST_CLASSPATH", "HADOOP_CONF_DIR", "YARN_CONF_DIR",
)  # fmt: skip
# A path with other characters might not survive Spark's and Java's parsing of options.
_PLAIN_PATH = re.compile(r"[\w/.@+-]+", re.ASCII)
# In newer versions of Java, a class's line ends with a number that means something only within its own list.
_CLASS_NUMBER = re.compile(r" id: \d+$", re.MULTILINE)


class ClassArchive:
    """The folder of the archive for one Java and one Spark."""

    def __init__(self, java: Java, folder: Path) -> None:
        self._java = java
        self._folder = folder
        self._archive = folder / "classes.jsa"
        self._archived_list = folder / "archived.txt"
        self._class_path = folder / "class-path"

    @classmethod
    def find(cls, java: Java, settings: Mapping[str, str]) -> "ClassArchive | None":
        """Find or make the folder for a JVM with these settings. Returns None if it is to have no archive."""
        if os.environ.get("PMIVEC_CLASS_ARCHIVE") == "off":
            return None
        if java.version < _OLDEST_JAVA or not java.shares_classes or _is_customized(settings):
            return None
        folder = cache.private_folder("classes", _describe_installation(java))
        if folder is None or not _PLAIN_PATH.fullmatch(str(folder)):
            return None
        return cls(java, folder)

    def jvm_options(self) -> str:
        """Give the options with which a JVM uses the archive, and lists the classes that it loads."""
        # Java puts its process id in place of %p, so that several JVMs can share these options.
        options = f"-XX:DumpLoadedClassList={self._folder}/loaded-{uuid.uuid4().hex}-%p.txt"
        if self._archive.exists():
            options += f" -XX:SharedArchiveFile={self._archive}"
        return options

    def note_class_path(self, class_path: str) -> None:
        with suppress(OSError), LocalLocation(str(self._class_path)).writing(durable=False) as draft:
            draft.write_text(class_path, "utf-8")

    def update(self, say: Callable[[str], None]) -> None:
        """Build the archive if it is due. A run goes on without that if another is at it, or on any fault."""
        with suppress(OSError), FileLock(self._folder / "lock", timeout=0):
            archived = _read_list(self._archived_list) if self._archived_list.exists() else []
            slow_starts = self._find_slow_starts(set(archived))
            if len(slow_starts) < _SLOW_STARTS_BEFORE_BUILDING:
                return

            # A dict drops repeats and keeps the order of loading.
            wanted = dict.fromkeys(archived)
            for loaded_list in slow_starts:
                wanted |= dict.fromkeys(_read_list(loaded_list))
                loaded_list.unlink()
            say(f"Archiving Spark's classes in {self._folder}, so that later runs start sooner.")
            self._build(list(wanted))

    def _find_slow_starts(self, archived: set[str]) -> list[Path]:
        """Give the lists of the JVMs that started slowly, and delete the other lists."""
        slow_starts = []
        for loaded_list in sorted(self._folder.glob("loaded-*.txt")):
            missing = set(_read_list(loaded_list)) - archived
            if len(missing) >= _MANY_CLASSES:
                slow_starts.append(loaded_list)
            else:
                loaded_list.unlink()
        return slow_starts

    def _build(self, classes: list[str]) -> None:
        class_path = self._class_path.read_text("utf-8")
        with LocalLocation(str(self._archived_list)).writing() as class_list:
            class_list.write_text("".join(f"{name}\n" for name in classes), "utf-8")
            # The list is stored even if Java fails, so that later runs do not try the same again.
            with suppress(OSError, subprocess.SubprocessError):
                self._dump(class_list, class_path)

    def _dump(self, class_list: Path, class_path: str) -> None:
        """Have Java write a new archive. JVMs that are running keep the old one, which they have mapped."""
        with LocalLocation(str(self._archive)).writing() as archive:
            archive_option = f"-XX:SharedArchiveFile={archive}"
            list_option = f"-XX:SharedClassListFile={class_list}"
            self._run_java("-Xshare:dump", list_option, archive_option, "-cp", _respell_repeats(class_path))
            # An archive that Java ignores is worse than none, since it displaces Java's own.
            self._run_java("-Xshare:on", archive_option, "-cp", class_path, "-version")
            # Java makes the file read-only, and it has yet to be opened and flushed to the disk.
            archive.chmod(0o600)

    def _run_java(self, *arguments: str) -> None:
        command = [self._java.program, *arguments]
        subprocess.run(
            command, cwd=self._folder, capture_output=True, check=True, timeout=_BUILD_TIMEOUT_SECONDS
        )


def _respell_repeats(class_path: str) -> str:
    """Write the second mention of jars/a.jar as jars/./a.jar.

    Spark 4 names one jar twice. Java 21 would leave the repeat out of the archive's class path, and then
    refuse the archive because that differs from Spark's.
    """
    entries: list[str] = []
    for entry in class_path.split(os.pathsep):
        folder, name = os.path.split(entry)
        entries.append(os.path.join(folder, ".", name) if entry in entries else entry)
    return os.pathsep.join(entries)


def _is_customized(settings: Mapping[str, str]) -> bool:
    """Whether the JVM may have other options or another class path than Spark alone gives it."""
    has_setting = any(_JVM_SETTING.fullmatch(name) for name in settings)
    has_variable = any(os.environ.get(name) for name in _JVM_VARIABLES)
    return has_setting or has_variable or not compat.is_plain_pip_install()


def _describe_installation(java: Java) -> str:
    """Describe what Java checks an archive against, so that an upgrade leads to a new archive."""
    jars = sorted((compat.spark_home() / "jars").glob("*.jar"))
    lines = [f"{file} {file.lstat().st_mtime_ns}" for file in [Path(java.program).resolve(), *jars]]
    return "\n".join([java.description, *lines])


def _read_list(file: Path) -> list[str]:
    """Read a list of classes, without those that came from outside the class path."""
    text = _CLASS_NUMBER.sub("", file.read_text("utf-8", "replace"))
    # A JVM that is running, or was killed, may have written only a part of its last line.
    whole_lines = text.split("\n")[:-1]
    return [line for line in whole_lines if " source: " not in line]
