"""Telling when lines that are read as items between spaces are events, or have commas between their items.

Either would train without an error. Users and times would become items, or "milk,rye" would be one. So both
are refused, and the message has the flags that read them. `--item-separator space` turns the checks off.
"""

import re
from collections import Counter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import trues
from pmivec_spark.config import Settings, separator_name
from pmivec_spark.errors import InputError

_ROWS_CHECKED_FOR_EVENTS = 200
_MIN_ROWS = 3
# Few rows could have a column of small numbers by chance.
_MIN_ROWS_FOR_RATINGS = 10
_NEARLY_ALL = 0.9
_MOST_EVENT_FIELDS = 12
_EVENT_SEPARATORS = ("\t", "::", ",", ";", "|", "\x01", " ")
_ITEM_SEPARATORS = (",", ";", "|", "\t", "::")
# A separator must be in this share of the rows. Most of a file's baskets may have only one item.
_LEAST_SHARE_OF_ROWS = 1 / 3
_LEAST_SHARE_OF_LINES = 0.03
# An item's name is taken to have up to this many spaces, on average.
_MOST_SPACES_IN_A_NAME = 5

_UNIX_TIME = r"([6-9]\d{8}|[12]\d{9})(\d{3}){0,3}(\.\d+)?"  # from 1989 to 2065, in any unit
_DATE = r"((19|20)\d\d[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d)([T ].*)?"
_TIME = re.compile(f"{_UNIX_TIME}|{_DATE}")
_RATING = re.compile(r"(\d|10)(\.\d+)?")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?")
_MEASURE = re.compile(r"-?\d+\.\d*[1-9]\d*")


class EventShape(NamedTuple):
    """The layout of lines that each hold one event."""

    separator: str
    # These are guessed from the values: the first two of the other columns are taken for a user and an item.
    column_names: list[str]
    has_header: bool

    def advice(self, settings: Settings) -> str:
        """The flags that read such lines."""
        flags = f"--separator '{separator_name(self.separator)}'"
        if self.has_header:
            return (
                f"Add {flags}, and name its columns with --column, --group-by, and --order-by or --baskets."
            )
        own_names = {
            "item": settings.input.column,
            "user": next(iter(settings.input.group_columns), None),
            "time": next(iter(settings.input.order_columns), None),
        }
        flags += " --column-names " + ",".join(own_names.get(name) or name for name in self.column_names)
        if not settings.input.is_event_log:
            order = "--order-by time" if "time" in self.column_names else "--baskets"
            if "clock" in self.column_names:
                order += ",clock"
            flags += f" --column item --group-by user {order}"
        elif "clock" in self.column_names and len(settings.input.order_columns) == 1:
            flags += f" --order-by {own_names['time']},clock"
        if settings.input.input_format == "text":
            flags += " --input-format csv"
        return f"Name the columns in their order, as in `{flags}`."


def refuse_misread_items(sample: pa.Array, source: str, settings: Settings) -> None:
    """`sample` has some of the rows of text that are about to be cut into items."""
    if settings.item_separator == " " or len(sample) < _MIN_ROWS:
        return
    is_from_lines = not settings.names_columns
    events = find_events(sample) if is_from_lines else None
    # Between commas, a small number is as likely to be an item as a rating.
    if events and ("time" in events.column_names or not settings.item_separator):
        example = sample[1].as_py()[:60]
        override = (
            " If they are not events, add --item-separator space." if events.separator.isspace() else ""
        )
        raise InputError(
            f"The rows of {source} look like events, such as {example!r}, and every field would become an "
            f"item. {events.advice(settings)}{override}"
        )

    separator = None if settings.item_separator else _separator_between_items(sample, is_from_lines)
    if separator:
        example = sample.filter(pc.match_substring(sample, separator))[0].as_py()[:60]
        raise InputError(
            f"The rows of {source}, such as {example!r}, seem to have {separator!r} between their items, and "
            f"would be cut at spaces. Add --item-separator '{separator_name(separator)}' or, if spaces do "
            "part them, --item-separator space."
        )


