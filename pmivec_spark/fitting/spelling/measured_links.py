"""What the counts, and the vectors that were fitted to them alone, say about each link."""

from typing import NamedTuple

import numpy as np

from pmivec_spark.arrays import dots, strides
from pmivec_spark.fitting.int16_factor import CODE_LENGTH, MIN_LENGTH, ROWS_AT_ONCE, Int16Factor
from pmivec_spark.fitting.spelling.link_ends import WordEvidence, directions
from pmivec_spark.text.lookalikes import Links

# A row of zeros has half of this unit.
_MIN_UNIT_WITH_DIRECTION = 2 * MIN_LENGTH / CODE_LENGTH


class MeasuredLinks(NamedTuple):
    links: Links
    # This is how often the two words were seen together.
    counts: np.ndarray
    # These two compare the words' fitted vectors.
    cosine: np.ndarray
    fitted_pmi: np.ndarray

    @classmethod
    def of(cls, links: Links, counts: np.ndarray, fitted: Int16Factor, signs: np.ndarray) -> "MeasuredLinks":
        products = np.empty(len(counts), np.float32)
        signed_products = np.empty(len(counts), np.float32)
        for span in strides(len(counts), ROWS_AT_ONCE):
            base = directions(fitted, links.base[span])
            derived = directions(fitted, links.derived[span])
            products[span] = dots(base, derived)
            signed_products[span] = dots(base * signs, derived)
        fitted_pmi = signed_products * fitted.units[links.base] * fitted.units[links.derived]
        return cls(links, counts, products / np.float32(CODE_LENGTH**2), fitted_pmi)

    @classmethod
    def concatenate(cls, parts: "list[MeasuredLinks]") -> "MeasuredLinks":
        return cls(
            Links.concatenate(part.links for part in parts),
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.cosine for part in parts]),
            np.concatenate([part.fitted_pmi for part in parts]),
        )

    def usable(self, fitted: Int16Factor, evidence: WordEvidence) -> "MeasuredLinks":
        """The links between words that have a direction."""
        has_direction = (fitted.units > _MIN_UNIT_WITH_DIRECTION) & (evidence.total_weight > 0)
        kept = has_direction[self.links.base] & has_direction[self.links.derived]
        return MeasuredLinks(
            self.links.take(kept), self.counts[kept], self.cosine[kept], self.fitted_pmi[kept]
        )
