"""Read similarity and analogy sets as people save them.

A similarity set has two words and a score on each line, and an analogy set has four words:

    tiger,cat,7.35                  Athens Greece Oslo Norway

There is no standard format. So the separator and the kind of set are those under which most lines fit, and
titles, headers, comments, row numbers and extra columns are recognised and passed over.
"""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pmivec_spark.errors import InputError
from pmivec_spark.read.formats.opening import open_text

MAX_BYTES = 100 << 20
_SEPARATORS = "\t;,| "
# The csv module refuses a very long field, so a line is cut here. No set has such lines.
_LONGEST_LINE = 10_000
# A line of only these characters is blank. A spreadsheet saves an empty row as ",,".
_BLANK_CHARACTERS = ' \t,;|"'
# This matches a comment, or the heading of a section of analogies, such as ": capitals".
_COMMENT = re.compile(r'\s*"?(#|:(\s|$|\w))')
# A number may have a decimal comma.
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
# These match the names that headers give to a column of scores, and to a column of words.
_SCORE_NAME = re.compile(
    r"score|sim|similarity|simlex999|human.*|mean|average.*|rating|relatedness", re.IGNORECASE
)
_WORD_NAME = re.compile(r"(word|w)[ _]?[\dabcd]|[abcd]\*?|target|answer|expected", re.IGNORECASE)
# A title, a header and the like may make up this many lines beyond half of a short file.
_LINES_OF_HEADINGS = 3


@dataclass
class EvaluationSet:
    """Rows of two words with `scores`, or of four words without. The `skipped` lines fit neither."""

    name: str
    rows: list[list[str]]
    scores: list[float] | None
    skipped: list[int]


class _Line(NamedTuple):
    number: int
    cells: list[str]


class _Reading(NamedTuple):
    """A file's lines under one separator, and those of them that have the shape of one kind of set."""

    lines: list[_Line]
    has_shape: Callable[[list[str]], bool]
    rows: list[_Line]


def find_sets(paths: list[str]) -> list[Path]:
    """The files that the paths name. A folder stands for its files, apart from hidden ones."""
    files = []
    for path in map(Path, paths):
        files_at_path = _files_at(path)
        if not files_at_path:
            raise InputError(f"There is no evaluation set at {path}. Check the path.")
        files += files_at_path
    return files


def _files_at(path: Path) -> list[Path]:
    if path.is_dir():
        files = [file for file in path.iterdir() if file.is_file()]
        return sorted(file for file in files if not file.name.startswith((".", "_")))
    return [path] if path.exists() else []


def read_set(path: Path) -> EvaluationSet:
    reading = _best_reading(_content_lines(path))
    rows = reading.rows
    if not rows or 2 * len(rows) < len(reading.lines) - _LINES_OF_HEADINGS:
        raise InputError(
            f"{path} is not an evaluation set. Each line needs two words and a score, or four words; "
            "give running text with --held-out."
        )
    skipped = _skipped_lines(reading)

    if reading.has_shape is _is_analogy:
        questions = [row.cells for row in rows]
        # A header of four names has the shape of a question too.
        if all(_WORD_NAME.fullmatch(cell) for cell in questions[0]):
            del questions[0]
        return EvaluationSet(path.stem, questions, None, skipped)

    lines_above = [line for line in reading.lines if line.number < rows[0].number]
    header = lines_above[-1].cells if lines_above else []
    first_word, second_word, score = _choose_columns(path, rows, header)
    table = _padded(rows)
    pairs = [[cells[first_word], cells[second_word]] for cells in table]
    scores = [float(cells[score].replace(",", ".")) for cells in table]
    return EvaluationSet(path.stem, pairs, scores, skipped)


def _content_lines(path: Path) -> dict[int, str]:
    """The lines that are neither blank nor comments, by their numbers."""
    with open_text(str(path)) as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise InputError(
            f"{path} is over {MAX_BYTES >> 20} MB, too large for a set. Give text with --held-out."
        )
    return {
        number: line
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip(_BLANK_CHARACTERS) and not _COMMENT.match(line)
    }


