"""Expiring batches. It only edits the ledger, and so needs no Spark."""

from typing import Any

from pmivec_spark.errors import InputError
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.batch_dates import date_of
from pmivec_spark.lake.store.ledger import Batch, Gap


def expire(lake: LakeAccess, name: str | None, keep: int | None) -> dict[str, Any]:
    state = lake.state
    if (name is None) == (keep is None):
        raise InputError("Say what to expire: either --batch NAME or --keep N.")
    if name is not None and name not in (*state.batches, *state.expired):
        raise no_such_batch(lake, name)
    if name and (batch := state.batches.get(name)) and batch.date:  # so that a retry of its night knows
        lake.change(gaps=state.gaps | {name: Gap(batch.date, "expired", digest=batch.digest)})
    gone = (
        [each for each in state.batches if each == name]
        if keep is None
        else all_but_last(state.batches, keep)
    )
    if gone:
        remaining = {each: batch for each, batch in state.batches.items() if each not in gone}
        lake.commit(f"expire {', '.join(gone)}", batches=remaining, expired=state.expired + gone)
    done = "Expiring" if lake.night else "Expired"
    lake.progress.say(f"{done} {', '.join(gone) or 'nothing'}; {len(lake.state.batches):,} batches remain.")
    return {"expired": gone, "batches": list(lake.state.batches)}


def no_such_batch(lake: LakeAccess, name: str) -> InputError:
    """It suggests no other name, since whoever took the hint would destroy a batch that they did not mean."""
    return InputError(f"The lake {lake.home} has no batch {name!r}. `pmivec history` lists those it has.")


def check_keep(keep: int) -> None:
    if not isinstance(keep, int) or keep < 1:
        raise InputError(f"--keep must be a whole number from 1 up, not {keep!r}.")


def all_but_last(batches: dict[str, Batch], keep: int) -> list[str]:
    """Batches go by date, so that a late one displaces nothing newer. Followed tables never age.

    One without a date keeps its place in the order of first ingest.
    """
    check_keep(keep)
    dates = {name: date_of(name, batch) for name, batch in batches.items() if not batch.source}
    dated = [name for name, date in dates.items() if date]
    dated.sort(key=lambda name: (dates[name], name.replace("-", ""), name))

    # The dated batches fill, in their order, the places that the undated ones leave.
    next_dated = iter(dated)
    oldest_first = [next(next_dated) if date else name for name, date in dates.items()]
    return oldest_first[:-keep]
