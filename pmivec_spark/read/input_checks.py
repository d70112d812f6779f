"""Looking for signs that rows of text are something else: ids, lists, edges, markup, a footer or clauses.

Such input would train without an error and give a useless model. Each task looks at the first rows of each
piece, and notes what it sees in the piece's tally. `tallies.py` then judges the sums on the driver.
"""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import trues
from pmivec_spark.config import DataKind, Settings
from pmivec_spark.errors import InputError
from pmivec_spark.read.notices import CHECKED, MARKUP, REPEATED, WARNING
from pmivec_spark.read.row_shapes import refuse_misread_items
from pmivec_spark.text.tokenizers import Split, Tokenizer

MAX_WEIGHT = 1e12
# So that the checks cost little, they see only this many rows of a piece and characters of a row. A row that
# was cut short ends in "…", which the patterns allow for.
_SAMPLE_ROWS = 1000
_SAMPLE_CHARACTERS = 2000
# A pattern describes the input if it fits this share of the sample, and the sample has this many rows.
_NEARLY_ALL = 0.9
_MIN_ROWS = 3
# Shorter rows, such as "Thanks!", repeat in any text, and are not taken for a footer.
_MIN_FOOTER_CHARACTERS = 20
_EXAMPLE_CHARACTERS = 80

_LIST_ITEM = r"""(?:'[^']*'|"[^"]*"|[^\s,'"\[\](){}]+)"""
_WITH_COMMAS = rf"{_LIST_ITEM}(?:\s*,\s*{_LIST_ITEM})*,?"  # 'a', 'b'
_WITH_SPACES = r"(?:'[^']*'\s*|[\d.]+\s*)*"  # 'a' 'b', as numpy prints an array
_WHOLE_LIST = rf"[\[({{]\s*(?:{_WITH_COMMAS}|{_WITH_SPACES})\s*[\])}}]"
_LIST_CUT_SHORT = rf"\[{_LIST_ITEM},.*…"
_LIST = rf"^(?:{_WHOLE_LIST}|{_LIST_CUT_SHORT})$"

_WEIGHTED_EDGE = r"^[^\s,;]+[\s,;]+[^\s,;]+[\s,;]+\d+(?:\.\d+)?(?:[eE][-+]?\d+)?$"  # a b 2.5
_ID = r"[\w.:/-]*\d[\w.:/-]*"  # Among words, an id is told by having a digit.
_ONE_ID = rf"^{_ID}$"
_ONLY_IDS = rf"^(?:{_ID}[\s,;|]*)+…?$"
_ONE_TOKEN = r"^[^\s,;|]+$"
_TWO_TOKENS = r"^\S+\s+\S+$"
# This finds XML and HTML tags, and the headers of a web crawl.
_MARKUP = (
    r"</[A-Za-z][\w:-]*>|<[A-Za-z][\w:-]* +[\w:-]+=|<\?xml|<!DOCTYPE"
    r"|^WARC(/\d|-[\w-]+:)|^Content-(Type|Length):"
)
# These scripts put no spaces between words. A token that matches is longer than their words are, so it must
# be a whole clause. Japanese comes first, since it has Chinese characters too.
CLAUSE_PATTERNS = {
    "Japanese": r"[はがをにでとの][\p{Han}\p{Katakana}ー]+\p{Hiragana}|\p{Hiragana}{10}",
    "Chinese": r"\p{Han}{6}",
    "Thai, Lao, Khmer or Burmese": r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{18}",
}
_EVENT_LOG_ADVICE = "For a row an event, give --column, --group-by, and --order-by or --baskets."


def refuse_lists(values: pa.Array, source: str) -> None:
    """Refuse strings such as "['a', 'b']", which is what a column of arrays becomes in a CSV file."""
    _refuse_lists_in(_sample(values), source)


def check_text_rows(
    texts: pa.Array, source: str, settings: Settings, tokenizer: Tokenizer, tally: Counter[str]
) -> None:
    """Refuse rows that would surely be misread, and note any other sign of trouble in the tally."""
    kind = settings.kind
    sample = _sample(texts)
    _refuse_lists_in(sample, source)
    if kind.has_items:
        refuse_misread_items(sample, source, settings)
    likely_content = None if settings.item_separator else _likely_content(sample, kind, tokenizer)
    if likely_content:
        tally[f"{WARNING}The rows look like {likely_content}"] = 1
    if len(sample) and not kind.has_items:
        tally[CHECKED + "rows"] += len(sample)
        _count_markup(sample, tally)
        _count_repeated_rows(sample, tally)


