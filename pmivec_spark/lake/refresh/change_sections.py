"""The changes between two versions in words, for `pmivec changes` and the HTML report."""

from typing import Any, NamedTuple

Json = dict[str, Any]
_NEIGHBORS_SHOWN = 3


class Row(NamedTuple):
    subject: str
    figures: str


class Section(NamedTuple):
    heading: str
    rows: list[Row]


def sections_of(changes: Json) -> list[Section]:
    """`changes` is what `compare_versions` returns."""
    sections = []
    for kind in ("new", "departed"):
        heading = f"{changes[f'{kind}_words']:,} {kind} words"
        sections.append(Section(heading, [_word_row(word) for word in changes[kind]]))
    for direction in ("rose", "fell"):
        heading = f"{changes[f'pairs_{direction}']:,} pairs whose PMI {direction} beyond chance"
        sections.append(Section(heading, [_pair_row(pair) for pair in changes[direction]]))
    neighbor_rows = [_neighbor_row(word) for word in changes["neighbors"]]
    sections.append(Section("The words whose neighbours changed most", neighbor_rows))
    return sections


def label_key(key: str) -> str:
    """In the JSON, the label of `word` is under `label`, and that of a pair's `a` is under `a_label`."""
    return "label" if key == "word" else f"{key}_label"


def _word_row(word: Json) -> Row:
    return Row(_name(word), f"count {word['count']:,}")


def _pair_row(pair: Json) -> Row:
    pmi = _old_and_new(pair["pmi"], ".2f")
    count = _old_and_new(pair["count"], ",.0f")
    return Row(f"{_name(pair, 'a')} + {_name(pair, 'b')}", f"PMI {pmi}, count {count}")


def _neighbor_row(word: Json) -> Row:
    gained = ", ".join(_name(neighbor) for neighbor in word["gained"][:_NEIGHBORS_SHOWN])
    lost = ", ".join(_name(neighbor) for neighbor in word["lost"][:_NEIGHBORS_SHOWN])
    return Row(_name(word), f"kept {word['kept']}; gained {gained}; lost {lost}")


def _name(entry: Json, key: str = "word") -> str:
    """A word, or an item with its label."""
    label = entry.get(label_key(key))
    return f"{entry[key]} {label}" if label else entry[key]


def _old_and_new(values: list[float | None], number_format: str) -> str:
    return " → ".join("none" if value is None else format(value, number_format) for value in values)
