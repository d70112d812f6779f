"""The stages in order, once. `train`, Spark ML and the lake all run this.

    count:  tokens → phrases → vocabulary → pairs → PMI table
    fit:    blocks → passes → spelling → model files → partners → attributes → rule

The source runs the first two stages, and `fit_stage` the first three of a fit. A rerun skips `count` or `fit`
if its folder already has the result. `training/` has the sources, and keeps the records.
"""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from pmivec_spark.counting import activity
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.counting.labels_stage import add_labels
from pmivec_spark.counting.pairs_stage import Counts, count_pairs
from pmivec_spark.counting.pmi_stage import read_tables, write_tables
from pmivec_spark.counting.vocabulary_stage import add_exact_counts, count_words
from pmivec_spark.errors import InputError, TooLittleError
from pmivec_spark.fitting import fit_stage, fold_in_stage
from pmivec_spark.fitting.checkpoints_stage import Checkpoint
from pmivec_spark.fitting.fit_stage import Fitted
from pmivec_spark.fitting.warm_start import WarmStart
from pmivec_spark.memory import check_memory
from pmivec_spark.model import saving
from pmivec_spark.model.model_files import open_record
from pmivec_spark.model.partner_lists import Partners
from pmivec_spark.model.saving_stage import write_vectors
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.read import group_sample
from pmivec_spark.read.tallies import check_tally, explain_lone_items
from pmivec_spark.recommend.partners_stage import choose_partners, write_partners
from pmivec_spark.recommend.rule import RuleStart
from pmivec_spark.recommend.validation_stage import without_pairs
from pmivec_spark.spark.flows import Flow
from pmivec_spark.storage import records
from pmivec_spark.storage.folders import Folder, ModelFolder
from pmivec_spark.storage.locations import Location
from pmivec_spark.storage.records import ModelRecord
from pmivec_spark.training import count_records, item_models, model_records
from pmivec_spark.training.context import Run
from pmivec_spark.training.count_records import CountResult
from pmivec_spark.training.held_out_tables import write_held_out
from pmivec_spark.training.model_records import Trained
from pmivec_spark.training.sources import Source

_NO_PAIRS = (
    "There are no pairs: no two different words of the vocabulary are near each other in a row. "
    "Put whole sentences or sequences on each row, or lower --min-count."
)


def train(
    run: Run,
    source: Source,
    folder: Folder | None,
    warm_start: WarmStart | None = None,
    rule_start: RuleStart | None = None,
) -> Trained:
    """Count, and then fit. Without a folder nothing is stored."""
    # The attributes are read first, so that a fault in them is found before the long work.
    _ = run.attributes
    counted = count(run, source, folder, then_fit=True)
    return fit(run, counted, folder, warm_start, rule_start)


def count(run: Run, source: Source, folder: Folder | None, then_fit: bool = False) -> CountResult:
    """Count the words and pairs. With `then_fit`, refuse early a vocabulary that is too large to fit."""
    settings = run.settings
    if settings.split.holds_out and folder is None:
        raise InputError("--hold-out is for `train` and `count`, which store the rows' counts. Leave it out.")
    key = count_records.counts_key(settings, source)
    reused = count_records.reuse_counts(run, folder, key) if folder else None
    if reused:
        return reused

    chunks = source.chunks()

    with run.progress.stage("vocabulary"):
        check = partial(check_tally, settings=settings, progress=run.progress)
        vocabulary, tally = count_words(chunks, settings.vocabulary, settings.resolution, source.tally, check)
    if then_fit:
        check_memory(run.engine.transport.resources(), len(vocabulary.words), settings)

    with run.progress.stage("pairs"):
        counting = source.pair_counting(settings, tally)
        counts = count_pairs(chunks, vocabulary, counting)
        if not counts.pair_count:
            raise TooLittleError(explain_lone_items(tally, settings) or _NO_PAIRS)
        _add_optional_columns(run, source, chunks, tally, counts)
        sample = None
        if settings.kind.has_items:
            item_activity, sample = source.item_records(chunks, tally)
            if tally["rare_words"]:
                sample = group_sample.without_other_items(sample, vocabulary.words)
            counts.vocabulary = activity.add_to_vocabulary(counts.vocabulary, item_activity)
    counts.pairs.owner.callback(chunks.release)
    record = count_records.record_of_counts(run, source, key, counts, tally)
    if folder is None:
        return CountResult(record, counts, sample)

    tables = folder.home / records.new_folder_name("tables")
    with run.progress.stage("pmi"):
        pmi_bytes = write_tables(counts, tables)
        if sample:
            records.write_table(tables / records.SAMPLE_FILE, sample)
        record.figures.update(write_held_out(run, chunks, vocabulary, counting, tables))
        counts.pairs.release()
    source.check_unchanged()
    return count_records.commit_counts(run, record, folder, tables, pmi_bytes)


