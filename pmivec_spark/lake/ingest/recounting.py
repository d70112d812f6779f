"""The refusal of a night whose input has rows that another batch has counted already."""

from pmivec_spark.config import names_today
from pmivec_spark.errors import InputError
from pmivec_spark.job import paths_of
from pmivec_spark.lake.nights.feed import Feed, file_hashes, filter_hash
from pmivec_spark.lake.store.batch_dates import DATE
from pmivec_spark.lake.store.ledger import Batch
from pmivec_spark.read.files import Inputs


def check_new_rows(feed: Feed, day: str, found: Inputs, others: dict[str, Batch], is_named: bool) -> None:
    """`others` are the batches that will be live beside this one. `is_named` says that --batch was given.

    The same paths pass only with --batch, and the gate then looks for a file that merely grew.
    """
    where = feed.where_on(day)
    if names_today(where):
        return
    files = file_hashes(found)
    for name, batch in reversed(others.items()):
        if not is_named and not feed.is_dated and feed.gave(day, batch):
            raise InputError(
                f"The batch {name!r} was read from {', '.join(paths_of(feed.data))} too, so its rows would "
                f"count twice. Put {DATE} in the input or in --where, or --follow a Delta table. "
                f"If each night overwrites it with new rows, add --batch '{DATE}'."
            )
        if feed.has_overlapping_days and batch.date and feed.gave(batch.date, batch):
            raise InputError(
                f"--where bounds {DATE} on one side only, so rows of the batch {name!r} would count twice. "
                f"Choose one day's rows, as with = '{DATE}'."
            )
        counted = files.keys() & (batch.file_hashes or "").split()
        if counted and batch.filter == filter_hash(where):
            raise InputError(
                f"The batch {name!r} has counted {files[min(counted)]} already, and its rows would count "
                f"twice. Give each night only its own files, as with {DATE} in every input."
            )
