"""What a word's other forms suggest about its vector.

A *link* joins two words of the vocabulary that differ by an affix, and links with the same affix
make a *rule*: walk → walked, city → cities, 火车 → 火车站. A rule's offset is the mean difference of
its links' vectors. Each end of a link then hints that the other end is one offset away.

Spelling only proposes links. The vectors decide: a link counts as far as the counts already put its
ends, and those of its rule, near each other. So ear → early counts for nothing, and neither do item
ids that merely look alike. Hints steer the fit, and are no part of the stored model.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

# Sizes are in UTF-8 bytes, so that one Chinese character weighs as three Latin letters do.
LONGEST_AFFIX = 6
SHORTEST_STEM = 3
LEAST_LINKS = 8  # of a rule
TRUSTED_COUNT = 20  # a word seen this often is believed by half
RULE_DOUBT = 3.0  # links' worth of no evidence that every rule starts with
# A link's weight rises from 0 to 1 over this range of the mean of its own cosine and its rule's.
GATE = (0.15, 0.4)
_LINKS_AT_ONCE = 2048
_END = 2**31


def _links(words: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bases, derived words and rules. Of the bases that share a stem, the first is taken."""
    spelled = np.flatnonzero(~pc.match_substring_regex(words, "[0-9]").to_numpy(zero_copy_only=False))
    raw = words.take(spelled).cast(pa.large_binary())
    sizes = pc.binary_length(raw).to_numpy()
    lengths = range(1, LONGEST_AFFIX + 1)
    long_enough = [np.flatnonzero(sizes >= SHORTEST_STEM + n) for n in lengths]
    derived, longer = np.concatenate(long_enough), [raw.take(each) for each in long_enough]

    def sliced(start: int, stop: int) -> pa.Array:
        """Each of `longer` from `start` to `stop`, where ±1 stands for the affix's length."""
        return pa.concat_arrays(
            [pc.binary_slice(w, start * n, stop * n) for n, w in zip(lengths, longer, strict=True)]
        )

    stems, endings = sliced(0, -1), sliced(-1, _END)
    last_bytes = pc.binary_slice(raw, -1, _END).dictionary_encode().indices.to_numpy()
    found = []
    for kind, (stem, affix, bases) in enumerate([
        (stems, endings, raw),  # walk → walked
        (sliced(1, _END), sliced(0, 1), raw),  # kind → unkind
        (stems, endings, pc.binary_slice(raw, 0, -1)),  # city → cities
    ]):  # fmt: skip
        base = pc.index_in(stem, value_set=bases).fill_null(-1).to_numpy()
        kept = np.flatnonzero((base >= 0) & (base != derived))
        if kind == 2:  # unless the last byte comes back, which makes it a link of the first kind
            first_bytes = pc.binary_slice(affix.take(kept), 0, 1)
            kept = kept[
                pc.not_equal(first_bytes, pc.binary_slice(raw.take(base[kept]), -1, _END)).to_numpy(False)
            ]
        rule = affix.take(kept).dictionary_encode().indices.to_numpy().astype(np.int64) << 10
        rule |= kind << 8 | (last_bytes[base[kept]] if kind == 2 else 0)
        found.append((spelled[base[kept]], spelled[derived[kept]], rule))
    base, derived, rule = map(np.concatenate, zip(*found, strict=True))
    return base, derived, rule


class Spelling:
    def __init__(self, words: pa.Array, counts: np.ndarray) -> None:
        """Words come most frequent first. One whose count is 0 takes hints and gives none."""
        self.trust = (counts / (counts + TRUSTED_COUNT)).astype(np.float32)
        base, derived, rule = _links(words)
        rule = np.unique(rule, return_inverse=True)[1]
        witnesses = np.bincount(rule, (counts[base] > 0) & (counts[derived] > 0))
        kept = (witnesses[rule] >= LEAST_LINKS) & (counts[base] > 0)
        self.base, self.derived = base[kept], derived[kept]
        names, self.rule = np.unique(rule[kept], return_inverse=True)
        self.rules = len(names)

    def hints(self, vectors: np.ndarray) -> np.ndarray:
        """For each word, where its links would have it: the less they weigh, the shorter."""
        lengths = np.sqrt(np.vecdot(vectors, vectors))[:, None]
        unit = vectors / np.maximum(lengths, 1e-6)
        base, derived, rule, words = self.base, self.derived, self.rule, len(vectors)
        cosine = np.zeros(len(base), np.float32)
        for top in range(0, len(base), _LINKS_AT_ONCE):
            some = slice(top, top + _LINKS_AT_ONCE)
            cosine[some] = np.vecdot(unit[base[some]], unit[derived[some]])
        belief = self.trust[base] * self.trust[derived]
        rule_cosine = np.bincount(rule, belief * cosine, self.rules) / self._evidence(belief)
        weight = np.clip(((cosine + rule_cosine[rule]) / 2 - GATE[0]) / (GATE[1] - GATE[0]), 0, 1)

        def matrix(
            values: list[np.ndarray], rows: list[np.ndarray], columns: list[np.ndarray], *shape: int
        ) -> sparse.csr_array:
            values_, rows_, columns_ = map(np.concatenate, (values, rows, columns))
            kept = values_ != 0
            return sparse.csr_array((values_[kept].astype(np.float32), (rows_[kept], columns_[kept])), shape)

        share = belief * weight / self._evidence(belief * weight)[rule]
        offsets = matrix([share, -share], [rule, rule], [derived, base], self.rules, words) @ unit
        forward, back = weight * self.trust[base], weight * self.trust[derived]
        total = np.maximum(np.bincount(derived, forward, words) + np.bincount(base, back, words), 1)
        forward, back = forward / total[derived], back / total[base]
        hints = matrix([forward, back], [derived, base], [base, derived], words, words) @ unit
        hints += matrix([forward, -back], [derived, base], [rule, rule], words, self.rules) @ offsets
        hints *= lengths
        return hints

    def _evidence(self, belief: np.ndarray) -> np.ndarray:
        return np.bincount(self.rule, belief, self.rules) + RULE_DOUBT