def _add_optional_columns(
    run: Run, source: Source, chunks: Flow[Chunk], tally: Counter[str], counts: Counts
) -> None:
    """Add to the vocabulary table any labels, exact counts, and parts of phrases."""
    if run.settings.input.label or tally["labelled_batches"]:
        counts.vocabulary = add_labels(counts.vocabulary, chunks)
    if source.fractional_counts:
        counts.vocabulary = add_exact_counts(counts.vocabulary, source.fractional_counts.items)
    if source.phrases:
        counts.vocabulary = source.phrases.add_to_vocabulary(counts.vocabulary)


def fit(
    run: Run,
    counted: CountResult,
    folder: Folder | None,
    warm_start: WarmStart | None = None,
    rule_start: RuleStart | None = None,
) -> Trained:
    """Fit vectors to the counts. With a `warm_start`, the model ends in the coordinates of that one."""
    key = model_records.model_key(run, counted)
    reused = model_records.reuse_model(run, folder, key) if folder else None
    if reused:
        return reused

    counts = counted.counts
    if not isinstance(counts, Counts):
        counts = read_tables(run.engine, counts, counted.record)
    word_count = len(counts.vocabulary)
    check_memory(run.engine.transport.resources(), word_count, run.settings)

    validation = item_models.validation_for(counted, counts) if run.settings.kind.has_items else None
    visible_counts = without_pairs(counts, validation.withheld_pairs) if validation else counts
    checkpoint = Checkpoint(folder.checkpoint, key) if folder and folder.checkpoint else None
    fitted = fit_stage.fit_vectors(visible_counts, run.settings, run.progress, checkpoint, warm_start)
    record = model_records.record_of_model(run, key, counted, folder, fitted, word_count)

    if folder is None:
        model = _model_in_memory(run, counts, fitted, record)
        if validation:
            model = item_models.finish(run, model, validation, rule_start)
        return Trained(model.record, partial(replace, model))

    files = folder.home / records.new_folder_name("vectors")
    record = replace(
        record, folder=files.name, figures=record.figures | _write_model(run, counts, fitted, files)
    )
    if validation:
        record = item_models.finish_stored(run, open_record(record, folder.home), validation, rule_start)
    return model_records.commit_model(run, record, folder, files)


def _write_model(run: Run, counts: Counts, fitted: Fitted, files: Location) -> dict[str, int]:
    """Write the vectors, and for items their partners. Returns the figures of those files."""
    with run.progress.stage("model"):
        zero_vectors = write_vectors(files, counts.vocabulary, len(fitted.signs), fitted.core, fitted.tail)
        if fitted.tail:
            fitted.tail.release()
    if not run.settings.kind.has_items:
        return {"zero_vectors": zero_vectors}
    with run.progress.stage("partners"):
        partner_count = write_partners(files, counts, run.settings.run.partitions)
    return {"partners": partner_count, "zero_vectors": zero_vectors}


def _model_in_memory(run: Run, counts: Counts, fitted: Fitted, record: ModelRecord) -> StoredModel:
    vectors = np.vstack(list(fitted.parts()))
    records.check_finite(vectors)
    partners = None
    if run.settings.kind.has_items:
        partners = Partners.concatenate(choose_partners(counts, run.settings.run.partitions))
        record = replace(record, figures=record.figures | {"partners": len(partners.entries)})
    return StoredModel(counts.vocabulary, vectors, record, partners=partners)


def fold_in(run: Run, model: StoredModel, source: Source, folder: ModelFolder) -> dict[str, int]:
    """Publish a copy of the model with the source's new words after its own. Returns the source's figures."""
    record, counts, _ = count(run, source, None, then_fit=True)
    assert isinstance(counts, Counts)
    model_rows = model.rows_of_vocabulary(counts.vocabulary)
    new_ids = np.flatnonzero(model_rows < 0)
    if not len(new_ids):
        raise InputError("The input has no new word that reaches --min-count. Lower it, or give other text.")

    with run.progress.stage("fold-in"):
        vectors = fold_in_stage.fold_in(counts, model.vectors, model_rows, model.signs, run.settings)
    source.check_unchanged()
    saving.store_copy(model, folder, counts.vocabulary.take(new_ids), [vectors])
    return record.figures | {"new_words": len(new_ids)}