def find_events(rows: pa.Array) -> EventShape | None:
    """The rows' layout, if they all have the same few fields, among which is a time or a rating."""
    lines = [line.strip(" \n") for line in rows[:_ROWS_CHECKED_FOR_EVENTS].to_pylist() if line.strip()]
    if len(lines) < _MIN_ROWS:
        return None
    for separator in _EVENT_SEPARATORS:
        split_lines = [line.split(None if separator == " " else separator) for line in lines]
        [(width, count)] = Counter(map(len, split_lines)).most_common(1)
        if not (3 <= width <= _MOST_EVENT_FIELDS and count >= _NEARLY_ALL * len(lines)):
            continue
        first, *others = ([field.strip(' "') for field in row] for row in split_lines if len(row) == width)
        names = _guess_names(list(zip(*others, strict=True)))
        if names:
            telling_name, pattern = ("time", _TIME) if "time" in names else ("rating", _RATING)
            has_header = not pattern.fullmatch(first[names.index(telling_name)])
            return EventShape(separator, names, has_header)
    return None


def _guess_names(columns: list[tuple[str, ...]]) -> list[str] | None:
    """A name for each column, or None unless two of them can be ids and another is a time or a rating."""
    id_places: list[int] = []
    place_of: dict[str, int] = {}
    for place, values in enumerate(columns):
        if _nearly_all_match(values, _TIME):
            place_of["time"] = place
        elif "time" in place_of and _nearly_all_match(values, _TIME_OF_DAY):
            place_of["clock"] = place
        elif len(id_places) >= 2 and _are_ratings(values, item_ids=columns[id_places[1]]):
            place_of.setdefault("rating", place)
        else:
            id_places.append(place)
    if not place_of or len(id_places) < 2:
        return None
    # A column of fractions, such as latitudes or prices, is the last to be taken for ids.
    id_places.sort(key=lambda place: _nearly_all_match(columns[place], _MEASURE))
    place_of |= {"user": id_places[0], "item": id_places[1]}
    name_at = {place: name for name, place in place_of.items()}
    return [name_at.get(place, f"field{place + 1}") for place in range(len(columns))]


def _nearly_all_match(values: tuple[str, ...], pattern: re.Pattern[str]) -> bool:
    return sum(bool(pattern.fullmatch(value)) for value in values) >= _NEARLY_ALL * len(values)


def _are_ratings(values: tuple[str, ...], item_ids: tuple[str, ...]) -> bool:
    """Small numbers are ratings only where the items are not mostly small numbers too."""
    if len(values) < _MIN_ROWS_FOR_RATINGS or not all(map(_RATING.fullmatch, values)):
        return False
    if all(" " in item for item in item_ids):  # Such rows are like "shoes|17 hats|4".
        return False
    small_item_count = sum(bool(_RATING.fullmatch(item)) for item in item_ids)
    return small_item_count < len(item_ids) / 2


def _separator_between_items(sample: pa.Array, is_from_lines: bool) -> str | None:
    """A character that stands between the rows' items more plainly than spaces do."""
    space_count = _count(sample, " ")
    for separator in _ITEM_SEPARATORS:
        # A tab cuts as a space does, so it matters only where the names between tabs have spaces.
        if separator == "\t" and not space_count:
            continue
        rows_with_separator = trues(pc.match_substring(sample, separator))
        least_share = _LEAST_SHARE_OF_LINES if is_from_lines and separator != "\t" else _LEAST_SHARE_OF_ROWS
        if rows_with_separator < least_share * len(sample):
            continue
        if space_count > _MOST_SPACES_IN_A_NAME * (_count(sample, separator) + len(sample)):
            continue
        if not (space_count and _is_inside_every_id(sample, separator)):
            return separator
    return None


def _count(sample: pa.Array, text: str) -> int:
    return pc.sum(pc.count_substring(sample, text)).as_py()


def _is_inside_every_id(sample: pa.Array, separator: str) -> bool:
    """Whether the rows are like "shoes|17 hats|4", where each id between spaces has the separator."""
    tokens = pc.split_pattern(sample, " ").flatten()
    separator_counts = pc.count_substring(tokens, separator).unique().to_pylist()
    return len(separator_counts) == 1 and separator_counts[0] > 0
