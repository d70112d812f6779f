"""Finding where phrases occur in tokenized text, with a trie that is walked at all places at once.

A node of the trie stands for the first words of some phrases. At depth 1 its number is the first word's id.
Each deeper node is reached by an *edge*, which packs the number of the node before with the next word's id,
and its number is that edge's place among the sorted edges of its depth. For "new york" and "new york city":

    depth 1    node id(new)
    depth 2    node 0, by the edge (id(new), id(york)), which ends "new york"
    depth 3    node 0, by the edge (0, id(city)), which ends "new york city"
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import pack_pair
from pmivec_spark.counting.vocabulary import ids_in
from pmivec_spark.text.tokenizers import Split, encode


class Matches(NamedTuple):
    """Phrases in a text, in its order: each one's first token, its length in tokens, and its number."""

    starts: np.ndarray
    lengths: np.ndarray
    phrases: np.ndarray

    def take(self, chosen: np.ndarray) -> "Matches":
        return Matches(self.starts[chosen], self.lengths[chosen], self.phrases[chosen])

    def without_overlaps(self) -> "Matches":
        """The first match, then the first that starts after it ends, and so on.

        Following that chain one match at a time would be a Python loop over the text. Instead, each round
        doubles both the known part of the chain and the length of a leap along it.
        """
        end = len(self.starts)
        next_matches = np.searchsorted(self.starts, self.starts + self.lengths)
        leaps = np.append(next_matches, end)
        chain = np.zeros(1, np.int64)
        while chain[-1] < end:
            chain = np.append(chain, leaps[chain])
            leaps = leaps[leaps]
        return self.take(chain[chain < end])


class _Level(NamedTuple):
    """The nodes of one depth: the edge to each, and the number of the phrase that it ends, or -1."""

    edges: np.ndarray
    ended_phrases: np.ndarray


class PhraseTrie:
    """A trie of phrases, each of which is given as its words with spaces between them."""

    def __init__(self, parts: pa.Array) -> None:
        self._words, codes, offsets = encode(pc.split_pattern(parts, " "))
        lengths = np.diff(offsets)
        phrases = np.arange(len(parts))
        nodes = codes[offsets[:-1]]
        # The extra, last element answers for the id -1 of a word that is in no phrase.
        self._starts_a_phrase = np.bincount(nodes, minlength=len(self._words) + 1) > 0

        self._levels: list[_Level] = []
        for depth in range(2, int(lengths.max(initial=0)) + 1):
            is_long_enough = lengths[phrases] >= depth
            phrases = phrases[is_long_enough]
            next_words = codes[offsets[phrases] + depth - 1]
            edges, nodes = np.unique(pack_pair(nodes[is_long_enough], next_words), return_inverse=True)
            ends_here = lengths[phrases] == depth
            ended_phrases = np.full(len(edges), -1)
            ended_phrases[nodes[ends_here]] = phrases[ends_here]
            self._levels.append(_Level(edges, ended_phrases))

    def longest_matches(self, split: Split) -> Matches:
        """At each place where a phrase starts, the longest one. They may overlap, but never cross a row."""
        tokens = ids_in(split.words, self._words).take(split.codes)
        is_row_boundary = np.zeros(len(tokens) + 1, bool)
        is_row_boundary[split.offsets] = True
        starts = np.flatnonzero(self._starts_a_phrase.take(tokens))
        matches = Matches(starts, np.zeros(len(starts), np.int64), np.zeros(len(starts), np.int64))

        # One walk sets out from each start. `walks` has those that are still in the trie, at `nodes`.
        walks = np.arange(len(starts))
        nodes = tokens[starts]
        for depth, level in enumerate(self._levels, 2):
            next_places = starts[walks] + depth - 1
            next_words = tokens.take(next_places, mode="clip")
            may_go_on = np.flatnonzero(~is_row_boundary[next_places] & (next_words >= 0))
            edges = pack_pair(nodes[may_go_on], next_words[may_go_on])
            nodes = ids_in(pa.array(edges), pa.array(level.edges))
            has_edge = nodes >= 0
            walks = walks[may_go_on][has_edge]
            nodes = nodes[has_edge]

            ended_phrases = level.ended_phrases[nodes]
            is_whole = ended_phrases >= 0
            matches.lengths[walks[is_whole]] = depth
            matches.phrases[walks[is_whole]] = ended_phrases[is_whole]
        return matches.take(matches.lengths > 0)
