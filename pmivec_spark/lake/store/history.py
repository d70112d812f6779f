"""What a lake holds, read without Spark."""

from dataclasses import asdict
from typing import Any

from pmivec_spark.errors import InputError
from pmivec_spark.lake.store import batch_dates, ledger
from pmivec_spark.storage.locations import Location


def not_a_lake(home: Location) -> InputError:
    problem = "is not a pmivec lake" if home.entry() else "does not exist"
    return InputError(f"{home} {problem}. `pmivec ingest` makes a lake.")


def history(home: Location) -> dict[str, Any]:
    if (state := ledger.latest(home)) is None:
        raise not_a_lake(home)
    batches = [
        {
            "batch": name,
            **{what: batch.figures.get(what, 0) for what in ("rows", "tokens")},
            "follows": batch.source,
        }
        for name, batch in state.batches.items()
    ]
    facts = ("published", "batches", "words", "loss", "drift", "date")
    versions = [
        {"version": v.number, **{name: asdict(v)[name] for name in facts}, "vacuumed": v.folder is None}
        for v in state.versions
    ]
    gaps = [
        {"batch": name, "date": gap.date, "status": gap.status}
        for name, gap in batch_dates.gaps(state).items()
    ]
    return {
        "settings": state.settings, "batches": batches, "versions": versions, "current": state.current,
        "half_life_days": state.half_life, "gated": state.gated, "candidate": bool(state.candidate),
        "measures": [{k: v for k, v in each.items() if k != "sample"} for each in state.measures],
        "gaps": gaps,
        "erased": state.erased,
    }  # fmt: skip
