"""Signs that rows of text are something else: ids, lists, edges, markup, a footer, or unspaced words."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import trues
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError
from pmivec_spark.read.notices import DOUBT, LOOKED, MARKUP, REPEATED
from pmivec_spark.text.tokenizers import Split, Tokenizer

_ROWS, _CHARACTERS, _FEWEST_ROWS = 1000, 2000, 3
_ITEM = r"""(?:'[^']*'|"[^"]*"|[^\s,'"\[\](){}]+)"""
_LIST = rf"^(?:[\[({{]\s*(?:{_ITEM}(?:\s*,\s*{_ITEM})*,?|(?:'[^']*'\s*|[\d.]+\s*)*)\s*[\])}}]|\[{_ITEM},.*…)$"
_ID = r"[\w.:/-]*\d[\w.:/-]*"
_EDGE = r"^[^\s,;]+[\s,;]+[^\s,;]+[\s,;]+\d+(?:\.\d+)?(?:[eE][-+]?\d+)?$"
_MARKUP = (
    r"</[A-Za-z][\w:-]*>|<[A-Za-z][\w:-]* +[\w:-]+=|<\?xml|<!DOCTYPE"
    r"|^WARC(/\d|-[\w-]+:)|^Content-(Type|Length):"
)
_SHORTEST_FOOTER, _SHOWN = 20, 80
# Longer than the words of these scripts are.
CLAUSES = {
    "Japanese": r"[はがをにでとの][\p{Han}\p{Katakana}ー]+\p{Hiragana}|\p{Hiragana}{10}",
    "Chinese": r"\p{Han}{6}",
    "Thai, Lao, Khmer or Burmese": r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{18}",
}
_EVENTS = "For a row an event, give --column, --group-by, and --order-by or --baskets."


def _shapes(values: pa.Array) -> pa.Array:
    rows = pc.utf8_trim_whitespace(values[:_ROWS].drop_null())
    rows = rows.filter(pc.not_equal(rows, ""))
    cut = pc.binary_join_element_wise(
        pc.utf8_slice_codeunits(rows, 0, _CHARACTERS), *(pa.scalar(x, rows.type) for x in ("…", ""))
    )
    return pc.if_else(pc.greater(pc.utf8_length(rows), _CHARACTERS), cut, rows)


def _nearly_all(rows: pa.Array, pattern: str) -> bool:
    return len(rows) >= _FEWEST_ROWS and trues(pc.match_substring_regex(rows, pattern)) >= 0.9 * len(rows)


def refuse_lists(values: pa.Array, source: str) -> None:
    if _nearly_all(rows := _shapes(values), _LIST):
        raise InputError(
            f"{source} has lists written as text, such as {rows[0].as_py()[:40]}. Store them as arrays, in "
            "Parquet or JSON Lines, or write the ids with spaces between them and add --preset items."
        )


def look_at(
    values: pa.Array, source: str, settings: Settings, tokenizer: Tokenizer, tally: Counter[str]
) -> None:
    if not pa.types.is_large_string(values.type):
        return
    refuse_lists(values, source)
    rows, as_given, doubt = _shapes(values), tokenizer.name == "whitespace", None
    if _nearly_all(rows, _EDGE):
        doubt = "an edge list with weights. If so, give it the CSV header a,b,count and use --pairs."
    elif _nearly_all(rows, rf"^{_ID}$" if not settings.kind.has_items else r"^[^\s,;|]+$"):
        doubt = f"one id each. {_EVENTS}"
    elif as_given and settings.kind.has_items and _nearly_all(rows, r"^\S*[^\s,;|][,;|] ?[^\s,;|]"):
        doubt = f"ids between commas or the like, and only spaces part ids. Put spaces there. {_EVENTS}"
    elif not as_given and _nearly_all(rows, rf"^(?:{_ID}[\s,;|]*)+…?$"):
        doubt = "ids, which are cut and lowered as words are. To keep them as given, add --preset items."
    if doubt:
        tally[f"{DOUBT}The rows look like {doubt}"] = 1
    if settings.kind.has_items or not len(rows):
        return
    marked = rows.filter(pc.match_substring_regex(rows, _MARKUP))
    tally.update({LOOKED + "rows": len(rows), LOOKED + "markup": len(marked)})
    if len(marked):
        tally[MARKUP + marked[0].as_py()[:_SHOWN]] += 1
    seen = pc.value_counts(rows.filter(pc.greater_equal(pc.utf8_length(rows), _SHORTEST_FOOTER)))
    for each in seen.filter(pc.greater_equal(seen.field("counts"), max(len(rows) // 25, 2))).to_pylist():
        tally[REPEATED + each["values"][:_SHOWN]] += each["counts"]


def count_clauses(split: Split, tokenizer: Tokenizer, tally: Counter[str]) -> None:
    foreign = np.flatnonzero(~pc.string_is_ascii(split.words).to_numpy(zero_copy_only=False))
    for language, pattern in CLAUSES.items() if tokenizer.name != "chinese" else ():
        found = pc.match_substring_regex(split.words.take(foreign), pattern).to_numpy(zero_copy_only=False)
        if found.any():
            tally[LOOKED + language] = int(
                np.bincount(split.codes, minlength=len(split.words))[foreign[found]].sum()
            )
