"""--skip-forms for the table of neighbours: take a word's forms out of a list that was made too long."""

import numpy as np

from pmivec_spark.model.neighbors.candidates import Candidates, Nearest, search_exactly
from pmivec_spark.model.word_forms import are_forms


def without_forms(found: Nearest, candidates: Candidates, spellings: list[str], top: int) -> Nearest:
    """The best `top` of each line that are no forms of its word. A line with too few is searched again."""
    kept = Nearest(candidates, found.words, top)
    short_lines = []
    for line, word in enumerate(found.words.tolist()):
        rows = found.rows[line, found.scores[line] > -np.inf].tolist()
        places = [place for place, row in enumerate(rows) if not are_forms(spellings[word], spellings[row])]
        places = places[:top]
        kept.rows[line, : len(places)] = found.rows[line, places]
        kept.scores[line, : len(places)] = found.scores[line, places]
        if len(places) < top and len(rows) == found.top:
            short_lines.append(line)

    if short_lines:
        longer = search_exactly(candidates, found.words[short_lines], 4 * found.top)
        again = without_forms(longer, candidates, spellings, top)
        kept.rows[short_lines] = again.rows
        kept.scores[short_lines] = again.scores
    return kept
