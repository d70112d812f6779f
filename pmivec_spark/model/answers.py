"""The records that queries return. Their fields are public, and are the keys of `--json`."""

from typing import NamedTuple


class Scored(NamedTuple):
    """A word or an item in a ranked list. The query says what the score is."""

    word: str
    score: float


class Phrase(NamedTuple):
    """A key of several words. `score` is its normalised PMI, or None if it came from --phrase-list alone."""

    phrase: str
    score: float | None
    count: int  # type: ignore[assignment]


class Pair(NamedTuple):
    """The PMI that the vectors predict for two words, beside the PMI and the count that training saw.

    For a pair that was never seen, `counted` is None and `count` is 0. If no table covers the pair, both
    are None.
    """

    predicted: float
    counted: float | None
    count: float | None  # type: ignore[assignment]
