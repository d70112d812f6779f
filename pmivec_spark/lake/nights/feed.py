"""A nightly job's input, called its feed: paths and a filter, in which `{date}` stands for each day."""

import re
from dataclasses import dataclass

from pmivec_spark.errors import NoInputError
from pmivec_spark.job import Data, paths_of
from pmivec_spark.lake.ingest import origins
from pmivec_spark.lake.ingest.reading import lake_settings
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.batch_dates import DATE, fill_date
from pmivec_spark.lake.store.ledger import Batch
from pmivec_spark.read import files
from pmivec_spark.storage.locations import LocalLocation, is_table

# This finds = '{date}' and = DATE '{date}', but not <=, >= or !=.
_DATE_IN_EQUALITY = re.compile(r"""(?<![<>!=])==?\s*(?:date\s*)?['"]\{date\}""", re.IGNORECASE)
# This finds day <= '{date}', day > DATE '{date}' and '{date}' < day.
_DATE_AS_BOUND = re.compile(r"""[<>]=?\s*(date\s*)?['"]\{date\}|\{date\}['"]\s*[<>]""", re.IGNORECASE)
# A path is the same every night up to the first of these: the start of {date}, or a wildcard.
_VARYING_CHARACTER = re.compile(r"[{*?\[]")


@dataclass(frozen=True)
class Feed:
    data: Data
    where: str | None

    @property
    def has_dated_paths(self) -> bool:
        return any(DATE in path for path in paths_of(self.data))

    @property
    def is_dated(self) -> bool:
        """Whether each date has rows of its own, by its paths or by the filter."""
        return self.has_dated_paths or DATE in (self.where or "")

    @property
    def has_disjoint_days(self) -> bool:
        """Whether two dates surely share no rows, since they differ in their paths or in an equality."""
        where = self.where or ""
        return self.has_dated_paths or len(_DATE_IN_EQUALITY.findall(where)) == where.count(DATE)

    @property
    def has_overlapping_days(self) -> bool:
        """Whether two dates surely share rows, since the filter bounds the date on one side only."""
        where = self.where or ""
        return not self.has_dated_paths and where.count(DATE) == 1 and bool(_DATE_AS_BOUND.search(where))

    def data_on(self, day: str) -> Data:
        """The day's paths. A DataFrame is the same on every day."""
        paths = self._paths_on(day)
        return paths if paths else self.data

    def where_on(self, day: str) -> str | None:
        return fill_date(self.where, day)

    def find(self, lake: LakeAccess, day: str) -> files.Inputs:
        """List the day's files. It is a NoInputError if there are none, except for a DataFrame."""
        paths = self._paths_on(day)
        if not paths:
            return files.Inputs()
        settings, _ = lake_settings(lake)
        return files.find(paths, settings, lake.locate, lake.home)

    def has_files(self, lake: LakeAccess, day: str) -> bool:
        try:
            self.find(lake, day)
        except NoInputError:
            return False
        return True

    def could_be_quiet(self, lake: LakeAccess, day: str) -> bool:
        """Whether a day without input may have had no business, and is not a wrong path or half a feed."""
        paths = paths_of(self.data)
        if any(_lacks_its_folder(lake, path) for path in paths):
            return False
        has_files = [Feed(path, self.where).has_files(lake, day) for path in paths]
        return all(has_files) or not any(has_files)

    def has_paths_of(self, batch: Batch) -> bool:
        """Whether the batch was read from the very paths that this feed reads every night."""
        return _was_read_from(batch, paths_of(self.data))

    def gave(self, day: str, batch: Batch) -> bool:
        """Whether the batch was read with this feed's paths and filter, as they are on that day."""
        paths = self._paths_on(day)
        if not paths or not _was_read_from(batch, paths):
            return False
        where = self.where_on(day)
        if batch.file_hashes is None:
            # Format 3 did not record the filter.
            return self.has_dated_paths or where is None
        return batch.filter == origins.hash_filter(where)

    def has_changed_since(self, lake: LakeAccess, day: str, batch: Batch) -> bool:
        """Whether the batch was read from the day's paths, and the files there have changed since."""
        if not batch.files or not _was_read_from(batch, self._paths_on(day)):
            return False
        _, listing_hash = batch.files
        return listing_hash != origins.hash_listing(self.find(lake, day))

    def _paths_on(self, day: str) -> list[str]:
        return [path.replace(DATE, day) for path in paths_of(self.data)]


def _was_read_from(batch: Batch, paths: list[str]) -> bool:
    if not batch.files:
        return False
    paths_hash, _ = batch.files
    return paths_hash == origins.hash_paths(paths)


def _lacks_its_folder(lake: LakeAccess, path: str) -> bool:
    """Whether a dated path is in a local folder that does not exist. An object store has no folders."""
    if DATE not in path or is_table(path):
        return False
    fixed_start = _VARYING_CHARACTER.split(path)[0]
    folder = lake.locate(fixed_start.rpartition("/")[0] or ".")
    return isinstance(folder, LocalLocation) and folder.entry() is None
