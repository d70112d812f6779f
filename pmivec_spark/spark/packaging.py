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

CODE, ENVIRONMENT = "pmivec.zip", "pmivec-env.tar.gz"
_OPTIONAL = ("fast", "chinese")  # the extras that tasks use; packed if they are installed
_ON_THE_CLUSTER = {"pyspark", "py4j"}


def build(out: str) -> list[str]:
    """Returns the names of the libraries packed."""
    folder, package = locate(out), Path(__file__).parents[1]
    if (entry := folder.entry()) and not entry.is_folder:
        raise InputError(f"{folder} is a file. Name a folder with --out.")
    with (
        (folder / CODE).writing() as path,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as code,
    ):
        for file in sorted(package.rglob("*")):
            if file.suffix in (".py", ".html"):
                code.write(file, file.relative_to(package.parent))
    libraries = _closure([*(metadata.requires("pmivec") or []), "pandas"], _OPTIONAL, {})
    with (
        (folder / ENVIRONMENT).writing() as path,
        tarfile.open(path, "w:gz", compresslevel=1, dereference=True) as archive,
    ):
        for library in libraries.values():
            for member in library.files or []:
                source = Path(str(library.locate_file(member)))
                if _is_needed(member) and source.is_file():
                    archive.add(source, member.as_posix())
    return sorted(libraries)


def _is_needed(member: PurePath) -> bool:
    """Libraries import helpers from their own tests folders, as numpy 2.2 does, so those are kept."""
    if "tests" in member.parts:
        return member.suffix == ".py" and not member.name.startswith("test_")
    return not {"..", "include"} & set(member.parts)


def _closure(
    requirements: Iterable[str], extras: Iterable[str], found: dict[str, metadata.Distribution]
) -> dict[str, metadata.Distribution]:
    for requirement in map(Requirement, requirements):
        name, marker = requirement.name.lower(), requirement.marker
        applies = marker is None or any(marker.evaluate({"extra": extra}) for extra in ("", *extras))
        if applies and name not in found and name not in _ON_THE_CLUSTER:
            for library in metadata.distributions(name=name):
                found[name] = library
                _closure(library.requires or [], requirement.extras, found)
                break
    return found
