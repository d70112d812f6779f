"""Vectors for items from their attributes, for those that nobody has had, and those that few have.

Adding vectors adds meanings. So each mark of `attribute_marks.py` gets a vector u_m, chosen so that an item's
marks add up to about its own vector. With x_im for item i's mark m, that is a ridge regression:

    minimise  Σ_i n_i / (n_i + 20) · ‖v_i − mean − Σ_m x_im u_m‖²  +  RIDGE · Σ_m ‖u_m‖²

Here n_i is how often the item was seen. A *new* item, which is in the table but not in the model, gets the
sum of its marks as its vector. Any other item adds 5 / (n_i + 5) of that sum to its own vector, which the
fit's ridge has kept short for want of evidence.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from pmivec_spark.arrays import dots, strides, strings
from pmivec_spark.counting.labels import cleaned_labels
from pmivec_spark.counting.vocabulary import ids_in
from pmivec_spark.errors import InputError
from pmivec_spark.model.saving import append_words
from pmivec_spark.model.stored import ATTRIBUTE_EVIDENCE, StoredModel
from pmivec_spark.recommend.attribute_marks import mark_matrix

RIDGE = 4.0
# An item that was seen this often has half the weight in the regression.
_HALF_WEIGHT_COUNT = 20
# The regression reads this many of the most frequent items, and takes this many steps.
_MOST_TEACHERS = 200_000
_STEPS = 20
_ITEMS_AT_ONCE = 100_000


class _Lines(NamedTuple):
    """The table's distinct items, in the order of their ids. Each has a line in the matrix of marks."""

    ids: pa.Array
    line_of_row: np.ndarray
    # Each item has its row of the model here, or -1 if it is new.
    model_rows: np.ndarray

    @classmethod
    def of(cls, row_ids: pa.Array, model: StoredModel) -> "_Lines":
        ids = pc.unique(row_ids).sort()
        return cls(ids, ids_in(row_ids, ids), ids_in(ids, _trimmed_ids(model.vocabulary)))


def _trimmed_ids(vocabulary: pa.Table) -> pa.Array:
    """The table's ids come without spaces around them, where a log's keep theirs."""
    return pc.utf8_trim_whitespace(strings(vocabulary["word"]))


def with_attributes(
    model: StoredModel, row_ids: pa.Array, columns: pa.Table, labels: pa.Array | None, source: str
) -> StoredModel:
    """A copy of the model in memory, with steadier vectors, and with the table's new items at its end."""
    lines = _Lines.of(row_ids, model)
    teachers = _choose_teachers(lines, model, source)
    marks = mark_matrix(columns, lines.line_of_row, len(lines.ids))
    # A mark that only one known item has says nothing of any other.
    marks = marks[:, np.flatnonzero(np.bincount(marks[teachers].indices, minlength=marks.shape[1]) > 1)]

    teacher_rows = lines.model_rows[teachers]
    teacher_counts = model.counts[teacher_rows].astype(np.float32)
    weights = teacher_counts / (teacher_counts + _HALF_WEIGHT_COUNT)
    regression = _Regression.of(marks[teachers], model.vectors[teacher_rows], weights)

    new_lines = np.flatnonzero(lines.model_rows < 0)
    rows = lines.model_rows.copy()
    rows[new_lines] = len(model) + np.arange(len(new_lines))
    vectors = np.pad(model.vectors, ((0, len(new_lines)), (0, 0)))
    shares = ATTRIBUTE_EVIDENCE / (np.pad(model.counts, (0, len(new_lines))) + ATTRIBUTE_EVIDENCE)
    for span in strides(len(rows), _ITEMS_AT_ONCE):
        vectors[rows[span]] += shares[rows[span], None] * regression.predict(marks[span])

    new_items = {
        "word": lines.ids.take(new_lines),
        "count": np.zeros(len(new_lines), np.int64),
        "new": np.ones(len(new_lines), bool),
    }
    vocabulary = append_words(model.vocabulary, pa.table(new_items))
    if labels is not None:
        vocabulary = _with_missing_labels(vocabulary, row_ids, labels)
    partners = model.partners.padded(len(vocabulary)) if model.partners else None
    return replace(model, vocabulary=vocabulary, vectors=vectors, partners=partners)


def _choose_teachers(lines: _Lines, model: StoredModel, source: str) -> np.ndarray:
    """The lines of the most frequent items that the model has."""
    known = np.flatnonzero(lines.model_rows >= 0)
    if not len(known):
        example = lines.ids[0].as_py()[:40] if len(lines.ids) else ""
        raise InputError(
            f"No item of the log is in {source}: its ids are like {example!r}, and the log's like "
            f"{model.words[0][:40]!r}. Check --attributes, and how the ids are spelled."
        )
    return known[np.argsort(lines.model_rows[known])[:_MOST_TEACHERS]]


class _Regression(NamedTuple):
    mean: np.ndarray
    # This has a line for each mark.
    coefficients: np.ndarray

    @classmethod
    def of(cls, marks: sparse.csr_array, targets: np.ndarray, weights: np.ndarray) -> "_Regression":
        mean = weights @ targets / max(weights.sum(), 1e-9)
        weighted_marks = sparse.csr_array(marks.multiply(weights[:, None]).T)
        gram = weighted_marks @ marks
        return cls(mean, _conjugate_gradients(gram, weighted_marks @ (targets - mean)))

    def predict(self, marks: sparse.csr_array) -> np.ndarray:
        return self.mean + marks @ self.coefficients


def _conjugate_gradients(gram: sparse.csr_array, right_sides: np.ndarray) -> np.ndarray:
    """Solve (gram + RIDGE) X = right_sides. scipy's solvers take only one column at a time."""
    inverse_diagonal = 1 / (gram.diagonal()[:, None] + np.float32(RIDGE))
    solution = np.zeros_like(right_sides)
    residual = right_sides.copy()
    direction = residual * inverse_diagonal
    progress = dots(residual.T, direction.T)
    for _ in range(_STEPS):
        change = gram @ direction + np.float32(RIDGE) * direction
        step = _ratio(progress, dots(direction.T, change.T))
        solution += step * direction
        residual -= step * change

        preconditioned = residual * inverse_diagonal
        earlier_progress = progress
        progress = dots(residual.T, preconditioned.T)
        direction = preconditioned + _ratio(progress, earlier_progress) * direction
    return solution


def _ratio(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """A column that is already solved has 0 for both, and then takes no further step."""
    return np.divide(numerators, denominators, out=np.zeros_like(numerators), where=denominators > 1e-30)


def _with_missing_labels(vocabulary: pa.Table, row_ids: pa.Array, labels: pa.Array) -> pa.Table:
    """Give the items that the log did not name their labels from the table."""
    labels = cleaned_labels(labels)
    is_filled = pc.not_equal(labels, "")
    places = pc.index_in(_trimmed_ids(vocabulary), row_ids.filter(is_filled))
    column = labels.filter(is_filled).take(places).cast(pa.string())
    if "label" in vocabulary.schema.names:
        column = pc.coalesce(vocabulary["label"], column)
        vocabulary = vocabulary.drop_columns(["label"])
    return vocabulary.append_column("label", column)
