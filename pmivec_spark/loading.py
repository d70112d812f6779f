"""Open a stored model, whether the path is a model's own folder or a lake."""

from pmivec_spark.errors import InputError
from pmivec_spark.lake.store import ledger
from pmivec_spark.lake.store.versions import published_version
from pmivec_spark.model.published import Published, open_published, published_in_folder
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage.folders import read_manifest
from pmivec_spark.storage.locations import Location


def open_model(home: Location, version: int | str | None = None) -> StoredModel:
    """Only a lake has a `version`: a number, "candidate", or None for the current one."""
    return open_published(home, version, _find_in_folder_or_lake)


def _find_in_folder_or_lake(home: Location, version: int | str | None) -> Published:
    manifest = read_manifest(home)
    if manifest is not None:
        return published_in_folder(home, manifest.model, version)
    state = ledger.latest(home)
    if state is not None:
        return published_version(home, state, version)
    problem = "is not a pmivec model or lake" if home.entry() else "does not exist"
    raise InputError(f"{home} {problem}. Name the folder that `pmivec train` wrote with --out.")
