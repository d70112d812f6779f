"""Refresh: the lake's counts to a new model in the old coordinates, through a gate, to a version."""

from collections import Counter
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from pmivec_spark import config, pipeline
from pmivec_spark.arrays import dots
from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import added_tallies
from pmivec_spark.errors import DivergedError, GateError, InputError
from pmivec_spark.lake.counts import fading, totals_stage
from pmivec_spark.lake.ingest import fixed_phrases, reading
from pmivec_spark.lake.limits import Gate
from pmivec_spark.lake.refresh import gate
from pmivec_spark.lake.refresh.nightly_start import start_from
from pmivec_spark.lake.store import delta_tables, ledger
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.batch_dates import date_of
from pmivec_spark.lake.store.ledger import State, Version
from pmivec_spark.lake.store.outside_changes import vectors_differ
from pmivec_spark.lake.store.publishing import publish, publish_again
from pmivec_spark.model import search
from pmivec_spark.model.model_files import open_record
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage.folders import Folder
from pmivec_spark.storage.records import key_of
from pmivec_spark.text.tokenizers import Tokenizer

DRIFT_WORDS = 10_000
MOVERS = 10
_GATED_NIGHTS = 100  # that the ledger remembers


@dataclass(frozen=True)
class Refresh:
    """What a user asks of one."""

    limits: Gate
    cold: bool
    half_life: float | None  # see `fading.half_life_of`
    date: str | None

    @classmethod
    def of(cls, limits: Gate, cold: bool, half_life: object, date: object = None) -> "Refresh":
        checked = None if date is None else fading.checked_date(date, "--date")
        return cls(limits, cold, fading.half_life_of(half_life), checked)


def refresh(lake: LakeAccess, asked: Refresh) -> dict[str, Any]:
    if not lake.state.writes:
        raise InputError(f"The lake {lake.home} has no counts. Add a batch with `pmivec ingest`.")
    delta_tables.verify_batch_files(lake.home, lake.state)
    earlier = open_record(*lake.state.model(lake.home)) if lake.state.current else None
    settings = settings_of(lake, earlier, asked.cold)
    _set_clock(lake, asked)
    if earlier and not asked.cold and _rollback_stands(lake, earlier):
        lake.progress.say("Nothing is new since the rollback, so it stands.")
        return _up_to_date(lake)
    asks_passes = earlier and settings.fit.passes not in (None, len(earlier.record.losses))
    if (
        earlier
        and lake.state.version(lake.home).key == _key(lake, settings)
        and not (asked.cold or asks_passes)
    ):
        return _up_to_date(lake)

    with lake.progress.stage("gate"):
        judgement = gate.judge(lake, settings, earlier)
    faults = [] if asked.limits.force else list(judgement.faults.values())
    blamed = list(judgement.faults) if faults else _waiting_batches(lake)
    name = lake.state.new_name()
    try:
        with lake.progress.stage("totals"):
            summed = totals_stage.update_totals(lake, settings)
            stored = totals_stage.store(lake, summed, settings, name, len(lake.state.versions) + 1)
        model = fitted(lake, settings, summed, earlier, asked.cold, name)
        movement = _movement(model, earlier)
    except BaseException as error:
        for folder in (ledger.MODELS, ledger.TOTALS):
            (lake.home / folder / name).delete()
        if isinstance(error, DivergedError) or (faults and isinstance(error, InputError)):
            _stop(lake, faults or [str(error)], blamed, None)
        raise
    if not (faults or asked.limits.force):
        losses = (
            model.record.losses[-1],
            earlier.record.losses[-1] if earlier and _comparable(model, earlier) else None,
        )
        faults = gate.model_faults(
            asked.limits, summed.turnover * judgement.vouched, movement["drift"], *losses
        )
    if faults:
        (lake.home / ledger.TOTALS / name).delete()
        _stop(lake, faults, blamed, name)
    columns = reading.remembered(lake, earlier)
    lake.change(totals=stored, measures=judgement.measures, reading=columns, rolled_back=[])
    number = publish_new(lake, settings, model, name, movement["drift"])

    figures = model.info()["figures"]
    lake.progress.summarize(f"Version {number} is published.", figures)
    if movement["drift"] is not None:
        lake.progress.say(
            f"  change:  {movement['new_words']:,} new words, {movement['departed_words']:,} departed; "
            f"drift {movement['drift']:.4f}"
        )
        lake.progress.say(
            f"  moved:   {', '.join('{word} {drift:.2f}'.format(**each) for each in movement['moved_most'])}"
        )
    sizes = {name: figures[name] for name in ("words", "pairs", "passes")}
    return {"status": "published", "version": number, **sizes, "loss": model.record.losses[-1], **movement}


