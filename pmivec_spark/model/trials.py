"""How often `recommend` finds a hidden item, beside the parts that it is made of."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..kernels.text.tokenizers import encode
from .recommending import Histories, Recommender, rule_of
from .stored import StoredModel

TOP = 10
RANKERS = {
    "recommend": "recommend",
    "counts": "counts alone",
    "vectors": "vectors alone",
    "popularity": "popularity",
}
_FEWEST = 100
_FAINT = 1e-9  # leaves the popularity term to fill a list that the counts cannot


def score_trials(model: StoredModel, trials: pa.Table) -> dict[str, Any]:
    """A hidden item that the model lacks is a miss."""
    histories = Histories.known(*model.histories(encode(trials["history"].combine_chunks())))
    wanted, rule, bare = (
        model.rows_for(trials["item"].to_pylist()),
        rule_of(model),
        replace(model, partners=None),
    )
    rankers = {
        "recommend": Recommender(model),
        "counts": Recommender(model, rule=rule._replace(vectors=0, popularity=_FAINT)),
        "vectors": Recommender(bare),
        "popularity": Recommender(bare, rule=rule._replace(vectors=0)),
    }
    found = {}
    for name, ranker in rankers.items():
        ranked = ranker.rank(histories, TOP)
        ranks = ranked.rank[ranked.row == wanted[ranked.user]]
        found[name] = {
            "hr": len(ranks) / len(wanted),
            "ndcg": float((1 / np.log2(ranks + 2)).sum() / len(wanted)),
            "coverage": len(np.unique(ranked.row)) / len(model),
        }
    return {"trials": len(wanted), "unknown": int((wanted < 0).sum()), "top": TOP, **found}


def verdict(found: dict[str, Any]) -> dict[str, Any]:
    """Good is half as many hits again as popularity has; fair is more than it, beyond chance."""
    if found["trials"] < _FEWEST:
        return {
            "grade": "untested",
            "advice": [f"{found['trials']} hidden items are too few to judge by. Hold out more."],
        }
    ours, popular = (found[name]["hr"] * found["trials"] for name in ("recommend", "popularity"))
    if ours < popular + 2 * (ours + popular) ** 0.5 or not ours:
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


def lines(found: dict[str, Any]) -> list[str]:
    top = found["top"]
    rows = [f"{'':<14}{f'HR@{top}':>8}{f'NDCG@{top}':>9}{'coverage':>10}"]
    rows += [
        "{:<14}{hr:>8.4f}{ndcg:>9.4f}{coverage:>10.1%}".format(what, **found[name])
        for name, what in RANKERS.items()
    ]
    return [*rows, f"Over {found['trials']:,} hidden items, of which the model lacks {found['unknown']:,}."]
