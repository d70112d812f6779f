"""A nightly job's input: paths and a filter, in which `{date}` stands for each day."""

import hashlib
import json
import re
from dataclasses import dataclass

from pmivec_spark.errors import NoInputError
from pmivec_spark.job import Data, paths_of
from pmivec_spark.lake.ingest.reading import lake_settings
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.batch_dates import DATE
from pmivec_spark.lake.store.ledger import Batch
from pmivec_spark.read import files
from pmivec_spark.storage.locations import LocalLocation, is_table

_REMEMBERED_FILES = 256  # of a batch; enough to tell when a folder is read again
_DATE_AS_A_BOUND = re.compile(r"""[<>]=?\s*(date\s*)?['"]\{date\}|\{date\}['"]\s*[<>]""", re.IGNORECASE)


@dataclass(frozen=True)
class Feed:
    data: Data
    where: str | None

    @property
    def has_dated_paths(self) -> bool:
        return any(DATE in path for path in paths_of(self.data))

    @property
    def is_dated(self) -> bool:
        return self.has_dated_paths or DATE in (self.where or "")

    @property
    def has_disjoint_days(self) -> bool:
        """Whether two dates surely share no rows, since they differ in their paths or in an equality."""
        equalities = re.findall(r"(?<![<>!=])==?\s*(?:date\s*)?['\"]\{date\}", (self.where or "").lower())
        return self.has_dated_paths or len(equalities) == (self.where or "").count(DATE)

    @property
    def has_overlapping_days(self) -> bool:
        """Whether two dates surely share rows, since the filter bounds the date on one side only."""
        where = self.where or ""
        return not self.has_dated_paths and where.count(DATE) == 1 and bool(_DATE_AS_A_BOUND.search(where))

    def has_paths_of(self, batch: Batch) -> bool:
        """Whether the batch was read from the very paths that this feed reads every night."""
        return bool(batch.files and batch.files[0] == short_hash(paths_of(self.data)))

    def data_on(self, day: str) -> Data:
        return [path.replace(DATE, day) for path in paths_of(self.data)] or self.data

    def where_on(self, day: str) -> str | None:
        return with_date(self.where, day)

    def find(self, lake: LakeAccess, day: str) -> files.Inputs:
        """Raises NoInputError if the day has no files. A DataFrame has none to find."""
        if not (paths := paths_of(self.data_on(day))):
            return files.Inputs()
        return files.find(paths, lake_settings(lake)[0], lake.locate, lake.home)

    def has_files(self, lake: LakeAccess, day: str) -> bool:
        try:
            self.find(lake, day)
        except NoInputError:
            return False
        return True

    def could_be_quiet(self, lake: LakeAccess, day: str) -> bool:
        """Whether a day without input may have had no business, and is not a wrong path or half a feed."""
        paths = paths_of(self.data)
        for path in (path for path in paths if DATE in path and not is_table(path)):
            fixed_start = re.split(r"[{*?\[]", path)[0]
            folder = lake.locate(fixed_start.rpartition("/")[0] or ".")
            if isinstance(folder, LocalLocation) and folder.entry() is None:
                return False
        return len({Feed(path, self.where).has_files(lake, day) for path in paths}) <= 1

    def gave(self, day: str, batch: Batch) -> bool:
        """Whether the batch was read from this feed's paths and filter, as they are on that day."""
        paths, where = paths_of(self.data_on(day)), self.where_on(day)
        if not (paths and batch.files) or batch.files[0] != short_hash(paths):
            return False
        if batch.file_hashes is None:  # format 3 did not record the filter
            return self.has_dated_paths or where is None
        return batch.filter == filter_hash(where)


def with_date(where: str | None, day: str | None) -> str | None:
    """The filter with the day in place of `{date}`. An ingest by hand has no day."""
    return where.replace(DATE, day) if where and day else where


def short_hash(value: object) -> str:
    """The same in every release."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def filter_hash(where: str | None) -> str | None:
    return where and short_hash(where)


def files_key(paths: list[str], found: files.Inputs) -> list[str]:
    return [short_hash(paths), short_hash(found.fingerprint())]


def file_hashes(found: files.Inputs) -> dict[str, str]:
    """Each file's address, under a hash that changes when the file does."""
    return {short_hash(file): file[0] for file in found.fingerprint() if file[1]}


def remembered_hashes(found: files.Inputs | None) -> str:
    return " ".join(sorted(file_hashes(found))[:_REMEMBERED_FILES]) if found else ""
