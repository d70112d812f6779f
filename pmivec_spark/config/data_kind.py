"""What kind of data a run has. Stages ask `settings.kind`, and never the flags that it follows from."""

from enum import Enum


class SecondWeight(str, Enum):
    """What a pair of items has beside its weight. The value is the column's name in the PMI table."""

    # In sequences, it is the part of the weight for which item a came before item b.
    FORWARD = "forward"
    # In baskets, it is the weight before large baskets were damped, which confidence and lift need.
    UNDAMPED = "undamped"


class DataKind(Enum):
    """Tokens are words or items, and they come in order, in unordered sets, or as ready pair counts.

    An event log is not a kind of its own. Reading it gives sequences or baskets.
    """

    TEXT = "words in order"
    WORD_SETS = "unordered sets of words"
    WORD_PAIRS = "ready counts of pairs of words"
    SEQUENCES = "items in order"
    BASKETS = "unordered sets of items"
    ITEM_PAIRS = "ready counts of pairs of items"

    @classmethod
    def of(cls, items: bool, baskets: bool, pairs: bool) -> "DataKind":
        """From the three settings of these names."""
        if baskets:
            return cls.BASKETS if items else cls.WORD_SETS
        if pairs:
            return cls.ITEM_PAIRS if items else cls.WORD_PAIRS
        return cls.SEQUENCES if items else cls.TEXT

    @property
    def has_items(self) -> bool:
        """Whether the tokens are ids. Their spelling means nothing, and their model can recommend."""
        return self in (DataKind.SEQUENCES, DataKind.BASKETS, DataKind.ITEM_PAIRS)

    @property
    def is_unordered(self) -> bool:
        """Whether every two tokens of a row are a pair, however far apart they stand."""
        return self in (DataKind.WORD_SETS, DataKind.BASKETS)

    @property
    def is_ready_pairs(self) -> bool:
        """Whether the input is already counted, in the columns a, b and count."""
        return self in (DataKind.WORD_PAIRS, DataKind.ITEM_PAIRS)

    @property
    def second_weight_kind(self) -> SecondWeight | None:
        """Pairs of words have only one weight."""
        if not self.has_items:
            return None
        return SecondWeight.UNDAMPED if self is DataKind.BASKETS else SecondWeight.FORWARD
