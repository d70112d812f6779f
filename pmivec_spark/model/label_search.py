"""Find items by words in their ids or labels, for a user who knows a product's name and not its id."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.model.search import checked_top
from pmivec_spark.model.stored import StoredModel


def search_items(model: StoredModel, text: str, top: int) -> list[str]:
    """The items whose id or label has every word of the text, in any case.

    Those whose whole id or label is the text come first, and then the more frequent ones.
    """
    name_columns = [model.vocabulary["word"].combine_chunks()]
    if model.labels is not None:
        name_columns.append(model.labels.fill_null(""))

    rows = _rows_with_every_word(name_columns, text.split())
    whole_text = text.strip().lower()
    is_exact = _in_any([pc.equal(pc.utf8_lower(names.take(rows)), whole_text) for names in name_columns])
    rows = np.concatenate([rows[is_exact], rows[~is_exact]])
    return [model.words[row] for row in rows[: checked_top(top)].tolist()]


def _rows_with_every_word(name_columns: list[pa.Array], words: list[str]) -> np.ndarray:
    if not words:
        return np.empty(0, np.int64)
    matches = np.ones(len(name_columns[0]), bool)
    for word in words:
        matches &= _in_any([pc.match_substring(names, word, ignore_case=True) for names in name_columns])
    return np.flatnonzero(matches)


def _in_any(masks: list[pa.Array]) -> np.ndarray:
    return np.logical_or.reduce([mask.to_numpy(zero_copy_only=False) for mask in masks])
