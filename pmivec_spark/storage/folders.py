"""A model's folder. Results go into new subfolders, and replacing the manifest publishes them."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from pmivec_spark.errors import BusyError, InputError, retryable_or
from pmivec_spark.storage import checksums
from pmivec_spark.storage.locations import DRAFT, LocalLocation, Location
from pmivec_spark.storage.records import CountsRecord, ModelRecord, check_format, tables_intact

FORMAT, FORMAT_VERSION = "pmivec-model", 3
MANIFEST = "manifest.json"
# Some stores, Azure's among them, replace a file by deleting it first. This copy stands in meanwhile.
SPARE = ".manifest.json.next"
CHECKPOINT = "checkpoint"
TABLE_MARKER = "_pmivec_table"  # in a folder of Parquet files that a table job wrote
LOCK = ".pmivec.lock"
_RESULT = re.compile(r"(tables|vectors)-[0-9a-f]{12}|checkpoint\.npz")  # the last is of release 0.1
# A folder that has all of these is a lake.
_LAKE_FOLDERS = {"ledger", "counts", "models"}


@dataclass(frozen=True)
class Manifest:
    """`counts` is the latest count, which may be newer than the one that `model` was fitted to."""

    counts: CountsRecord | None = None
    model: ModelRecord | None = None
    writer: str = ""


def read_manifest(home: Location) -> Manifest | None:
    """None if the folder has no manifest of ours."""
    try:
        stored = _manifest_or_spare(home)
        check_format(stored, FORMAT, FORMAT_VERSION, home)
        counts, model = stored["counts"], stored["model"]
        return Manifest(
            counts and CountsRecord(**counts), model and ModelRecord.from_json(model), stored["writer"]
        )
    except InputError:
        raise
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
    except (ValueError, KeyError, TypeError) as error:
        if any(_RESULT.fullmatch(child.location.name) for child in home.children()):
            cure = "Restore it from a copy, or train again into a new folder."
            raise InputError(f"{home / MANIFEST} is damaged. {cure}") from error
        return None


def _manifest_or_spare(home: Location) -> Any:
    for name in (MANIFEST, SPARE) * 2:  # a writer may put the one back, and remove the other, as we look
        with suppress(FileNotFoundError):
            return (home / name).read_json()
    return (home / MANIFEST).read_json()


def holds_results(names: set[str]) -> bool:
    """Whether a folder with these children is a model, a lake or a table that we wrote."""
    is_model = MANIFEST in names and any(map(_RESULT.fullmatch, names))
    return is_model or TABLE_MARKER in names or names >= _LAKE_FOLDERS


def check_unused(home: Location, what: str, allowed: tuple[str, ...] = ()) -> None:
    """Refuse a place that holds anything but our own leftovers."""
    entry, names = home.entry(), [child.location.name for child in home.children()]
    if (entry and not entry.is_folder) or any(
        name not in allowed and not name.startswith(LOCK) and not DRAFT.fullmatch(name) for name in names
    ):
        raise InputError(
            f"{home} exists and is not a pmivec {what}, so it was left alone. Name a new or empty folder."
        )


def check_writable(home: Location) -> None:
    if read_manifest(home) is None:
        check_unused(home, "model")


@contextmanager
def locked(home: Location) -> Iterator[None]:
    """On a local disk, keep other writers out. The lock goes with its process, however that ends."""
    if not isinstance(home, LocalLocation):
        yield
        return
    from filelock import FileLock, Timeout

    created = home.entry() is None
    try:
        os.makedirs(home.uri, exist_ok=True)
        lock = FileLock((home / LOCK).uri).acquire(timeout=0)
    except Timeout as error:
        raise BusyError(f"Another run is writing to {home}. Try again when it has ended.") from error
    except OSError as error:
        lasting = InputError(f"Cannot write to {home}: {error.strerror}. Name another folder.")
        raise retryable_or(error, home, lasting) from error
    with lock:
        try:
            yield
        finally:
            if set(os.listdir(home.uri)) <= {LOCK}:
                (home if created else home / LOCK).delete()


class Folder:
    """A new folder for one run's results, which someone else will publish."""

    checkpoint: Location | None = None

    def __init__(self, home: Location) -> None:
        self.home, self.manifest = home, Manifest()

    def commit(self, **changes: Any) -> None:
        self.manifest = replace(self.manifest, **changes)

    def counts_for(self, key: str | None) -> CountsRecord | None:
        """Whole counts of this key that an earlier run left here."""
        model = self.manifest.model
        for record in filter(None, (self.manifest.counts, model.counts if model else None)):
            if (
                key
                and record.key == key
                and not record.elsewhere
                and tables_intact(record.tables(self.home), record)
            ):
                return record
        return None

    def model_for(self, key: str) -> ModelRecord | None:
        record = self.manifest.model
        return (
            record
            if record
            and record.key == key
            and record.checksums
            and not checksums.changed(self.home / record.folder, record.checksums)
            else None
        )


class ModelFolder(Folder):
    """The right to write to a model's folder."""

    def __init__(self, home: Location) -> None:
        self.home, self.checkpoint = home, home / CHECKPOINT
        self.manifest = replace(read_manifest(home) or Manifest(), writer=uuid.uuid4().hex)
        self._write(self.manifest)

    def commit(self, **changes: Any) -> None:
        if not self._still_ours():
            raise BusyError(f"Another run took over {self.home}, so this one published nothing.")
        self._write(replace(self.manifest, **changes))

    def tidy(self) -> None:
        """Remove results that the manifest does not name. Files that users put here stay."""
        if not self._still_ours():
            return
        counts, model = self.manifest.counts, self.manifest.model
        named = {record.folder for record in (counts, model, model and model.counts) if record}
        for child in self.home.children():
            name = child.location.name
            if DRAFT.fullmatch(name) or (_RESULT.fullmatch(name) and name not in named):
                child.location.delete()
        if not named and (self.home / CHECKPOINT).entry() is None:
            (self.home / MANIFEST).delete()

    def _still_ours(self) -> bool:
        """Remote file systems have no lock, so there the later run takes over and the earlier one stops."""
        stored = read_manifest(self.home)
        if stored is None or stored.writer != self.manifest.writer:
            return False
        self.manifest = stored  # a write that seemed to fail may have gone through
        return True

    def _write(self, manifest: Manifest) -> None:
        stored = {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(manifest)}
        if not isinstance(self.home, LocalLocation) and (self.home / MANIFEST).entry():
            (self.home / SPARE).write_json(stored)
        (self.home / MANIFEST).write_json(stored)
        (self.home / SPARE).delete()
        self.manifest = manifest


@contextmanager
def claimed(home: Location) -> Iterator[ModelFolder]:
    check_writable(home)
    with locked(home):
        folder = ModelFolder(home)
        try:
            yield folder
        finally:
            with suppress(Exception):  # the next run tidies up, and the first failure is the one to show
                folder.tidy()
