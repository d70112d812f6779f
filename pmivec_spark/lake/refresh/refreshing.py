"""A refresh, which turns a lake's batches into its next published version.

1. Stop if nothing is new (`up_to_date.py`).
2. Judge the new batches by their counts (`gate.py`).
3. Update the running totals, and fit a model in the coordinates of the current one (`refitting.py`).
4. Judge that model by its drift and its loss.
5. Publish it, or record that the gate stopped it (`new_versions.py`).

The ledger changes only in the last step. Until then, the new totals and model are folders that nothing names.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from pmivec_spark import config
from pmivec_spark.config import Settings
from pmivec_spark.errors import DivergedError, InputError
from pmivec_spark.lake.counts import fading, totals_stage
from pmivec_spark.lake.ingest import reading
from pmivec_spark.lake.limits import GateLimits
from pmivec_spark.lake.refresh import gate
from pmivec_spark.lake.refresh.movement import Movement, measure_movement
from pmivec_spark.lake.refresh.new_versions import publish_new_version, stop_at_gate, waiting_batches
from pmivec_spark.lake.refresh.refitting import fit_model
from pmivec_spark.lake.refresh.refresh_settings import refresh_settings_of
from pmivec_spark.lake.refresh.up_to_date import is_up_to_date, keep_current_version, rollback_stands
from pmivec_spark.lake.store import delta_tables, ledger
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.batch_dates import date_of
from pmivec_spark.lake.store.ledger import Totals
from pmivec_spark.model.model_files import open_record
from pmivec_spark.model.stored import StoredModel


@dataclass(frozen=True)
class Refresh:
    """What a user asks of a refresh, beside the settings of the fit."""

    limits: GateLimits
    # Whether to fit from a random start, and take only the coordinates from the current model.
    cold: bool
    # The half-life in days. 0 turns fading off, and None leaves it as the lake has it.
    half_life: float | None
    # The date at which the batches' ages are taken.
    date: str | None

    @classmethod
    def of(cls, limits: GateLimits, cold: bool, half_life: object, date: object = None) -> "Refresh":
        """Check a half-life and a date as the user gave them."""
        checked_date = None if date is None else fading.checked_date(date, "--date")
        days = None if half_life is None else fading.half_life_in_days(half_life)
        return cls(limits, cold, days, checked_date)


class _Candidate(NamedTuple):
    """A model and its totals, each in a folder called `name`, before the gate has passed them."""

    name: str
    model: StoredModel
    totals: Totals
    turnover: float
    movement: Movement


def refresh(lake: LakeAccess, asked: Refresh) -> dict[str, Any]:
    """Returns the summary that the command prints. A model that the gate stops raises a GateError."""
    if not lake.state.writes:
        raise InputError(f"The lake {lake.home} has no counts. Add a batch with `pmivec ingest`.")
    delta_tables.verify_batch_files(lake.home, lake.state)
    current = open_record(*lake.state.find_model(lake.home)) if lake.state.current else None
    settings = refresh_settings_of(lake, current, asked.cold)
    _set_fading(lake, asked)

    if current and not asked.cold:
        if rollback_stands(lake, current):
            lake.progress.say("Nothing is new since the rollback, so it stands.")
            return keep_current_version(lake)
        if is_up_to_date(lake, settings, current):
            return keep_current_version(lake)

    with lake.progress.stage("gate"):
        judgement = gate.judge(lake, settings, current)
    faults = [] if asked.limits.force else list(judgement.faults.values())
    blamed = list(judgement.faults) if faults else waiting_batches(lake)

    # Faulty batches are fitted too, so that the user can see what they would do to the model.
    try:
        candidate = _fit_candidate(lake, settings, current, asked.cold)
    except (DivergedError, InputError) as error:
        if faults or isinstance(error, DivergedError):
            stop_at_gate(lake, faults or [str(error)], blamed, None)
        raise

    if not faults and not asked.limits.force:
        faults = _faults_of_model(asked.limits, candidate, current, judgement.predicts_new_batches)
    if faults:
        (lake.home / ledger.TOTALS / candidate.name).delete()
        stop_at_gate(lake, faults, blamed, candidate.name)

    columns = reading.remembered_reading(lake, current)
    lake.change(totals=candidate.totals, measures=judgement.measures, reading=columns, rolled_back=[])
    number = publish_new_version(lake, settings, candidate.model, candidate.name, candidate.movement.drift)
    return _summarize(lake, number, candidate)


def _set_fading(lake: LakeAccess, asked: Refresh) -> None:
    """Set the half-life and the date that decide each batch's weight."""
    state = lake.state
    half_life = state.half_life
    if asked.half_life is not None:
        half_life = asked.half_life or None
    lake.change(half_life=half_life, date=fading.run_date(state, asked.date))

    undated = [name for name, batch in state.batches.items() if not date_of(name, batch)]
    if half_life and undated:
        lake.progress.warn(
            f"The batch {undated[0]!r} has no date, and does not fade. Nor does any other like it."
        )


def _fit_candidate(
    lake: LakeAccess, settings: Settings, current: StoredModel | None, cold: bool
) -> _Candidate:
    """Update the totals and fit a model to them. If that fails or is interrupted, neither is left behind."""
    name = lake.state.new_name()
    next_version = len(lake.state.versions) + 1
    try:
        with lake.progress.stage("totals"):
            summed = totals_stage.update_totals(lake, settings)
            totals = totals_stage.store_totals(lake, summed, settings, name, next_version)
        model = fit_model(lake, settings, summed, current, cold, name)
        return _Candidate(name, model, totals, summed.turnover, measure_movement(model, current))
    except BaseException:
        (lake.home / ledger.MODELS / name).delete()
        (lake.home / ledger.TOTALS / name).delete()
        raise


def _faults_of_model(
    limits: GateLimits, candidate: _Candidate, current: StoredModel | None, is_vouched_for: bool
) -> list[str]:
    """A large turnover excuses some drift, but only if the gate could vouch for the new batches."""
    turnover = candidate.turnover if is_vouched_for else 0.0
    loss = candidate.model.record.losses[-1]
    earlier_loss = None
    if current and _have_same_loss(candidate.model, current):
        earlier_loss = current.record.losses[-1]
    return gate.model_faults(limits, turnover, candidate.movement.drift, loss, earlier_loss)


def _have_same_loss(model: StoredModel, earlier: StoredModel) -> bool:
    """Whether the two minimise one loss. Another release may define it otherwise."""
    if earlier.record.written_by != model.record.written_by:
        return False
    names = [name for name in config.names_of("fit") if name not in ("passes", "seed")]
    return all(earlier.settings[name] == model.settings[name] for name in names)


def _summarize(lake: LakeAccess, number: int, candidate: _Candidate) -> dict[str, Any]:
    figures = candidate.model.info()["figures"]
    lake.progress.summarize(f"Version {number} is published.", figures)
    for line in candidate.movement.summary_lines():
        lake.progress.say(line)
    return {
        "status": "published",
        "version": number,
        "words": figures["words"],
        "pairs": figures["pairs"],
        "passes": figures["passes"],
        "loss": candidate.model.record.losses[-1],
        **candidate.movement._asdict(),
    }
