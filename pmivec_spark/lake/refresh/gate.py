"""The gate, which keeps a bad night from reaching the readers of a lake.

It has two parts. Before the fit, `judge` holds each new batch to the lake's own past: batch_measures.py
measures the batch, and batch_rules.py has the rules. After the fit, `model_faults` holds the new model to
the current one.
"""

from dataclasses import dataclass, field

from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import CountedPairs
from pmivec_spark.lake.counts import sketches
from pmivec_spark.lake.counts.sketches import Sketch
from pmivec_spark.lake.limits import GateLimits
from pmivec_spark.lake.refresh import batch_measures, batch_rules
from pmivec_spark.lake.store import delta_tables
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.batch_dates import date_of
from pmivec_spark.lake.store.ledger import Batch, Measures, State
from pmivec_spark.model.stored import StoredModel

_REMEMBERED_BATCHES = 60


@dataclass
class Judgement:
    """What the gate makes of the new batches."""

    # These are the measures for the ledger to keep if the new batches come in.
    measures: list[Measures]
    # Each batch that broke a rule has a sentence here, under its name.
    faults: dict[str, str] = field(default_factory=dict)
    # This says whether the current model predicts every new batch. Only then may the model's limits widen.
    predicts_new_batches: bool = True

    def remember(self, measures: Measures) -> None:
        others = [earlier for earlier in self.measures if earlier["batch"] != measures["batch"]]
        self.measures = [*others, measures][-_REMEMBERED_BATCHES:]


def judge(
    lake: LakeAccess, settings: Settings, model: StoredModel | None, only: list[str] | None = None
) -> Judgement:
    """Judge the batches that no version has seen, or `only` some of them. `model` is the current one.

    They are judged oldest first, and each becomes part of the past that the next is held to.
    """
    state = lake.state
    unseen_names = _unseen_batches(state)
    # A followed table has no usual size or content to be held to.
    judgeable = {name: batch for name, batch in state.batches.items() if batch.writes and not batch.source}
    new_batches = {name: judgeable[name] for name in only or unseen_names if name in judgeable}
    accepted = {name: batch for name, batch in judgeable.items() if name not in new_batches}

    # If the ledger has no measures yet, the sizes of the lake's older batches stand in for them.
    past = state.measures or [
        batch_measures.measure_size(name, batch)
        for name, batch in judgeable.items()
        if name not in unseen_names
    ]
    has_unjudged_changes = any(state.batches[name].source for name in unseen_names)
    judgement = Judgement(past, predicts_new_batches=not has_unjudged_changes)
    sketch_of = _sketch_batches(lake, settings, new_batches) if new_batches else {}

    for name in sorted(new_batches, key=lambda name: date_of(name, new_batches[name]) or ""):
        batch = new_batches[name]
        measures = batch_measures.measure_batch(name, batch, sketch_of[name], settings.resolution, model)
        faults = batch_rules.copy_faults(batch, measures, accepted, judgement.measures)
        if model:
            faults += batch_rules.measure_faults(measures, judgement.measures)
        if faults:
            judgement.faults[name] = f"The batch {name!r} {' and '.join(faults)}."
        if not batch_rules.is_predicted(measures):
            judgement.predicts_new_batches = False
        # The measures of a batch with faults are stored only if --force lets it in.
        judgement.remember(measures | {"forced": bool(faults)})
        accepted[name] = batch
    return judgement


def _unseen_batches(state: State) -> list[str]:
    """The live batches that have gained counts since the newest model was made."""
    newest_folder = max((version.folder or "" for version in state.versions), default=None)
    return state.batches_since(newest_folder)


def _sketch_batches(lake: LakeAccess, settings: Settings, batches: dict[str, Batch]) -> dict[str, Sketch]:
    """The executors read the batches' counts, and the driver gets a small sample of each, by name."""
    name_of = {write: name for name, batch in batches.items() for write in batch.writes}
    all_files = delta_tables.verify_batch_files(lake.home, lake.state)
    files = {write: entries for write, entries in all_files.items() if write in name_of}

    def sketch_chunk(write: str, stored: CountedPairs, chunk: CountedPairs) -> list[dict[str, Sketch]]:
        return [{name_of[write]: Sketch.of(chunk)}]

    chunk_sketches = delta_tables.read_counts(
        lake.engine, lake.home, lake.state, files, settings, sketch_chunk
    )
    with lake.noting_damage():
        return chunk_sketches.total(sketches.merge_sketches)


def model_faults(
    gate: GateLimits, changed_share: float, drift: float | None, loss: float, earlier_loss: float | None
) -> list[str]:
    """Compare the new model with the current one. A drift or an earlier loss of None is not checked.

    A model rightly moves with its counts, so the default limits widen with the share of the counts that
    changed, up to threefold when all did.
    """
    widening = 1 + 2 * changed_share
    max_drift = GateLimits.DEFAULT_DRIFT * widening if gate.max_drift is None else gate.max_drift
    max_rise = GateLimits.DEFAULT_LOSS_RISE * widening if gate.max_loss_rise is None else gate.max_loss_rise
    if drift is not None and drift > max_drift:
        return [f"The vectors drifted by {drift:.3g}, past --max-drift {max_drift:.3g}."]
    if earlier_loss and loss > earlier_loss * (1 + max_rise):
        return [f"The loss rose from {earlier_loss:.4g} to {loss:.4g}, past --max-loss-rise {max_rise:.3g}."]
    return []
