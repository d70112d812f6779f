"""The summary of what a lake holds, which `pmivec history` prints. It is read without Spark."""

from typing import Any

from pmivec_spark.lake.store import batch_dates, ledger
from pmivec_spark.lake.store.ledger import Batch, Measures, Version
from pmivec_spark.storage.locations import Location


def read_history(home: Location) -> dict[str, Any]:
    state = ledger.read_state(home)
    gaps = batch_dates.find_gaps(state)
    return {
        "settings": state.settings,
        "batches": [_describe_batch(name, batch) for name, batch in state.batches.items()],
        "versions": [_describe_version(version) for version in state.versions],
        "current": state.current,
        "half_life_days": state.half_life,
        "gated": state.gated,
        "candidate": bool(state.candidate),
        "measures": [_without_sample(measures) for measures in state.measures],
        "gaps": [{"batch": name, "date": gap.date, "status": gap.status} for name, gap in gaps.items()],
        "erased": state.erased,
    }


def _describe_batch(name: str, batch: Batch) -> dict[str, Any]:
    return {
        "batch": name,
        "rows": batch.figures.get("rows", 0),
        "tokens": batch.figures.get("tokens", 0),
        "follows": batch.source,
    }


def _describe_version(version: Version) -> dict[str, Any]:
    return {
        "version": version.number,
        "published": version.published,
        "batches": version.batches,
        "words": version.words,
        "loss": version.loss,
        "drift": version.drift,
        "date": version.date,
        "vacuumed": version.folder is None,
    }


def _without_sample(measures: Measures) -> Measures:
    """The sample is a long fingerprint that means something only to the gate."""
    return {name: value for name, value in measures.items() if name != "sample"}
