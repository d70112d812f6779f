"""The last steps for a model of items, which run on the driver: its attributes, and its rule."""

from dataclasses import replace

from pmivec_spark import config
from pmivec_spark.config import Settings
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.model import saving
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.read import id_spellings
from pmivec_spark.recommend.rule import RuleStart
from pmivec_spark.recommend.validation import Validation
from pmivec_spark.storage.records import ModelRecord
from pmivec_spark.training.context import Run
from pmivec_spark.training.count_records import CountResult


def validation_for(counted: CountResult, counts: Counts) -> Validation:
    """The steps to which the rule will be fitted."""
    counted_with = Settings.of(**config.completed(counted.record.settings))
    return Validation.of(counted.sample(), counts.vocabulary, counted_with, counts.unit)


def finish(run: Run, model: StoredModel, validation: Validation, rule_start: RuleStart | None) -> StoredModel:
    """The model with any attributes, and with its rule."""
    # These are imported here because scipy is slow to load, and a model of words does without them.
    from pmivec_spark.recommend.attribute_vectors import with_attributes
    from pmivec_spark.recommend.rule_fitting import fit_rule

    figures = dict(model.record.figures)
    if table := run.attributes:
        with run.progress.stage("attributes"):
            row_ids = id_spellings.respelled_like(table.ids, model.vocabulary["word"])
            model = with_attributes(model, row_ids, table.columns, table.labels, table.source)
        figures["words"] = len(model)
        figures["new_items"] = int(model.is_new.sum())
        figures["zero_vectors"] = saving.count_zero_vectors(model.vectors)

    with run.progress.stage("rule"):
        rule = fit_rule(model, validation, rule_start or RuleStart())
    figures["rule_groups"] = rule.groups if rule else 0
    record = replace(model.record, figures=figures, rule=rule.to_json() if rule else None)
    return replace(model, record=record)


def finish_stored(
    run: Run, model: StoredModel, validation: Validation, rule_start: RuleStart | None
) -> ModelRecord:
    """Finish a model whose files are written but not yet published. Returns the record to publish."""
    assert model.home is not None and model.partners is not None
    finished = finish(run, model, validation, rule_start)
    if run.attributes:
        files = model.home / model.record.folder
        saving.write_files(files, finished.vocabulary, finished.dim, saving.vectors_in_parts(finished))
        saving.write_partner_offsets(files, model.partners.padded(len(finished)).offsets)
    return finished.record
