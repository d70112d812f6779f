"""What a lake's rule of `recommend` is fitted to, and what it starts from.

The rule must be fitted to steps that the vectors have not seen. A warm start has seen every earlier batch, so
only the new ones are used, and the earlier rule stands for all that the others taught.
"""

import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.lake.counts import fading
from pmivec_spark.lake.store import item_files
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.batch_dates import date_of
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.read import group_sample
from pmivec_spark.recommend.rule import Rule, RuleStart
from pmivec_spark.storage.schemas import GROUP_SAMPLE


def sample_for(lake: LakeAccess, seen_by: StoredModel | None) -> pa.Table:
    """Groups of the latest batches that this model was not fitted to, with their weights after fading."""
    state = lake.state
    names = state.batches_since(seen_by.home.name if seen_by and seen_by.home else None)
    samples = []
    for name in reversed(names):
        sample = item_files.read_sample(lake.home, state, name)
        weights = pc.multiply(sample["group_weight"], fading.batch_weight(state, name, state.batches[name]))
        samples.append(
            sample.set_column(GROUP_SAMPLE.get_field_index("group_weight"), "group_weight", weights)
        )
        if sum(map(len, samples)) >= group_sample.MOST_GROUPS:
            break
    return group_sample.merge(samples)


def start_for(lake: LakeAccess, earlier: StoredModel | None) -> RuleStart:
    """A dated batch has only a piece of each user's history, so it says little of repeats."""
    has_dated_batches = any(date_of(name, batch) for name, batch in lake.state.batches.items())
    rule = Rule.from_json(earlier.record.rule) if earlier and earlier.record.rule else None
    return RuleStart(rule, fits_repeats=not has_dated_batches)
