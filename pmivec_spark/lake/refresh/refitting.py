"""Fitting a lake's new model to its totals, starting from the current one."""

from collections import Counter
from dataclasses import asdict, replace

from pmivec_spark import pipeline
from pmivec_spark.config import DataKind, Settings
from pmivec_spark.counting.chunks import add_tallies
from pmivec_spark.fitting.warm_start import WarmStart
from pmivec_spark.lake.counts import fading
from pmivec_spark.lake.counts.totals_stage import UpdatedTotals
from pmivec_spark.lake.ingest import fixed_phrases
from pmivec_spark.lake.refresh import nightly_rule
from pmivec_spark.lake.refresh.nightly_start import warm_start_for
from pmivec_spark.lake.refresh.refresh_settings import SHAPE_SETTINGS
from pmivec_spark.lake.store import item_files, ledger
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.ledger import State
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage.folders import Folder
from pmivec_spark.storage.schemas import GROUP_SAMPLE
from pmivec_spark.text.tokenizers import Tokenizer
from pmivec_spark.training.sources import FractionalCounts, ItemRecords, ReadyTotals
from pmivec_spark.version import __version__


def fit_model(
    lake: LakeAccess,
    settings: Settings,
    summed: UpdatedTotals,
    earlier: StoredModel | None,
    cold: bool,
    name: str,
) -> StoredModel:
    """Fit a model into a new folder of this name. It is not a version until the ledger names it."""
    warm_start = _warm_start(lake.state, settings, summed, earlier, cold)
    # A fit from noise owes nothing to the earlier model, and neither does its rule.
    predecessor = earlier if warm_start and not cold else None
    source = _source(lake, settings, summed, predecessor)
    rule_start = nightly_rule.start_for(lake, predecessor)
    folder = lake.home / ledger.MODELS / name
    model = pipeline.train(lake.run(settings), source, Folder(folder), warm_start, rule_start).open()
    (folder / ledger.MODEL_FILE).write_json(asdict(model.record))
    return model


def _source(
    lake: LakeAccess, settings: Settings, summed: UpdatedTotals, predecessor: StoredModel | None
) -> ReadyTotals:
    state = lake.state
    fractional_counts = None
    if summed.fades and settings.kind is DataKind.BASKETS:
        # Lift needs the baskets, the items and the pairs to have faded alike, and none to be rounded up.
        item_counts = summed.faded_word_counts(settings.resolution)
        fractional_counts = FractionalCounts(fading.faded_baskets(state), item_counts)
    sample = (
        nightly_rule.sample_for(lake, predecessor) if settings.kind.has_items else GROUP_SAMPLE.empty_table()
    )
    return ReadyTotals(
        totals=summed.chunks(settings),
        weight_unit=settings.weight_unit * summed.scale,
        tokenizer=Tokenizer.from_json(state.tokenizer),
        tally=add_tallies(Counter(batch.figures) for batch in state.batches.values()),
        phrases=fixed_phrases.read_phrases(lake),
        fractional_counts=fractional_counts,
        stored_item_records=ItemRecords(item_files.read_activity(lake.home, state), sample),
    )


def _warm_start(
    state: State, settings: Settings, summed: UpdatedTotals, earlier: StoredModel | None, cold: bool
) -> WarmStart | None:
    """There is none without an earlier model whose vectors have the same shape."""
    fit_settings = settings.of_stage("fit")
    if not earlier or any(earlier.settings[name] != fit_settings[name] for name in SHAPE_SETTINGS):
        return None

    # The totals' turnover measures the change since the earlier model only if that model was fitted, in
    # the same way, to the totals that were updated. After a rollback, for one, it was not.
    same_fit = all(earlier.settings[name] == fit_settings[name] for name in fit_settings if name != "passes")
    # Another release may have had another loss.
    same_fit &= earlier.record.written_by == __version__
    same_totals = state.totals is not None and state.totals.version == state.current
    turnover = summed.turnover if same_fit and same_totals else 1.0
    warm_start = warm_start_for(earlier, cold, turnover, len(state.versions))
    # A word that was held still would get its attributes' share added again on every night.
    return replace(warm_start, choose_tail_words=None) if settings.fit.attributes else warm_start
