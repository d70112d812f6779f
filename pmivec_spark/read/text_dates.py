"""The guard against a --where that would compare dates as text, where 31/01/2026 comes after 01/02/2026."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import trues
from pmivec_spark.errors import InputError
from pmivec_spark.read.conditions import tokens_of

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
# As text, these spellings do not sort by time, or do not sort with a literal like '2026-01-31 14:30'.
_UNSORTABLE_DATES = (
    r"^\d\d?[-/.] ?\d\d?[-/.] ?\d\d",  # 31/01/2026
    rf"^([a-z]{{3,9}},? )?(\d\d?[-/. ]+{_MONTH}[-/., ]+\d\d|{_MONTH} +\d\d?\b.*\d{{4}})",  # 31 Jan 2026
    r"^\d{4}([/.]\d\d?[/.]\d|年|-\d-\d|-\d\d-\d\b)",  # 2026/01/31 and 2026-1-31
    r"^\d{4}-\d\d-\d\d[ T](\d:|[\d:.]+ ?[ap]\.?m)",  # 2026-01-31 9:30
)
_DATE_PARSER = re.compile(r"(try_)?to_(date|timestamp\w*|unix_timestamp)|unix_timestamp")
_ORDERING = {"<", "<=", ">", ">=", "between", "least", "greatest"}
_DATE_LITERAL = re.compile(r"""['"]\s*\d{4}-\d\d""")


def compares_as_text(where: str, column: str) -> bool:
    """Whether the condition orders the column, or holds it to a year-first date, without parsing it."""
    for predicate in _split_predicates(where):
        compares = any(token in _ORDERING or _DATE_LITERAL.match(token) for token in predicate)
        if compares and column.lower() in _unparsed_names(predicate):
            return True
    return False


def check_dates(values: pa.Array, where: str, column: str, source: str) -> None:
    """Refuse dates that would be misplaced. `values` are from a column for which `compares_as_text` holds."""
    values = pc.utf8_trim_whitespace(values.drop_null())
    patterns = list(_UNSORTABLE_DATES)
    # As text, any time after a T is later than any time after a space.
    for in_literal, in_value in (("T", " "), (" ", "T")):
        if re.search(rf"\d{{4}}-\d\d-\d\d{in_literal}\d", where):
            patterns.append(rf"^\d{{4}}-\d\d-\d\d{in_value}\d")

    is_unsortable = pc.match_substring_regex(values, "|".join(patterns), ignore_case=True)
    if trues(is_unsortable):
        example = values.filter(is_unsortable)[0].as_py()[:40]
        raise InputError(
            f"--where would compare the dates in {column!r} of {source}, such as {example!r}, as text, and "
            "wrongly. Parse them, as in to_timestamp(day, 'd/M/yyyy H:mm') >= '2026-01-31'."
        )


def _split_predicates(where: str) -> list[list[str]]:
    """Cut the condition's tokens at each AND and OR at any depth, though not at the AND of a BETWEEN."""
    predicates: list[list[str]] = [[]]
    for token in tokens_of(where):
        current = predicates[-1]
        ends_between = token == "and" and current.count("between") > current.count("and")
        if token in ("and", "or") and not ends_between:
            predicates.append([])
        else:
            current.append(token)
    return predicates


def _unparsed_names(tokens: list[str]) -> set[str]:
    """The names that stand outside every call such as to_date(…)."""
    names = set()
    open_calls: list[str] = []
    previous = ""
    for token in tokens:
        if token == "(":
            open_calls.append(previous)
        elif token == ")":
            del open_calls[-1:]  # The opening bracket may belong to an earlier predicate.
        elif not any(map(_DATE_PARSER.fullmatch, open_calls)):
            names.add(token.strip("`"))
        previous = token
    return names
