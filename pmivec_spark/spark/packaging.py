"""What spark-submit needs for executors that have only Python: our code, and our libraries.

The libraries are copied from this environment, so executors run the very versions that the driver
does. They need the same Python minor version, operating system and processor family.
"""

import tarfile
import zipfile
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path, PurePath

from packaging.requirements import Requirement

from pmivec_spark.errors import InputError
from pmivec_spark.storage.locations import locate

CODE = "pmivec.zip"
ENVIRONMENT = "pmivec-env.tar.gz"
# Tasks use these extras of ours, which are packed if they are installed.
_EXTRAS_FOR_TASKS = ("fast", "chinese")
_PROVIDED_BY_SPARK = {"pyspark", "py4j"}


def build(out: str) -> list[str]:
    """Write both archives into the folder `out`. Returns the names of the libraries that were packed."""
    folder = locate(out)
    entry = folder.entry()
    if entry and not entry.is_folder:
        raise InputError(f"{folder} is a file. Name a folder with --out.")

    with (folder / CODE).writing() as path:
        _write_code(path)
    # Spark itself needs pandas in order to run an Arrow function.
    requirements = [*(metadata.requires("pmivec") or []), "pandas"]
    libraries = _collect_libraries(requirements, _EXTRAS_FOR_TASKS, {})
    with (folder / ENVIRONMENT).writing() as path:
        _write_libraries(path, libraries.values())
    return sorted(libraries)


def _write_code(path: Path) -> None:
    package = Path(__file__).parents[1]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in sorted(package.rglob("*")):
            if file.suffix in (".py", ".html"):
                archive.write(file, file.relative_to(package.parent))


def _write_libraries(path: Path, libraries: Iterable[metadata.Distribution]) -> None:
    with tarfile.open(path, "w:gz", compresslevel=1, dereference=True) as archive:
        for library in libraries:
            for member in library.files or []:
                source = Path(str(library.locate_file(member)))
                if _is_needed(member) and source.is_file():
                    archive.add(source, member.as_posix())


def _is_needed(member: PurePath) -> bool:
    """Whether a library's file is needed to run it, as its tests, C headers and scripts are not."""
    if "tests" in member.parts:
        # Libraries import helpers from their own tests folders, as numpy 2.2 does.
        return member.suffix == ".py" and not member.name.startswith("test_")
    is_outside_site_packages = ".." in member.parts
    return not is_outside_site_packages and "include" not in member.parts


def _collect_libraries(
    requirements: Iterable[str], extras: Iterable[str], libraries: dict[str, metadata.Distribution]
) -> dict[str, metadata.Distribution]:
    """Add to `libraries` the installed ones that are required, and all that those require. Returns it."""
    for requirement in map(Requirement, requirements):
        name = requirement.name.lower()
        if name in libraries or name in _PROVIDED_BY_SPARK or not _applies(requirement, extras):
            continue
        library = next(iter(metadata.distributions(name=name)), None)
        if library is not None:
            libraries[name] = library
            _collect_libraries(library.requires or [], requirement.extras, libraries)
    return libraries


def _applies(requirement: Requirement, extras: Iterable[str]) -> bool:
    """Whether a requirement holds on this platform, either always or for one of the extras."""
    marker = requirement.marker
    return marker is None or any(marker.evaluate({"extra": extra}) for extra in ("", *extras))
