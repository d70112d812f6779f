"""Expiring batches. It only edits the ledger, and so needs no Spark."""

import re
from typing import Any

from ..errors import InputError, did_you_mean
from ..storage.ledger import Batch
from .access import LakeAccess

_DATE = re.compile(r"\d{4}-?\d\d-?\d\d|\d{4}-\d\d$")


def expire(lake: LakeAccess, name: str | None, keep: int | None) -> dict[str, Any]:
    state = lake.state
    if (name is None) == (keep is None):
        raise InputError("Say what to expire: either --batch NAME or --keep N.")
    if name is not None:
        check_known(lake, name)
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


def check_known(lake: LakeAccess, name: str) -> None:
    if name not in lake.state.batches and name not in lake.state.expired:
        hint = did_you_mean(name, lake.state.batches) or " `pmivec history` lists those it has."
        raise InputError(f"The lake {lake.home} has no batch {name!r}.{hint}")


def check_keep(keep: int) -> None:
    if not isinstance(keep, int) or keep < 1:
        raise InputError(f"--keep must be a whole number from 1 up, not {keep!r}.")


def all_but_last(batches: dict[str, Batch], keep: int) -> list[str]:
    """Dates go by date, so that a backfill displaces nothing newer. Followed tables never age."""
    check_keep(keep)
    names = [name for name, batch in batches.items() if not batch.source]
    return (sorted(names, key=lambda name: name.replace("-", "")) if all(map(_DATE.match, names)) else names)[
        :-keep
    ]
