"""Similarity and analogy sets, read as people save them."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from pmivec_spark.errors import InputError
from pmivec_spark.read.formats.opening import opened

MAX_BYTES = 100 << 20
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_SCORE_NAME = re.compile(
    r"score|sim|similarity|simlex999|human.*|mean|average.*|rating|relatedness", re.IGNORECASE
)
_ANALOGY_NAME = re.compile(r"(word|w)[ _]?[\dabcd]|[abcd]\*?|target|answer|expected", re.IGNORECASE)
Row = tuple[int, list[str]]  # a line's number, and its cells


@dataclass
class EvaluationSet:
    """Rows of two words with `scores`, or of four words without. `skipped` lines fit neither."""

    name: str
    rows: list[list[str]]
    scores: list[float] | None
    skipped: list[int]


def find_sets(paths: list[str]) -> list[Path]:
    found: list[Path] = []
    for path in map(Path, paths):
        files = (
            sorted(f for f in path.iterdir() if f.is_file() and f.name[0] not in "._")
            if path.is_dir()
            else [path]
        )
        if not path.exists() or not files:
            raise InputError(f"There is no evaluation set at {path}. Check the path.")
        found += files
    return found


def read_set(path: Path) -> EvaluationSet:
    """Of the usual separators, the one is taken under which most lines have a set's shape."""
    with opened(str(path)) as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise InputError(
            f"{path} is over {MAX_BYTES >> 20} MB, too large for a set. Give text with --held-out."
        )
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip(' \t,;|"')]
    lines = [(number, line) for number, line in lines if not re.match(r'\s*"?(#|:(\s|$|\w))', line)]
    readings = [[(number, _cells(line, separator)) for number, line in lines] for separator in "\t;,| "]
    shaped = [(rows, shape) for rows in readings for shape in (_is_scored, _is_analogy)]
    rows, shape = max(shaped, key=lambda option: sum(option[1](cells) for _, cells in option[0]))
    fitting = [row for row in rows if shape(row[1])]
    if len(fitting) * 2 < len(rows) - 3 or not fitting:
        raise InputError(
            f"{path} is not an evaluation set. Each line needs two words and a score, or four words; "
            "give running text with --held-out."
        )
    above = [cells for number, cells in rows if number < fitting[0][0]]
    # Above the first row, a line is a title or a header, unless it is as wide as a row and names no column.
    first, width = fitting[0][0], len(fitting[0][1])
    broken = [n for n, cells in rows if n < first and 0 <= width - len(cells) <= 1 and not _is_header(cells)]
    skipped = broken + [number for number, cells in rows if number > first and not shape(cells)]
    if shape is _is_analogy:
        questions = [cells for _, cells in fitting]
        return EvaluationSet(
            path.stem, questions[all(map(_ANALOGY_NAME.fullmatch, questions[0])) :], None, skipped
        )
    return _scored(path, fitting, above[-1] if above else [], skipped)


def _cells(line: str, separator: str) -> list[str]:
    cells = (
        line.split()
        if separator == " "
        else next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True))
    )
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_header(cells: list[str]) -> bool:
    return any(_SCORE_NAME.fullmatch(cell) or _ANALOGY_NAME.fullmatch(cell) for cell in cells)


def _is_scored(cells: list[str]) -> bool:
    if sum(map(bool, cells)) < 3:
        return False
    if len(cells) == 3 and [bool(_NUMBER.fullmatch(cell)) for cell in cells] == [True, False, False]:
        return True
    if len(cells) == 4 and _NUMBER.fullmatch(cells[2]) and not _NUMBER.fullmatch(cells[3]):
        return False
    return any(map(_NUMBER.fullmatch, cells[2:]))


def _is_analogy(cells: list[str]) -> bool:
    return len(cells) == 4 and all(cells)


def _scored(path: Path, rows: list[Row], header: list[str], skipped: list[int]) -> EvaluationSet:
    width = max(len(cells) for _, cells in rows)
    table = [cells + [""] * (width - len(cells)) for _, cells in rows]
    filled = [column for column in range(width) if any(cells[column] for cells in table)]
    numeric = [column for column in filled if all(_NUMBER.fullmatch(cells[column]) for cells in table)]
    if len(filled) > 3 and filled[0] in numeric and filled[1] not in numeric:  # row numbers
        filled = filled[1:]
    if len(filled) == 3 and numeric == filled[:1]:  # the score comes first
        filled = [*filled[1:], filled[0]]
    candidates = [column for column in filled[2:] if column in numeric]
    if len(candidates) > 1:
        candidates = [c for c in candidates if c < len(header) and _SCORE_NAME.fullmatch(header[c])]
    ragged = [number for number, cells in rows if len(cells) != width]
    if len(candidates) != 1 or (ragged and not header):
        where = f" (see line {ragged[0]})" if ragged else ""
        raise InputError(
            f"It is not clear which column of {path} is the score{where}. "
            "Keep two words and one number on each line, or name the column 'score' in a header."
        )
    scores = [float(cells[candidates[0]].replace(",", ".")) for cells in table]
    return EvaluationSet(
        path.stem, [[cells[column] for column in filled[:2]] for cells in table], scores, skipped
    )
