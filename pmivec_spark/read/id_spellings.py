"""The spellings of one id, such as 501 and 501.0, and which of them a model or a lake has. See `ids.py`."""

import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import strings, trues
from pmivec_spark.config import Settings
from pmivec_spark.read import exponents

# A number with a leading zero, such as 007.0, was never a float.
INTEGER = r"^(0|-?[1-9]\d*)$"
POINT_ZERO = r"^(0|-?[1-9]\d*)\.0+$"
FRACTION = r"^-?\d+\.\d*[1-9]\d*$|^\d+(\.\d+){2,}$"
# A spreadsheet may part thousands with a comma, an apostrophe or a no-break space.
_THOUSANDS_MARK = r"[,'’\x{a0}\x{202f}]"
_WITH_THOUSANDS = rf"^[1-9]\d?\d?({_THOUSANDS_MARK}\d{{3}})+$"
# Two ids may differ only in what nobody sees: padding, a kind of space, or how an accent is stored.
_UNUSUAL_SPACE = r"[\x{a0}\x{2000}-\x{200a}\x{202f}]"
_PADDING = r"^[\s\p{Zs}\x00]+|[\s\p{Zs}\x00]+$"
_COMBINING = r"[\x{300}-\x{36f}\x{1160}-\x{11ff}\x{3099}\x{309a}]"
# East Asian keyboards type digits at full width.
_WIDE_DIGIT = "[０-９]"
_PLAIN_DIGITS = str.maketrans("０１２３４５６７８９", "0123456789")
_UNTIDY = f"{_UNUSUAL_SPACE}|{_PADDING}|{_COMBINING}|{_WIDE_DIGIT}"


def tidied(ids: pa.Array) -> pa.Array:
    """The ids without padding or marks between thousands, with plain spaces and digits, and composed."""
    is_untidy = pc.match_substring_regex(ids, f"{_UNTIDY}|{_WITH_THOUSANDS}")
    if not trues(is_untidy):
        return ids
    tidy = pc.replace_substring_regex(ids.filter(is_untidy), _PADDING, "")
    digits = pc.replace_substring_regex(tidy, _THOUSANDS_MARK, "")
    tidy = pc.if_else(pc.match_substring_regex(tidy, _WITH_THOUSANDS), digits, tidy)
    tidy = pc.replace_substring_regex(tidy, _UNUSUAL_SPACE, " ")
    narrow = [text.translate(_PLAIN_DIGITS) for text in tidy.to_pylist()]
    composed = strings([unicodedata.normalize("NFC", text) for text in narrow])
    return pc.replace_with_mask(ids, is_untidy, composed)


def respelled(ids: pa.Array, spelling: str) -> pa.Array:
    """The ids as this choice of --id-spelling has them."""
    if spelling == "exact":
        return ids
    if spelling == "decimal":
        return tidied(ids)
    integers = without_point_zero(exponents.written_out(tidied(ids)))
    if spelling == "float":
        return pc.replace_substring_regex(integers, INTEGER, r"\1.0")
    return integers


def spelling_of(known_ids: pa.Array | pa.ChunkedArray) -> str | None:
    """The --id-spelling with which new rows give the same ids as a model or a lake has, if those show it."""
    known_ids = strings(known_ids)
    integer_count = count_matches(known_ids, INTEGER)
    point_zero_count = count_matches(known_ids, POINT_ZERO)
    fraction_count = count_matches(known_ids, FRACTION)
    # Only an earlier release, or --id-spelling exact, can have stored these.
    if not tidied(known_ids).equals(known_ids) or count_matches(known_ids, exponents.WITH_EXPONENT):
        return "exact"
    if point_zero_count > integer_count + fraction_count:
        return "float"
    if fraction_count and (point_zero_count or fraction_count >= integer_count):
        return "decimal"
    return "integer" if integer_count else None


def respelled_like(ids: pa.Array, known_ids: pa.ChunkedArray) -> pa.Array:
    """Other ids of a model's items, such as those of their attributes, as the model spells them."""
    spelling = spelling_of(known_ids)
    return respelled(ids, spelling) if spelling else tidied(ids)


def spelled_like(settings: Settings, known_ids: pa.Array | pa.ChunkedArray) -> Settings:
    """The settings with which items are spelled as these are, unless the user chose a spelling."""
    if settings.input.id_spelling or not settings.kind.has_items:
        return settings
    return settings.changed(id_spelling=spelling_of(known_ids))


def without_point_zero(ids: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(ids, POINT_ZERO, r"\1")


def matches(ids: pa.Array, pattern: str) -> pa.Array:
    return ids.filter(pc.match_substring_regex(ids, pattern))


def count_matches(ids: pa.Array, pattern: str) -> int:
    return trues(pc.match_substring_regex(ids, pattern))
