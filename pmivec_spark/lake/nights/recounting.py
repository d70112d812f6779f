"""The refusal of a night whose input has rows that another batch has counted already."""

from pmivec_spark.config import names_today
from pmivec_spark.errors import InputError
from pmivec_spark.job import paths_of
from pmivec_spark.lake.ingest import origins
from pmivec_spark.lake.nights.feed import Feed
from pmivec_spark.lake.store.batch_dates import DATE
from pmivec_spark.lake.store.ledger import Batch
from pmivec_spark.read.files import Inputs


def refuse_recounted_rows(
    feed: Feed, day: str, inputs: Inputs, other_batches: dict[str, Batch], has_batch_flag: bool
) -> None:
    """`other_batches` are those that will be live beside the day's.

    The same paths pass only with --batch, and the gate then looks for a file that merely grew.
    """
    where = feed.where_on(day)
    # A filter such as `day = current_date()` takes other rows from the same input each night.
    if names_today(where):
        return
    addresses = origins.addresses_by_hash(inputs)
    for name, batch in reversed(other_batches.items()):
        if not has_batch_flag and not feed.is_dated and feed.gave(day, batch):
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
        shared_hashes = addresses.keys() & (batch.file_hashes or "").split()
        if shared_hashes and batch.filter == origins.hash_filter(where):
            raise InputError(
                f"The batch {name!r} has counted {addresses[min(shared_hashes)]} already, and its rows would "
                f"count twice. Give each night only its own files, as with {DATE} in every input."
            )
