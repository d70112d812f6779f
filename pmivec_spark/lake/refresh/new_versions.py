"""Making a fitted model the lake's next version, or recording that the gate stopped it."""

from typing import NoReturn

from pmivec_spark.config import Settings
from pmivec_spark.errors import GateError
from pmivec_spark.lake.counts import fading
from pmivec_spark.lake.store import ledger
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.ledger import Version
from pmivec_spark.lake.store.publishing import publish
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.read import files
from pmivec_spark.storage.records import key_of

# The ledger remembers this many stopped nights, and a message spells out this many faults.
_REMEMBERED_STOPS = 100
_NAMED_FAULTS = 3


def version_key(lake: LakeAccess, settings: Settings) -> str:
    """A key that is the same whenever a refresh would fit the same model to the same counts."""
    state = lake.state
    weighted_digests = [
        [batch.digest, fading.batch_weight(state, name, batch)]
        for name, batch in state.batches.items()
        if batch.writes
    ]
    model_settings = settings.of_stage("vocabulary", "fit") | {"passes": None}
    attributes = settings.fit.attributes
    attribute_files = files.find([attributes], Settings(), lake.locate).fingerprint() if attributes else None
    return key_of(sorted(weighted_digests), model_settings, attribute_files)


def publish_new_version(
    lake: LakeAccess, settings: Settings, model: StoredModel, folder: str, drift: float | None
) -> int:
    """Publish the model in this folder, with all the changes that wait for it. Returns its number."""
    state = lake.state
    before = lake.stored
    version = Version(
        number=len(state.versions) + 1,
        folder=folder,
        key=version_key(lake, settings),
        published=ledger.now(),
        batches=len(state.batches),
        words=len(model),
        loss=model.record.losses[-1],
        drift=drift,
        date=state.date,
        digest=state.digest,
    )
    lake.change(candidate=None)
    publish(lake, version, model)

    # The ledger names these no more, and no reader of a model needs them.
    if before.totals:
        (lake.home / ledger.TOTALS / before.totals.folder).delete()
    if before.candidate:
        (lake.home / ledger.MODELS / before.candidate).delete()
    return version.number


def waiting_batches(lake: LakeAccess) -> list[str]:
    """The batches that this night has taken in, and that no ledger entry names yet."""
    stored_writes = lake.stored.writes
    names = [name for write, name in lake.state.writes.items() if write not in stored_writes]
    return list(dict.fromkeys(names))


def stop_at_gate(lake: LakeAccess, faults: list[str], blamed: list[str], candidate: str | None) -> NoReturn:
    """Record that the night was stopped, without anything that it would have changed, and raise a GateError.

    `candidate` is the folder of the stopped model, if there is one. It is kept for the user to look at.
    """
    night = {
        "time": ledger.now(),
        "date": lake.night_date,
        "reason": " ".join(faults),
        "batches": waiting_batches(lake),
    }
    earlier_candidate = lake.stored.candidate
    stopped_nights = [*lake.stored.gated, night][-_REMEMBERED_STOPS:]
    lake.commit_only("gate", gated=stopped_nights, candidate=candidate)
    if earlier_candidate:
        (lake.home / ledger.MODELS / earlier_candidate).delete()

    sentences = faults[:_NAMED_FAULTS]
    if len(faults) > _NAMED_FAULTS:
        sentences.append(f"So do {len(faults) - _NAMED_FAULTS:,} more batches.")
    if lake.night_date:
        sentences.append("Nothing of the night was kept. Correct the input, or run it again with --force.")
    else:
        sentences.append(
            "The model was not published. Replace or expire what is wrong, or publish it with --force."
        )
    if candidate:
        sentences.append("`pmivec changes --candidate` shows its model.")
    raise GateError(" ".join(sentences), blamed)
