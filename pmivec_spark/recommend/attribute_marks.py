"""From a table of attributes to a sparse matrix of *marks*, with a line for each item.

A mark is one value of one column, such as the brand Acme, or one word of any column, such as "teacup". Case,
wide letters and surrounding spaces make no difference, and each element of an array is a value.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from pmivec_spark.arrays import strings
from pmivec_spark.read.columns import plain_type, to_plain

# Only the start of a long text is split into words.
_MOST_CHARACTERS = 300
_BETWEEN_WORDS = r"[^\pL\pN]+"


def mark_matrix(columns: pa.Table, line_of_row: np.ndarray, line_count: int) -> sparse.csr_array:
    """Each row of `columns` marks one line. A value's mark is 1, and a line's words have length 1."""
    blocks = []
    word_lines = [np.empty(0, np.int64)]
    words = [strings([])]
    for column in columns.columns:
        rows, values = _values_of(column.combine_chunks())
        lines = line_of_row[rows]
        blocks.append(_indicators(lines, values, line_count))
        if _is_text(column.type):
            places, column_words = _words_of(values)
            word_lines.append(lines[places])
            words.append(column_words)

    word_block = _indicators(np.concatenate(word_lines), pa.concat_arrays(words), line_count)
    word_counts = np.diff(word_block.indptr)
    word_block.data /= np.sqrt(word_counts.repeat(word_counts))
    return sparse.csr_array(sparse.hstack([*blocks, word_block], "csr", np.float32))


def _is_text(column_type: pa.DataType) -> bool:
    column_type = plain_type(column_type)
    is_list = pa.types.is_large_list(column_type)
    return pa.types.is_large_string(column_type.value_type if is_list else column_type)


def _values_of(column: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The column's values that are not blank, as text in lower case, and the row of each."""
    column = to_plain(column)
    rows = np.arange(len(column))
    if pa.types.is_large_list(column.type):
        rows = pc.list_parent_indices(column).to_numpy()
        column = column.flatten()
    # A picture's bytes, a map or a struct within an array has no value that items could share.
    if pa.types.is_nested(column.type) or "binary" in str(column.type):
        return rows[:0], strings([])
    normalized = pc.utf8_normalize(strings(column), "NFKC")
    values = pc.utf8_lower(pc.utf8_trim_whitespace(normalized)).fill_null("")
    is_filled = pc.not_equal(values, "")
    return rows[is_filled.to_numpy(zero_copy_only=False)], values.filter(is_filled)


def _words_of(values: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The words of the values, and the place of the value that each is from."""
    # Many items share a value, so only the distinct ones are split.
    encoded = values.dictionary_encode()
    starts = pc.utf8_slice_codeunits(encoded.dictionary, 0, _MOST_CHARACTERS)
    word_lists = pc.split_pattern_regex(starts, _BETWEEN_WORDS).take(encoded.indices)
    words = strings(word_lists.flatten())
    is_word = pc.not_equal(words, "")
    places = pc.list_parent_indices(word_lists).filter(is_word).to_numpy()
    return places, words.filter(is_word)


def _indicators(lines: np.ndarray, marks: pa.Array, line_count: int) -> sparse.csr_array:
    """A column for each distinct mark, with a 1 in each line that has it."""
    encoded = marks.dictionary_encode()
    ones = np.ones(len(lines), np.float32)
    matrix = sparse.csr_array(
        (ones, (lines, encoded.indices.to_numpy())), (line_count, len(encoded.dictionary))
    )
    matrix.data[:] = 1
    return matrix