def _best_reading(texts: dict[int, str]) -> _Reading:
    """The separator and the kind of set under which most lines fit. In a tie, the first tried wins."""
    readings = []
    for separator in _SEPARATORS:
        lines = [_Line(number, _split_cells(text, separator)) for number, text in texts.items()]
        for has_shape in (_is_scored_pair, _is_analogy):
            rows = [line for line in lines if has_shape(line.cells)]
            readings.append(_Reading(lines, has_shape, rows))
    return max(readings, key=lambda reading: len(reading.rows))


def _split_cells(text: str, separator: str) -> list[str]:
    """The line's cells, without empty ones at its end."""
    if separator == " ":
        return text.split()
    reader = csv.reader([text[:_LONGEST_LINE]], delimiter=separator, skipinitialspace=True)
    cells = [cell.strip() for cell in next(reader)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _skipped_lines(reading: _Reading) -> list[int]:
    """The numbers of the lines that were meant as rows and do not fit."""
    first_row = reading.rows[0]
    skipped = []
    for line in reading.lines:
        if line.number < first_row.number:
            # Above the first row, a line is a title or a header, unless it is about as wide as a row and
            # names no column.
            missing_cells = len(first_row.cells) - len(line.cells)
            if missing_cells in (0, 1) and not _is_header(line.cells):
                skipped.append(line.number)
        elif not reading.has_shape(line.cells):
            skipped.append(line.number)
    return skipped


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _is_header(cells: list[str]) -> bool:
    return any(_SCORE_NAME.fullmatch(cell) or _WORD_NAME.fullmatch(cell) for cell in cells)


def _is_analogy(cells: list[str]) -> bool:
    return len(cells) == 4 and all(cells)


def _is_scored_pair(cells: list[str]) -> bool:
    filled_cells = [cell for cell in cells if cell]
    if len(filled_cells) < 3:
        return False
    is_number = [_is_number(cell) for cell in cells]
    if is_number == [True, False, False]:  # the score comes first
        return True
    if len(cells) == 4 and is_number[2] and not is_number[3]:  # an analogy, such as "1 one 2 two"
        return False
    return any(is_number[2:])


def _padded(rows: list[_Line]) -> list[list[str]]:
    """The rows' cells, with empty ones added so that all are as wide as the widest."""
    width = max(len(row.cells) for row in rows)
    return [row.cells + [""] * (width - len(row.cells)) for row in rows]


def _choose_columns(path: Path, rows: list[_Line], header: list[str]) -> tuple[int, int, int]:
    """The columns of the first word, the second word and the score."""
    table = _padded(rows)
    width = len(table[0])
    columns = [column for column in range(width) if any(cells[column] for cells in table)]
    numeric = [column for column in columns if all(_is_number(cells[column]) for cells in table)]

    has_row_numbers = len(columns) > 3 and columns[0] in numeric and columns[1] not in numeric
    if has_row_numbers:
        columns = columns[1:]
    score_is_first = len(columns) == 3 and numeric == columns[:1]
    if score_is_first:
        columns = [*columns[1:], columns[0]]

    score_columns = [column for column in columns[2:] if column in numeric]
    if len(score_columns) > 1:
        named_as_scores = [column for column, name in enumerate(header) if _SCORE_NAME.fullmatch(name)]
        score_columns = [column for column in score_columns if column in named_as_scores]

    # Without a header, a short row may mean that decimal commas have split the other rows' scores.
    short_rows = [row.number for row in rows if len(row.cells) != width]
    if len(score_columns) != 1 or (short_rows and not header):
        where = f" (see line {short_rows[0]})" if short_rows else ""
        raise InputError(
            f"It is not clear which column of {path} is the score{where}. "
            "Keep two words and one number on each line, or name the column 'score' in a header."
        )
    return columns[0], columns[1], score_columns[0]
