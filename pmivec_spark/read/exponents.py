"""Long numbers that were written with an exponent, as 1.77236E+12 is.

A spreadsheet shows a long number so, and saves only the digits that it shows. Different barcodes or times
then become one, and nothing can part them again. Other programs write an exponent and lose nothing:

    1.2345678E7    Java and Spark write every digit, and no plus sign.
    1e+05          R writes the few round numbers so, where that is shorter.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import strings, trues
from pmivec_spark.errors import InputError

# A code such as 12E3 has neither a point nor a plus sign, and is no number.
WITH_EXPONENT = r"^[1-9]([.,]\d+[eE]\+?|[eE]\+)\d\d?$"
_PARTS = r"^\d[.,]?(?P<decimals>\d*)(?P<mark>[eE]\+?)(?P<exponent>\d+)$"
# A float holds every integer of up to this many digits.
_EXACT_DIGITS = 15
# With this many digits after the point, a Unix time in any unit still tells the second.
_DECIMALS_OF_A_SECOND = 9
# C and R round to at most this many. Python writes more, and leaves out only the zeros at the end.
_DECIMALS_WHEN_ROUNDED = 6
# A spreadsheet shows this many digits of a long number.
_DIGITS_SHOWN = 6
_POWERS_OF_TEN = 10 ** np.arange(19, dtype=np.int64)
_MILLIS_PER_QUARTER_HOUR = 900_000


def refuse_flattened(values: pa.Array, column: str, content: str) -> None:
    """Refuse numbers that have lost digits. `values` are distinct, and `content` is "ids" or "times"."""
    numbers = values.filter(pc.match_substring_regex(values, WITH_EXPONENT))
    if not len(numbers):
        return
    parts = pc.extract_regex(numbers, _PARTS)
    exponents = parts.field("exponent").cast(pa.int64()).to_numpy()
    marks = parts.field("mark").to_numpy(zero_copy_only=False)
    decimal_counts = pc.utf8_length(parts.field("decimals")).to_numpy()
    is_short = decimal_counts < exponents

    is_flattened = is_short & (marks == "E+")
    is_in_lower_case = is_short & (marks == "e+")
    if content == "ids":
        is_flattened |= exponents >= _EXACT_DIGITS
    else:
        is_flattened &= decimal_counts < _DECIMALS_OF_A_SECOND
        is_in_lower_case &= decimal_counts <= _DECIMALS_WHEN_ROUNDED
    if is_in_lower_case.sum() > len(values) / 2:
        is_flattened |= is_in_lower_case
    if is_flattened.any():
        raise _flattened_error(numbers[int(np.argmax(is_flattened))].as_py(), column, content)


def refuse_padded_with_zeros(numbers: np.ndarray, column: str, content: str) -> None:
    """Refuse such numbers once a program has written them out again, as 4006380000000.

    Every one of them then has 12 digits or more, of which all but the first six are zeros.
    """
    if len(numbers) < 2 or numbers.min() < 10**11:
        return
    digit_counts = np.searchsorted(_POWERS_OF_TEN, numbers, "right")
    first_digits, other_digits = np.divmod(numbers, _POWERS_OF_TEN[digit_counts - _DIGITS_SHOWN])
    # Someone may have chosen numbers such as 2000000000000, and a log may have only whole hours.
    are_chosen = not (first_digits % 1000).any()
    are_whole_hours = content == "times" and not (numbers % _MILLIS_PER_QUARTER_HOUR).any()
    if not (other_digits.any() or are_chosen or are_whole_hours):
        override = " If they are whole, add --id-spelling exact." if content == "ids" else ""
        raise _flattened_error(str(numbers[0]), column, content, override)


def _flattened_error(example: str, column: str, content: str, override: str = "") -> InputError:
    return InputError(
        f"The {content} in {column}, such as {example}, were rounded by a spreadsheet or the like, so "
        f"that different {content} have become one. Export the file again, with that column as text."
        f"{override}"
    )


def written_out(ids: pa.Array) -> pa.Array:
    """The ids, with all the digits of each whole number that has an exponent."""
    has_exponent = pc.match_substring_regex(ids, WITH_EXPONENT)
    if not trues(has_exponent):
        return ids
    written = ids.filter(has_exponent)
    numbers = pc.replace_substring(written, ",", ".").cast(pa.float64()).to_numpy()
    is_whole = (numbers % 1 == 0) & (numbers < 10.0**_EXACT_DIGITS)
    integers = strings(pa.array(np.where(is_whole, numbers, 0).astype(np.int64)))
    return pc.replace_with_mask(ids, has_exponent, pc.if_else(pa.array(is_whole), integers, written))
