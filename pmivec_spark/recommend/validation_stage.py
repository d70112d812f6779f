"""Keeping some pairs' weights from the fit of the vectors. `validation.py` says why.

It sends each executor those pairs, which are few. It shuffles nothing.
"""

from dataclasses import replace

import pyarrow as pa

from pmivec_spark.counting.pairs import Pairs
from pmivec_spark.counting.pairs_stage import Counts
from pmivec_spark.counting.pmi_stage import slices
from pmivec_spark.recommend.withholding import Withheld


def without_pairs(counts: Counts, pairs: Pairs) -> Counts:
    """The counts less these pairs' weights. They have no second weights, which no fit needs."""
    if not len(pairs.a):
        return counts
    withheld = Withheld.of(pairs)
    shared = counts.pairs.engine.share(withheld, counts.pairs.owner)
    visible_pairs = counts.pairs.flat_map(slices).map(lambda part: shared().taken_from(part))

    marginals = counts.marginals - pairs.marginals(len(counts.vocabulary))
    place = counts.vocabulary.schema.get_field_index("marginal")
    vocabulary = counts.vocabulary.set_column(place, "marginal", pa.array(marginals))
    return replace(counts, vocabulary=vocabulary, pairs=visible_pairs, second_weight_kind=None)
