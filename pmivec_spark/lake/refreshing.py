"""Refresh: the lake's counts to a new model in the old coordinates, through a gate, to a version."""

import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from .. import config, pipeline
from ..config import Gate, Settings
from ..errors import BusyError, DivergedError, GateError, InputError
from ..kernels.arrays import dots
from ..kernels.counting.chunks import Counted
from ..kernels.text.tokenizers import Tokenizer
from ..model import search
from ..model.loading import open_record
from ..model.stored import StoredModel
from ..spark.flows import Flow
from ..storage import ledger
from ..storage.folders import Folder
from ..storage.ledger import Version
from ..storage.locations import Location
from ..storage.records import key_of
from . import phrases, tables
from .access import LakeAccess
from .batches import lake_settings

DRIFT_WORDS = 10_000
MOVERS = 10


def _check_gate(gate: Gate, drift: float | None, loss: float, earlier_loss: float | None) -> None:
    kept = "The model was not published. Look at the latest batches, or publish it with --force."
    if not gate.force and drift is not None and drift > gate.max_drift:
        raise GateError(f"The vectors drifted by {drift:.3g}, past --max-drift {gate.max_drift:g}. {kept}")
    if not gate.force and earlier_loss and loss > earlier_loss * (1 + gate.max_loss_rise):
        rise = f"The loss rose from {earlier_loss:.4g} to {loss:.4g}"
        raise GateError(f"{rise}, past --max-loss-rise {gate.max_loss_rise:g}. {kept}")


def refresh(lake: LakeAccess, gate: Gate, cold: bool) -> dict[str, Any]:
    state = lake.state
    if not any(batch.writes for batch in state.batches.values()):
        raise InputError(f"The lake {lake.home} has no counts. Add a batch with `pmivec ingest`.")
    earlier = open_record(*state.model(lake.home)) if state.current else None
    settings = _settings(lake, earlier, cold)
    digests = sorted(batch.digest for batch in state.batches.values())
    key = key_of(digests, {**settings.of_stage("vocabulary", "fit"), "passes": None})
    if (
        earlier
        and state.version(lake.home).key == key
        and not (cold or settings.passes not in (None, len(earlier.record.losses)))
    ):
        lake.progress.say(f"Version {state.current} is up to date.")
        return {"status": "unchanged", "version": state.current}

    folder = state.new_name()
    files = lake.home / f"{ledger.MODELS}/{folder}"
    try:
        model = _fit(lake, settings, earlier, cold, files)
        movement = _movement(model, earlier)
        objective = [name for name in config.names_of("fit") if name not in ("passes", "seed")]
        comparable = (  # another release may define the loss otherwise
            earlier
            and earlier.record.written_by == model.record.written_by
            and all(earlier.settings[name] == model.settings[name] for name in objective)
        )
        _check_gate(
            gate,
            movement["drift"],
            model.record.losses[-1],
            earlier.record.losses[-1] if earlier and comparable else None,
        )
    except BaseException as error:
        files.delete()
        if isinstance(error, DivergedError):
            raise GateError(str(error)) from error
        raise
    (files / ledger.MODEL_FILE).write_json(asdict(model.record))
    number = len(state.versions) + 1
    publish(
        lake,
        Version(
            number,
            folder,
            key,
            ledger.now(),
            len(state.batches),
            len(model),
            model.record.losses[-1],
            movement["drift"],
        ),
        model,
    )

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


def _settings(lake: LakeAccess, earlier: StoredModel | None, cold: bool) -> Settings:
    """What is not given is as in the current model, so that a nightly run needs no flags."""
    kept = (
        {n: earlier.settings[n] for n in config.names_of("vocabulary", "fit") if n != "passes"}
        if earlier
        else {}
    )
    for name in ("dim", "form"):
        if kept and not cold and lake.job.chosen.get(name, kept[name]) != kept[name]:
            raise InputError(
                f"The lake's vectors have {config.flag(name)} {kept[name]}, "
                "and another cannot keep their coordinates. Add --cold to start anew."
            )
    settings = replace(
        lake_settings(lake)[0], **{name: value for name, value in kept.items() if name not in lake.job.chosen}
    )
    weight_column = next(filter(None, (batch.weight_column for batch in lake.state.batches.values())), None)
    return replace(settings, pairs=False, weight_column=weight_column)


def _fit(
    lake: LakeAccess, settings: Settings, earlier: StoredModel | None, cold: bool, files: Location
) -> StoredModel:
    run, read = lake.run(settings), Counter[str]()
    for batch in lake.state.batches.values():
        read.update(batch.figures)
    writes = [write for batch in lake.state.batches.values() for write in batch.writes]

    def chunks() -> Flow[Counted]:
        with lake.progress.stage("delta"):
            return tables.read_counts(run.engine, lake.home, writes, settings).keep()

    if earlier and (earlier.dim, earlier.settings["form"]) != (settings.dim, settings.form):
        earlier = None
    source = pipeline.Source(
        chunks, Tokenizer.from_json(lake.state.tokenizer), read, phrases=phrases.kept(lake)
    )
    return pipeline.train(run, source, Folder(files), earlier, warm=not cold).open()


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


def publish(lake: LakeAccess, version: Version, model: StoredModel) -> None:
    """The Delta commit in the middle is the commit point: see `storage/ledger.py`."""
    spark, token = lake.engine.spark, f"pmivec-{uuid.uuid4().hex}"
    after = max(ledger.delta_commits(lake.home / ledger.VECTORS), default=-1)
    lake.commit(
        f"prepare version {version.number}",
        pending={"version": asdict(version), "token": token, "after": after},
    )
    with lake.progress.stage("publish"):
        staging = lake.home / f"{ledger.MODELS}/{version.folder}/staging.parquet"
        tables.write_vectors(spark, lake.home, model, version.number, token, staging, lake.confirm)
    lake.state = lake.state.published(version)
    with suppress(BusyError):  # the other writer's entry then records it, or readers see the Delta commit
        lake.commit(f"publish version {version.number}")
