"""Test `recommend` on holdout cases. A case is a history, and the items that were hidden from its end.

Each ranker gives `TOP` items for each history, and gets three figures:

    hr         the hit rate: the share of a case's hidden items that are in its list, averaged over the cases
    ndcg       the same, but a hit at place p (from 1) is worth 1 / log2(p + 1), and a perfect list scores 1
    coverage   the share of the catalogue that is in any list

Beside `recommend` itself, each term of its score is tried alone, to show where the hits come from.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import pack_pair
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.recommend.histories import Histories
from pmivec_spark.recommend.ranking import Recommender, rule_of
from pmivec_spark.recommend.scored_items import Ranked
from pmivec_spark.text.token_rows import TokenRows
from pmivec_spark.text.tokenizers import encode

TOP = 10
# Each ranker's key in the result, and its name for a reader.
RANKERS = {
    "recommend": "recommend",
    "counts": "counts alone",
    "vectors": "vectors alone",
    "popularity": "popularity",
}
# With this weight, popularity only fills up a list that the counts leave short.
_TIE_BREAKING_WEIGHT = 1e-9
_WORTH_OF_RANK = 1 / np.log2(np.arange(TOP) + 2)


def score_cases(model: StoredModel, cases: pa.Table) -> dict[str, Any]:
    """The figures of each ranker. Every case counts the same, however many items it hides."""
    tied = cases["tied"].combine_chunks().flatten().to_numpy(zero_copy_only=False)
    histories = Histories.from_token_rows(model, _token_rows(cases["history"], tied))
    hidden = _HiddenItems(model, _token_rows(cases["hidden"]))

    ranker_figures = {}
    hit_rates = {}
    for name, ranker in _make_rankers(model).items():
        ranked = ranker.rank(histories, TOP)
        hit_rates[name], ndcgs = hidden.score(ranked)
        ranker_figures[name] = {
            "hr": float(hit_rates[name].mean()),
            "ndcg": float(ndcgs.mean()),
            "coverage": len(np.unique(ranked.row)) / len(model),
        }

    # This is the error of the mean lead if the true lead is 0, which is what the grade tests.
    leads = hit_rates["recommend"] - hit_rates["popularity"]
    lead_standard_error = float(np.sqrt(leads @ leads) / len(cases))
    return {
        "trials": len(cases),
        "hidden": hidden.total,
        "unknown": hidden.unknown,
        "top": TOP,
        "lead_standard_error": lead_standard_error,
        **ranker_figures,
    }


class _HiddenItems:
    """The right answers of every case. A hidden item that the model lacks is always a miss."""

    def __init__(self, model: StoredModel, items: TokenRows) -> None:
        known = Histories.from_token_rows(model, items)
        self._keys = pack_pair(known.users, known.rows)
        self._per_case = items.lengths
        self.total = len(items.codes)
        self.unknown = self.total - len(known.rows)

    def score(self, ranked: Ranked) -> tuple[np.ndarray, np.ndarray]:
        """Each case's hit rate, and its NDCG."""
        case_count = len(self._per_case)
        is_hit = np.isin(pack_pair(ranked.user, ranked.row), self._keys)
        hit_cases = ranked.user[is_hit]
        hits = np.bincount(hit_cases, minlength=case_count)
        gains = np.bincount(hit_cases, _WORTH_OF_RANK[ranked.rank[is_hit]], case_count)
        perfect_gains = np.cumsum(_WORTH_OF_RANK)[np.minimum(self._per_case, TOP) - 1]
        return hits / self._per_case, gains / perfect_gains


def _token_rows(lists: pa.ChunkedArray, tied: np.ndarray | None = None) -> TokenRows:
    words, codes, offsets = encode(lists.combine_chunks())
    return TokenRows(words, codes, offsets, tied)


def _make_rankers(model: StoredModel) -> dict[str, Recommender]:
    rule = rule_of(model)
    without_vectors = rule._replace(vector_weight=0)
    without_counts = replace(model, partners=None)
    return {
        "recommend": Recommender(model),
        "counts": Recommender(model, rule=without_vectors._replace(popularity_weight=_TIE_BREAKING_WEIGHT)),
        "vectors": Recommender(without_counts),
        "popularity": Recommender(without_counts, rule=without_vectors),
    }


def explain_no_cases(baskets: bool) -> str:
    """Tell the user why holding out the end of each group gave no case."""
    if baskets:
        return "No basket has two items, so none could be hidden. Check --group-by."
    return (
        "No group has a new item after its first time, so there is no next step to predict. "
        "If a group's items have no order, train with --baskets in place of --order-by."
    )


def table_lines(figures: dict[str, Any]) -> list[str]:
    """The result of `score_cases` as a table for the terminal."""
    hr_heading = f"HR@{figures['top']}"
    ndcg_heading = f"NDCG@{figures['top']}"
    table = [f"{'':<14}{hr_heading:>8}{ndcg_heading:>9}{'coverage':>10}"]
    for key, name in RANKERS.items():
        ranker = figures[key]
        table.append(f"{name:<14}{ranker['hr']:>8.4f}{ranker['ndcg']:>9.4f}{ranker['coverage']:>10.1%}")
    table.append(
        f"Over {figures['trials']:,} histories with {figures['hidden']:,} hidden items, "
        f"of which the model lacks {figures['unknown']:,}."
    )
    return table
