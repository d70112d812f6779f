"""Expiring batches. It only edits the ledger, and so needs no Spark.

The next refresh takes an expired batch's counts out of the totals, and a later vacuum deletes its files.
"""

from typing import Any

from pmivec_spark.errors import InputError
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.batch_dates import date_of
from pmivec_spark.lake.store.ledger import Batch, Gap


def expire(lake: LakeAccess, name: str | None, keep: int | None) -> dict[str, Any]:
    """Expire either the batch `name`, or all but the last `keep`."""
    if name is not None and keep is None:
        leaving = _expire_by_name(lake, name)
    elif keep is not None and name is None:
        leaving = all_but_last(lake.state.batches, keep)
    else:
        raise InputError("Say what to expire: either --batch NAME or --keep N.")

    names = ", ".join(leaving)
    if leaving:
        remaining = lake.state.batches_without(*leaving)
        lake.commit(f"expire {names}", batches=remaining, expired=lake.state.expired + leaving)
    verb = "Expiring" if lake.night_date else "Expired"
    lake.progress.say(f"{verb} {names or 'nothing'}; {len(lake.state.batches):,} batches remain.")
    return {"expired": leaving, "batches": list(lake.state.batches)}


def _expire_by_name(lake: LakeAccess, name: str) -> list[str]:
    """Returns the batch's name, or nothing if it has expired already."""
    batch = lake.state.batches.get(name)
    if batch is None:
        if name not in lake.state.expired:
            raise no_such_batch(lake, name)
        return []
    if batch.date:
        # The gap tells a retry of the batch's night not to bring the same counts back.
        gap = Gap(batch.date, "expired", digest=batch.digest)
        lake.change(gaps=lake.state.gaps | {name: gap})
    return [name]


def no_such_batch(lake: LakeAccess, name: str) -> InputError:
    """It suggests no other name, since whoever took the hint would destroy a batch that they did not mean."""
    return InputError(f"The lake {lake.home} has no batch {name!r}. `pmivec history` lists those it has.")


def check_keep(keep: int) -> None:
    if not isinstance(keep, int) or keep < 1:
        raise InputError(f"--keep must be a whole number from 1 up, not {keep!r}.")


def all_but_last(batches: dict[str, Batch], keep: int) -> list[str]:
    """The names of the batches that --keep has no room for, oldest first.

    Batches go by date, so that a late one displaces nothing newer. One without a date keeps its place in
    the order of first ingest. A followed table never expires in this way.
    """
    check_keep(keep)
    dates = {name: date_of(name, batch) for name, batch in batches.items() if not batch.source}
    dated_names = [name for name, date in dates.items() if date]
    # Names of one date, such as 2026-01-31T05 and 20260131T06, are compared without their hyphens.
    dated_names.sort(key=lambda name: (dates[name], name.replace("-", ""), name))

    # The dated batches fill, in their order, the places that the undated ones leave.
    next_dated = iter(dated_names)
    oldest_first = [next(next_dated) if date else name for name, date in dates.items()]
    return oldest_first[:-keep]