def _set_clock(lake: LakeAccess, asked: Refresh) -> None:
    state = lake.state
    half_life = state.half_life if asked.half_life is None else asked.half_life or None
    lake.change(half_life=half_life, date=fading.run_date(state, asked.date))
    undated = [name for name, batch in state.batches.items() if not date_of(name, batch)]
    if half_life and undated:
        lake.progress.warn(
            f"The batch {undated[0]!r} has no date, and does not fade. Nor does any other like it."
        )


def _rollback_stands(lake: LakeAccess, current: StoredModel) -> bool:
    """Whether a refresh would only publish again what the user rolled back. Time passing is nothing new."""
    state, newest = lake.state, lake.state.versions[-1]
    is_rolled_back = state.current != newest.number or bool(state.rolled_back)
    if not is_rolled_back or state.half_life != lake.stored.half_life:
        return False
    if state.digest != newest.digest:
        return False
    names = set(config.names_of("vocabulary", "fit")) - {"passes"}
    chosen = {name: value for name, value in lake.job.chosen.items() if name in names}
    if chosen.items() <= current.settings.items():
        return True
    record = state.model(lake.home, newest.number)[0]
    return chosen.items() <= (record.counts.settings | record.settings).items()


def _waiting_batches(lake: LakeAccess) -> list[str]:
    """The batches that this night has taken in, and that no ledger entry names yet."""
    stored = lake.stored.writes
    return list(dict.fromkeys(name for write, name in lake.state.writes.items() if write not in stored))


def _key(lake: LakeAccess, settings: Settings) -> str:
    batches, weights = lake.state.batches.values(), fading.weights(lake.state)
    counts = sorted([batch.digest, weights[batch.writes[0]]] for batch in batches if batch.writes)
    return key_of(counts, {**settings.of_stage("vocabulary", "fit"), "passes": None})


def _up_to_date(lake: LakeAccess) -> dict[str, Any]:
    current = lake.state.version(lake.home).number
    if vectors_differ(lake):
        lake.progress.warn(
            f"The table {lake.home / ledger.VECTORS} did not hold version {current}, so it is written again."
        )
        publish_again(lake, current)
    elif lake.waiting().keys() - {"date"}:
        lake.night = None
        lake.commit("refresh")
    lake.progress.say(f"Version {current} is up to date.")
    return {"status": "unchanged", "version": current}


def _comparable(model: StoredModel, earlier: StoredModel) -> bool:
    """Whether the two minimise one loss, which another release may define otherwise."""
    objective = [name for name in config.names_of("fit") if name not in ("passes", "seed")]
    same_release = earlier.record.written_by == model.record.written_by
    return same_release and all(earlier.settings[name] == model.settings[name] for name in objective)


def _stop(lake: LakeAccess, faults: list[str], blamed: list[str], candidate: str | None) -> NoReturn:
    """Records the night, and nothing that it would have changed."""
    night = {
        "time": ledger.now(),
        "date": lake.night,
        "reason": " ".join(faults),
        "batches": _waiting_batches(lake),
    }
    before = lake.stored.candidate
    lake.commit_apart("gate", gated=[*lake.stored.gated, night][-_GATED_NIGHTS:], candidate=candidate)
    if before:
        (lake.home / ledger.MODELS / before).delete()
    more = f" So do {len(faults) - 3:,} more batches." if faults[3:] else ""
    look = " `pmivec changes --candidate` shows its model." if candidate else ""
    cure = (
        "Nothing of the night was kept. Correct the input, or run it again with --force."
        if lake.night
        else "The model was not published. Replace or expire what is wrong, or publish it with --force."
    )
    raise GateError(f"{' '.join(faults[:3])}{more} {cure}{look}", blamed)


def publish_new(
    lake: LakeAccess, settings: Settings, model: StoredModel, folder: str, drift: float | None
) -> int:
    state, before = lake.state, lake.stored
    sizes = len(state.batches), len(model), model.record.losses[-1]
    number, key = len(state.versions) + 1, _key(lake, settings)
    version = Version(number, folder, key, ledger.now(), *sizes, drift, state.date, state.digest)
    lake.change(candidate=None)
    publish(lake, version, model)
    for kind, name in (
        (ledger.TOTALS, before.totals and before.totals.folder),
        (ledger.MODELS, before.candidate),
    ):
        if name:
            (lake.home / kind / name).delete()
    return version.number


