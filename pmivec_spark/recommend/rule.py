"""The rule by which a recommendation is scored: a weighted sum of a few terms.

    score(j) = Σ_t weight_t · term_t(history, j)          probability(j) = 1 / (1 + exp(−score(j)))

That is the probability that the item j is in the step after the history. There is one set of weights for the
items that the history lacks, and one for *repeats*, which are those that it has. Training fits them to the
log, but a log of baskets has no repeats, and keeps the default weights for those.

Most terms are the mean of a *signal* between j and each item h of the history, over one *span* of it. So the
term "pmi/last" is PMI(h, j) for the last item, and "forward/all" is the mean of a count from h to j.
"""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from pmivec_spark.config import DataKind
from pmivec_spark.model.stored import StoredModel

SIGNALS = {
    "strength": "its strength with",
    "forward": "the root of how often it came after",
    "backward": "the root of how often it came before",
    "pmi": "its PMI with",
    "partner_pmi": "its PMI with the best partners of",
}
COUNT_SIGNALS = ("strength", "forward", "backward")
SPANS = {
    "last": "the last item",
    "recent": "the last items, the k-th from the end weighing 1/k",
    "all": "the last 50 items",
    "long": "the last 500 items",
}
ITEM_TERMS = {
    "popularity": "log(1 + its popularity)",
    "popularity_squared": "the square of that",
    "trend": "the log of its recent count over the usual",
    "dormancy": "the months since it was last seen, past the first and up to two more",
    "reach": "the log of the share of its events that were no repeats",
    "length": "the length of its vector",
}
REPEAT_TERMS = {
    "times": "the log of how often the history has it",
    "times_squared": "the square of that",
    "lately": "log(1 + the times that it was had), each halved for every 10 later events",
    "this_season": "log(1 + the times that it was had), each halved for every later quarter of the history",
    "absence": "log(1 + the events since it was last had)",
    "loyalty": "the log of the odds that an event of it is a repeat",
    "popularity": ITEM_TERMS["popularity"],
    "trend": ITEM_TERMS["trend"],
}
# These two are the same for all the items of one history. They make a score into a probability.
LEVEL_TERMS = {"history": "log(1 + the history's events)", "constant": "1"}

# These are the terms whose weights training fits.
_FITTED_ITEM_TERMS = ("popularity", "popularity_squared", "reach", "length")
_SIGNALS_OVER_THREE_SPANS = ("forward", "backward", "pmi", "partner_pmi")
SEQUENCE_TERMS = (
    "strength/recent",
    *(f"{signal}/{span}" for signal in _SIGNALS_OVER_THREE_SPANS for span in ("last", "recent", "all")),
    "pmi/long",
    *_FITTED_ITEM_TERMS,
)
BASKET_TERMS = ("strength/long", "forward/long", "pmi/long", "partner_pmi/long", *_FITTED_ITEM_TERMS)

Weights = dict[str, float]


@dataclass(frozen=True)
class Rule:
    """The weight of each term, by its name. A term that is not named has the weight 0."""

    weights: Weights
    # Without these, the history's own items are scored like any other.
    repeat_weights: Weights | None = None
    # The order of the `weights` was last fitted to this many groups. With 0, it is the default one.
    groups: int = 0

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Rule":
        return cls(**stored)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def gives_probabilities(self) -> bool:
        return "constant" in self.weights

    def described(self, kind: DataKind) -> list[tuple[str, list[tuple[str, float]]]]:
        """For each set of weights, a title, and each term in words with its weight."""
        new_terms = [(_describe(name, kind), weight) for name, weight in self.weights.items()]
        if self.repeat_weights is None:
            return [("An item", new_terms)]
        meanings = REPEAT_TERMS | LEVEL_TERMS
        repeat_terms = [(meanings[name], weight) for name, weight in self.repeat_weights.items()]
        return [("An item that the history lacks", new_terms), ("An item that it has", repeat_terms)]


def _describe(name: str, kind: DataKind) -> str:
    signal, _, span = name.partition("/")
    if not span:
        return (ITEM_TERMS | LEVEL_TERMS)[name]
    items = "the basket's items" if kind.is_unordered else SPANS[span]
    if signal == "forward" and kind.is_unordered:
        return f"the root of its strength with {items}"
    return f"{SIGNALS[signal]} {items}"


class RuleStart(NamedTuple):
    """What a fit of the rule is shrunk towards, if not the default, and whether it may refit the repeats."""

    rule: Rule | None = None
    fits_repeats: bool = True


# A model that has no rule of its own is scored by these. They give an order, and no probabilities.
_PLAIN_SEQUENCE_WEIGHTS = {"strength/recent": 1.0, "pmi/recent": 0.02, "popularity": 0.006}
_PLAIN_BASKET_WEIGHTS = {"strength/long": 1.0, "pmi/long": 0.0002, "popularity": 0.00005}

# These were chosen on the validation items of a grocer's log and of a wholesaler's.
_DEFAULT_REPEAT_WEIGHTS = {
    "times": 0.6,
    "this_season": 0.8,
    "loyalty": 0.3,
    "popularity": 0.2,
    "trend": 0.5,
    "history": -0.25,
    "constant": -3.0,
}


def rule_of(model: StoredModel) -> Rule:
    if model.record.rule:
        return Rule.from_json(model.record.rule)
    return Rule(plain_weights(model.kind))


def plain_weights(kind: DataKind) -> Weights:
    return _PLAIN_BASKET_WEIGHTS if kind.is_unordered else _PLAIN_SEQUENCE_WEIGHTS


def default_rule(kind: DataKind) -> Rule:
    """What a fit is shrunk towards: the plain weights, scaled to be about log odds. It has no level yet."""
    scale = 300 if kind.is_unordered else 20
    weights = {name: scale * weight for name, weight in plain_weights(kind).items()}
    return Rule(weights | {"trend": 0.2}, _DEFAULT_REPEAT_WEIGHTS)
