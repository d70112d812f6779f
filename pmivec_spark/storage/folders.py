"""A model's folder. Results go into new subfolders, and replacing the manifest publishes them.

    model/
      manifest.json           names the subfolders that are current
      tables-3f2a9c01b7de/    the counts: the vocabulary and the PMI table
      vectors-81d04e6a52fc/   the vectors, and the other files that queries read
      checkpoint/             the state of a fit that has not finished

A published subfolder never changes. So a reader sees either the old model or the new one, and a killed run
leaves only a subfolder that no manifest names, which the next run removes.
"""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from pmivec_spark.errors import BusyError, InputError, retryable_or
from pmivec_spark.storage import checksums
from pmivec_spark.storage.drafts import DRAFT
from pmivec_spark.storage.locations import LocalLocation, Location
from pmivec_spark.storage.records import CountsRecord, ModelRecord, check_format, tables_intact

FORMAT = "pmivec-model"
FORMAT_VERSION = 5
MANIFEST = "manifest.json"
# Some stores, Azure's among them, replace a file by deleting it first. This copy stands in meanwhile.
SPARE_MANIFEST = ".manifest.json.next"
CHECKPOINT = "checkpoint"
# This file marks a folder of Parquet files as one that a table job wrote.
TABLE_MARKER = "_pmivec_table"
LOCK = ".pmivec.lock"
# These are the names of a run's results. Release 0.1 kept its checkpoint in checkpoint.npz.
_RESULT_NAME = re.compile(r"(tables|vectors)-[0-9a-f]{12}|checkpoint\.npz")
# A folder that has all of these is a lake.
_LAKE_FOLDERS = {"ledger", "counts", "models"}


@dataclass(frozen=True)
class Manifest:
    """What a model's folder has published."""

    # These are the latest counts, which may be newer than those that `model` was fitted to.
    counts: CountsRecord | None = None
    model: ModelRecord | None = None
    # This is a random id of the run that last claimed the folder.
    writer: str = ""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Manifest":
        counts = CountsRecord(**stored["counts"]) if stored["counts"] else None
        model = ModelRecord.from_json(stored["model"]) if stored["model"] else None
        return cls(counts, model, stored["writer"])

    @property
    def subfolders(self) -> set[str]:
        """The subfolders that hold what is published."""
        names = set()
        if self.counts:
            names.add(self.counts.folder)
        if self.model:
            names.add(self.model.folder)
            names.add(self.model.counts.folder)
        return names


def read_manifest(home: Location) -> Manifest | None:
    """Read a folder's manifest. Returns None if it has none, or only another program's."""
    try:
        stored = _read_manifest_or_spare(home)
        check_format(stored, FORMAT, FORMAT_VERSION, home)
        return Manifest.from_json(stored)
    except InputError:
        # It is also a ValueError, but it already names its cause.
        raise
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
    except (ValueError, KeyError, TypeError) as error:
        if any(_RESULT_NAME.fullmatch(child.location.name) for child in home.children()):
            cure = "Restore it from a copy, or train again into a new folder."
            raise InputError(f"{home / MANIFEST} is damaged. {cure}") from error
        return None


def _read_manifest_or_spare(home: Location) -> Any:
    # Between two of our reads, a writer may put the manifest back and remove the spare. So we look again.
    for name in (MANIFEST, SPARE_MANIFEST, MANIFEST, SPARE_MANIFEST):
        with suppress(FileNotFoundError):
            return (home / name).read_json()
    return (home / MANIFEST).read_json()


def holds_results(names: set[str]) -> bool:
    """Whether a folder with these children is a model, a lake or a table that we wrote."""
    is_model = MANIFEST in names and any(_RESULT_NAME.fullmatch(name) for name in names)
    return is_model or TABLE_MARKER in names or names >= _LAKE_FOLDERS


def check_unused(home: Location, what: str, allowed: tuple[str, ...] = ()) -> None:
    """Refuse a place that holds anything but the `allowed` names and what a killed run may have left."""
    entry = home.entry()
    is_file = entry is not None and not entry.is_folder
    names = [child.location.name for child in home.children()]
    foreign_names = [name for name in names if name not in allowed and not _is_leftover(name)]
    if is_file or foreign_names:
        raise InputError(
            f"{home} exists and is not a pmivec {what}, so it was left alone. Name a new or empty folder."
        )


def _is_leftover(name: str) -> bool:
    return name.startswith(LOCK) or DRAFT.fullmatch(name) is not None


def check_writable(home: Location) -> None:
    """Refuse to write a model anywhere but into an empty folder or over another model."""
    if read_manifest(home) is None:
        check_unused(home, "model")