def count_clauses(split: Split, tokenizer: Tokenizer, tally: Counter[str]) -> None:
    """Count the tokens that are whole clauses of a language that the tokenizer cannot segment."""
    if tokenizer.name == "chinese":
        return
    non_ascii = np.flatnonzero(~pc.string_is_ascii(split.words).to_numpy(zero_copy_only=False))
    non_ascii_words = split.words.take(non_ascii)
    for language, pattern in CLAUSE_PATTERNS.items():
        is_clause = pc.match_substring_regex(non_ascii_words, pattern).to_numpy(zero_copy_only=False)
        if is_clause.any():
            word_counts = np.bincount(split.codes, minlength=len(split.words))
            tally[CHECKED + language] = int(word_counts[non_ascii[is_clause]].sum())


def _sample(texts: pa.Array) -> pa.Array:
    """The first rows that are not blank, with long ones cut short."""
    rows = pc.utf8_trim_whitespace(texts[:_SAMPLE_ROWS].drop_null())
    rows = rows.filter(pc.not_equal(rows, ""))
    beginnings = pc.utf8_slice_codeunits(rows, 0, _SAMPLE_CHARACTERS)
    ellipsis = pa.scalar("…", rows.type)
    no_separator = pa.scalar("", rows.type)
    shortened = pc.binary_join_element_wise(beginnings, ellipsis, no_separator)
    return pc.if_else(pc.greater(pc.utf8_length(rows), _SAMPLE_CHARACTERS), shortened, rows)


def _nearly_all_match(sample: pa.Array, pattern: str) -> bool:
    if len(sample) < _MIN_ROWS:
        return False
    return trues(pc.match_substring_regex(sample, pattern)) >= _NEARLY_ALL * len(sample)


def _refuse_lists_in(sample: pa.Array, source: str) -> None:
    if _nearly_all_match(sample, _LIST):
        raise InputError(
            f"{source} has lists written as text, such as {sample[0].as_py()[:40]}. Store them as arrays, in "
            "Parquet or JSON Lines, or write the ids with spaces between them and add --preset items."
        )


def _likely_content(sample: pa.Array, kind: DataKind, tokenizer: Tokenizer) -> str | None:
    """What the rows seem to be and how to read that, if it is not what the settings say."""
    if _nearly_all_match(sample, _WEIGHTED_EDGE):
        return "an edge list with weights. If so, give it the CSV header a,b,count and use --pairs."
    if _nearly_all_match(sample, _ONE_TOKEN if kind.has_items else _ONE_ID):
        return f"one id each. {_EVENT_LOG_ADVICE}"
    if kind.has_items and _is_sorted_by_user(sample):
        return f"a user and an item each. {_EVENT_LOG_ADVICE} Without a header, add --column-names user,item."
    if tokenizer.name != "whitespace" and _nearly_all_match(sample, _ONLY_IDS):
        return "ids, which are cut and lowered as words are. To keep them as given, add --preset items."
    return None


def _is_sorted_by_user(sample: pa.Array) -> bool:
    """Whether the rows have two ids each, and most repeat only the first id of the row before."""
    if not _nearly_all_match(sample, _TWO_TOKENS):
        return False
    first_ids = pc.replace_substring_regex(sample, r"\s.*", "")
    has_same_start = pc.equal(first_ids[1:], first_ids[:-1])
    is_another_row = pc.not_equal(sample[1:], sample[:-1])
    return trues(pc.and_(has_same_start, is_another_row)) > len(sample) / 2


def _count_markup(sample: pa.Array, tally: Counter[str]) -> None:
    """Count the rows that have markup, and keep the first as an example."""
    with_markup = sample.filter(pc.match_substring_regex(sample, _MARKUP))
    tally[CHECKED + "markup"] += len(with_markup)
    if len(with_markup):
        tally[MARKUP + with_markup[0].as_py()[:_EXAMPLE_CHARACTERS]] += 1


def _count_repeated_rows(sample: pa.Array, tally: Counter[str]) -> None:
    """Count each row that makes up 4% of the sample, a little under the 5% at which the driver warns."""
    long_rows = sample.filter(pc.greater_equal(pc.utf8_length(sample), _MIN_FOOTER_CHARACTERS))
    row_counts = pc.value_counts(long_rows)
    min_count = max(len(sample) // 25, 2)
    repeated = row_counts.filter(pc.greater_equal(row_counts.field("counts"), min_count))
    for row in repeated.to_pylist():
        tally[REPEATED + row["values"][:_EXAMPLE_CHARACTERS]] += row["counts"]


def checked_weights(column: pa.Array, source: str) -> np.ndarray:
    """A column of weights as floats, with 0 for a null. A negative or huge one is refused."""
    weights = column.cast(pa.float64(), safe=False).fill_null(0).to_numpy()
    is_allowed = (weights >= 0) & (weights <= MAX_WEIGHT)  # NaN fails both tests.
    if not is_allowed.all():
        raise InputError(
            f"{source} has the weight or count {weights[~is_allowed][0]:g}. "
            f"Each must be a number from 0 to {MAX_WEIGHT:g}; filter or rescale the column."
        )
    return weights