def settings_of(lake: LakeAccess, earlier: StoredModel | None, cold: bool) -> Settings:
    """What is not given is as in the current model, so that a nightly run needs no flags."""
    settings = reading.lake_settings(lake)[0]
    if earlier:
        if not cold:
            _check_same_shape(lake.job.chosen, earlier)
        names = [name for name in config.names_of("vocabulary", "fit") if name != "passes"]
        values = config.inherit(lake.job.chosen, earlier.settings, defaults=names)
        settings = settings.changed(**values)
    weight_column = next(filter(None, (batch.weight_column for batch in lake.state.batches.values())), None)
    settings = settings.changed(**reading.remembered(lake, earlier))
    where = reading.for_every_date(settings.input.where, lake.state)
    return settings.changed(where=where, pairs=False, weight_column=weight_column)


def _check_same_shape(chosen: dict[str, Any], earlier: StoredModel) -> None:
    for name in ("dim", "form"):
        stored = earlier.settings[name]
        if chosen.get(name, stored) != stored:
            raise InputError(
                f"The lake's vectors have {config.flag(name)} {stored}, "
                "and another cannot keep their coordinates. Add --cold to start anew."
            )


def fitted(
    lake: LakeAccess,
    settings: Settings,
    summed: totals_stage.Summed,
    earlier: StoredModel | None,
    cold: bool,
    name: str,
) -> StoredModel:
    state, start = lake.state, None
    read = added_tallies(Counter(batch.figures) for batch in state.batches.values())
    if earlier and (earlier.dim, earlier.settings["form"]) == (settings.fit.dim, settings.fit.form):
        same = all(
            earlier.settings[name] == value
            for name, value in settings.of_stage("fit").items()
            if name != "passes"
        )
        follows = same and state.totals and state.totals.version == state.current
        start = start_from(earlier, cold, summed.turnover if follows else 1, len(state.versions))
    scale = summed.scale(bool(state.half_life))
    source = pipeline.Source(
        lambda: summed.chunks(settings, scale), Tokenizer.from_json(state.tokenizer), read,
        phrases=fixed_phrases.kept(lake), totals_unit=settings.weight_unit * scale,
    )  # fmt: skip
    if (
        state.half_life and settings.kind.second_weight_kind == "undamped"
    ):  # lift needs every count faded alike, and exactly
        source.tally["basket_thousandths"] = _faded_basket_thousandths(state)  # type: ignore[assignment]
        source.add_columns = partial(summed.with_faded_counts, resolution=settings.resolution)
    model = pipeline.train(
        lake.run(settings), source, Folder(files := lake.home / ledger.MODELS / name), start
    ).open()
    (files / ledger.MODEL_FILE).write_json(asdict(model.record))
    return model


def _faded_basket_thousandths(state: State) -> float:
    weights = fading.weights(state)
    batches = (batch for batch in state.batches.values() if batch.writes)
    return sum(batch.figures.get("basket_thousandths", 0) * weights[batch.writes[0]] for batch in batches)


def _movement(model: StoredModel, earlier: StoredModel | None) -> dict[str, Any]:
    """Drift is 1 less the mean cosine between the old and new vectors of the most frequent words."""
    if earlier is None:
        return {"drift": None, "moved_most": [], "new_words": len(model), "departed_words": 0}
    before = earlier.rows_of(model.vocabulary)
    stayed = np.flatnonzero(before >= 0)
    turnover = {"new_words": len(model) - len(stayed), "departed_words": len(earlier) - len(stayed)}
    if (earlier.dim, earlier.settings["form"]) != (model.dim, model.settings["form"]):
        return {"drift": None, "moved_most": [], **turnover}
    rows = stayed[:DRIFT_WORDS]
    new, old = search.unit(model.vectors[rows]), search.unit(earlier.vectors[before[rows]])
    drifts = np.where(new.any(axis=1) & old.any(axis=1), np.maximum(1 - dots(new, old), 0), 0)
    words = model.vocabulary["word"]
    movers = [
        {"word": words[rows[k]].as_py(), "drift": float(drifts[k])} for k in np.argsort(-drifts)[:MOVERS]
    ]
    return {"drift": float(drifts.mean()) if len(rows) else 1.0, "moved_most": movers, **turnover}