@contextmanager
def locked(home: Location) -> Iterator[None]:
    """On a local disk, keep other writers out. The lock goes with its process, however that ends."""
    if not isinstance(home, LocalLocation):
        yield
        return
    from filelock import FileLock, Timeout

    is_new_folder = home.entry() is None
    lock_file = home / LOCK
    try:
        os.makedirs(home.uri, exist_ok=True)
        lock = FileLock(lock_file.uri).acquire(timeout=0)
    except Timeout as error:
        raise BusyError(f"Another run is writing to {home}. Try again when it has ended.") from error
    except OSError as error:
        unwritable = InputError(f"Cannot write to {home}: {error.strerror}. Name another folder.")
        raise retryable_or(error, home, unwritable) from error

    with lock:
        try:
            yield
        finally:
            # A run that wrote nothing leaves nothing behind.
            if set(os.listdir(home.uri)) <= {LOCK}:
                leftover = home if is_new_folder else lock_file
                leftover.delete()


class Folder:
    """A new folder for one run's results. Its manifest stays in memory, for someone else to publish."""

    # A fit keeps its state here, if it can be resumed.
    checkpoint: Location | None = None

    def __init__(self, home: Location) -> None:
        self.home = home
        self.manifest = Manifest()

    def commit(self, **changes: Any) -> None:
        """Record finished results, which are given as fields of the manifest."""
        self.manifest = replace(self.manifest, **changes)

    def counts_for(self, key: str | None) -> CountsRecord | None:
        """Find intact counts with this key that an earlier run left here, so that counting is skipped."""
        if not key:
            return None
        candidates = [self.manifest.counts]
        if self.manifest.model:
            candidates.append(self.manifest.model.counts)
        for record in candidates:
            if record is None or record.key != key or record.elsewhere:
                continue
            if tables_intact(record.tables(self.home), record):
                return record
        return None

    def model_for(self, key: str) -> ModelRecord | None:
        """Find an intact model with this key that an earlier run left here, so that fitting is skipped."""
        record = self.manifest.model
        if record is None or record.key != key or not record.checksums:
            return None
        if checksums.changed_files(self.home / record.folder, record.checksums):
            return None
        return record


class ModelFolder(Folder):
    """A model's folder that this run has claimed, by writing its own id into the manifest.

    Remote file systems have no lock. There a later run takes the folder over, and the earlier one stops
    when it next finds another id in the manifest.
    """

    def __init__(self, home: Location) -> None:
        super().__init__(home)
        self.checkpoint = home / CHECKPOINT
        published = read_manifest(home) or Manifest()
        self._write(replace(published, writer=uuid.uuid4().hex))

    def commit(self, **changes: Any) -> None:
        if not self._confirm_claim():
            raise BusyError(f"Another run took over {self.home}, so this one published nothing.")
        self._write(replace(self.manifest, **changes))

    def tidy(self) -> None:
        """Remove drafts, and results that the manifest does not name. Files that users put here stay."""
        if not self._confirm_claim():
            return
        published = self.manifest.subfolders
        for child in self.home.children():
            name = child.location.name
            is_unpublished_result = _RESULT_NAME.fullmatch(name) and name not in published
            if is_unpublished_result or DRAFT.fullmatch(name):
                child.location.delete()
        if not published and (self.home / CHECKPOINT).entry() is None:
            (self.home / MANIFEST).delete()

    def _confirm_claim(self) -> bool:
        """Read the manifest again, and return whether it still has this run's id."""
        stored = read_manifest(self.home)
        if stored is None or stored.writer != self.manifest.writer:
            return False
        # A write that seemed to fail may have gone through, so the stored manifest is the one to trust.
        self.manifest = stored
        return True

    def _write(self, manifest: Manifest) -> None:
        stored = {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(manifest)}
        manifest_file = self.home / MANIFEST
        spare_file = self.home / SPARE_MANIFEST
        if not isinstance(self.home, LocalLocation) and manifest_file.entry():
            spare_file.write_json(stored)
        manifest_file.write_json(stored)
        spare_file.delete()
        self.manifest = manifest


@contextmanager
def claimed(home: Location) -> Iterator[ModelFolder]:
    """Claim a model's folder for one run, and tidy it when the run ends, however it ends."""
    check_writable(home)
    with locked(home):
        folder = ModelFolder(home)
        try:
            yield folder
        finally:
            # The next run tidies up too, and the first failure is the one to show.
            with suppress(Exception):
                folder.tidy()
