"""How often `recommend` finds the hidden items, beside the parts that it is made of."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import pack_pair
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.recommend.ranking import Histories, Recommender, rule_of
from pmivec_spark.text.token_rows import TokenRows
from pmivec_spark.text.tokenizers import encode

TOP = 10
RANKERS = {
    "recommend": "recommend",
    "counts": "counts alone",
    "vectors": "vectors alone",
    "popularity": "popularity",
}
_FEWEST = 100
_FAINT = 1e-9  # leaves the popularity term to fill a list that the counts cannot


def score_cases(model: StoredModel, cases: pa.Table) -> dict[str, Any]:
    """Each trial counts once, however many items it hides. A hidden item that the model lacks is a miss."""
    tied = cases["tied"].combine_chunks().flatten().to_numpy(zero_copy_only=False)
    histories = Histories.of(model, TokenRows(*encode(cases["history"].combine_chunks()), tied))
    hidden = TokenRows(*encode(cases["hidden"].combine_chunks()))
    known = Histories.of(model, hidden)
    right_answers = pack_pair(known.users, known.rows)

    rule = rule_of(model)
    without_counts = replace(model, partners=None)
    rankers = {
        "recommend": Recommender(model),
        "counts": Recommender(model, rule=rule._replace(vectors=0, popularity=_FAINT)),
        "vectors": Recommender(without_counts),
        "popularity": Recommender(without_counts, rule=rule._replace(vectors=0)),
    }
    discounts = 1 / np.log2(np.arange(TOP) + 2)
    best_gains = np.cumsum(discounts)[np.minimum(hidden.lengths, TOP) - 1]

    found, hit_rates = {}, {}
    for name, ranker in rankers.items():
        ranked = ranker.rank(histories, TOP)
        is_hit = np.isin(pack_pair(ranked.user, ranked.row), right_answers)
        hit_rates[name] = np.bincount(ranked.user, is_hit, len(cases)) / hidden.lengths
        gains = np.bincount(ranked.user, is_hit * discounts[ranked.rank], len(cases))
        found[name] = {
            "hr": float(hit_rates[name].mean()),
            "ndcg": float((gains / best_gains).mean()),
            "coverage": len(np.unique(ranked.row)) / len(model),
        }

    lead = hit_rates["recommend"] - hit_rates["popularity"]
    return {
        "trials": len(cases),
        "hidden": len(hidden.codes),
        "unknown": len(hidden.codes) - len(known.rows),
        "top": TOP,
        "lead_standard_error": float(np.sqrt(lead @ lead) / len(cases)),
        **found,
    }


def verdict(found: dict[str, Any]) -> dict[str, Any]:
    """Good is half as many hits again as popularity has; fair is more than it, beyond chance."""
    if found["trials"] < _FEWEST:
        return {
            "grade": "untested",
            "advice": [f"{found['trials']} histories are too few to judge by. Hold out more."],
        }
    ours, popular = found["recommend"]["hr"], found["popularity"]["hr"]
    if ours <= popular + 2 * found["lead_standard_error"]:
        cure = "Check --group-by and --order-by, or give a longer log."
        return {
            "grade": "poor",
            "advice": [f"Recommendations find no more hidden items than best-sellers do. {cure}"],
        }
    if ours < 1.5 * popular:
        return {
            "grade": "fair",
            "advice": ["Recommendations are a little better than best-sellers. A longer log helps."],
        }
    return {"grade": "good", "advice": []}


def nothing_to_hide(baskets: bool) -> str:
    """Why holding out the end of each group gave no trial."""
    if baskets:
        return "No basket has two items, so none could be hidden. Check --group-by."
    return (
        "No group has a new item after its first time, so there is no next step to predict. "
        "If a group's items have no order, train with --baskets in place of --order-by."
    )


def lines(found: dict[str, Any]) -> list[str]:
    top = found["top"]
    rows = [f"{'':<14}{f'HR@{top}':>8}{f'NDCG@{top}':>9}{'coverage':>10}"]
    rows += [
        "{:<14}{hr:>8.4f}{ndcg:>9.4f}{coverage:>10.1%}".format(what, **found[name])
        for name, what in RANKERS.items()
    ]
    over = "Over {trials:,} histories with {hidden:,} hidden items, of which the model lacks {unknown:,}."
    return [*rows, over.format(**found)]
