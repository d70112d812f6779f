"""Test `recommend` on holdout cases. A case is a history, and the items that were hidden from its end.

There are up to three tasks:

    new items   find the hidden items that the history lacks
    repeats     find the others, among the history's own items
    all items   find both kinds, with `keep_seen`

In each, `recommend` stands beside the simple rankings of `baselines.py`. Among new items the counts and the
vectors are also tried alone, with the plain weights. A ranker gives `TOP` items for each history, and
gets:

    hr          the hit rate: the share of a case's hidden items that are in its list, averaged over the cases
    ndcg        the same, but a hit at place p (from 1) is worth 1 / log2(p + 1), and a perfect list scores 1
    precision   the share of the places in the lists that have a hidden item
    coverage    the share of the catalogue that is in any list
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import pack_pair
from pmivec_spark.counting.vocabulary import ids_in
from pmivec_spark.evaluate import baselines
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.recommend.histories import Histories
from pmivec_spark.recommend.ranking import Recommender
from pmivec_spark.recommend.rule import Rule, plain_weights
from pmivec_spark.recommend.scored_items import Ranked
from pmivec_spark.text.token_rows import TokenRows
from pmivec_spark.text.tokenizers import encode

TOP = 10
# A task with fewer cases is not shown or graded, since its figures would be noise.
LEAST_CASES = 100
# Each ranker's key in the result, and its name for a reader.
RANKERS = {
    "recommend": "recommend",
    "counts": "counts alone",
    "vectors": "vectors alone",
    "popularity": "popularity",
    "recent_popularity": "recent popularity",
    "most_bought": "own most bought",
    "most_bought_lately": "own most bought lately",
}
_BASELINES = ("popularity", "recent_popularity", "most_bought", "most_bought_lately")
# Repeats are tested only if they are at least this share of the hidden items.
_LEAST_REPEAT_SHARE = 0.05
# A case is current within this time of the log's end, which is taken at this quantile of the cases' times.
_CURRENT_SECONDS = 28 * 86_400
_END_QUANTILE = 0.99
_WORTH_OF_RANK = 1 / np.log2(np.arange(TOP) + 2)

# This gives each ranker's lists, by its key.
_Rankers = Callable[[StoredModel, Histories], dict[str, Ranked]]


def score_cases(model: StoredModel, cases: pa.Table) -> dict[str, Any]:
    """The figures for new items, with those of the other two tasks under `repeats` and `all`.

    Every case counts the same, however many items it hides.
    """
    tied = cases["tied"].combine_chunks().flatten().to_numpy(zero_copy_only=False)
    history_rows = _token_rows(cases["history"], tied)
    hidden = _token_rows(cases["hidden"])
    is_repeat = _is_in_history(hidden, history_rows)
    histories = Histories.from_token_rows(model, history_rows)

    is_current = _is_current(model, cases)

    def score(sought: TokenRows, rank: _Rankers) -> dict[str, Any]:
        return _score_task(model, sought, _rank_in_their_time(rank, model, histories, is_current))

    figures = score(hidden.some_tokens(~is_repeat), _rank_new_items)
    if is_repeat.sum() >= max(_LEAST_REPEAT_SHARE * len(is_repeat), 1):
        figures["repeats"] = score(hidden.some_tokens(is_repeat), _rank_repeats)
        figures["all"] = score(hidden, _rank_all_items)
    return figures


def _is_current(model: StoredModel, cases: pa.Table) -> np.ndarray:
    """Whether each case came near the end of the log or after it, so that what sold lately bears on it."""
    if model.settings["hold_out_after"] or not model.has_column("recent_count"):
        return np.ones(len(cases), bool)
    times = cases["time"].to_numpy()
    end = np.quantile(times, _END_QUANTILE, method="lower")
    return times >= end - _CURRENT_SECONDS


def _rank_in_their_time(
    rank: _Rankers, model: StoredModel, histories: Histories, is_current: np.ndarray
) -> dict[str, Ranked]:
    """The current cases are ranked with the recent counts. For the others, every sale is as recent as any."""
    if is_current.all():
        return rank(model, histories)
    all_sales = pa.array(model.weighted_counts)
    vocabulary = model.vocabulary.drop_columns(["recent_count", "last_seen"])
    timeless = replace(model, vocabulary=vocabulary.append_column("recent_count", all_sales))

    parts: dict[str, list[Ranked]] = {}
    for each_model, is_chosen in ((model, is_current), (timeless, ~is_current)):
        for name, ranked in rank(each_model, histories.some_users(is_chosen)).items():
            parts.setdefault(name, []).append(ranked._replace(user=np.flatnonzero(is_chosen)[ranked.user]))
    return {name: Ranked.concatenated(lists).by_user() for name, lists in parts.items()}


def _token_rows(lists: pa.ChunkedArray, tied: np.ndarray | None = None) -> TokenRows:
    words, codes, offsets = encode(lists.combine_chunks())
    return TokenRows(words, codes, offsets, tied)


def _is_in_history(hidden: TokenRows, histories: TokenRows) -> np.ndarray:
    history_codes = ids_in(hidden.words, histories.words)[hidden.codes]
    keys = pack_pair(hidden.row_of_token, history_codes)
    return (history_codes >= 0) & np.isin(keys, pack_pair(histories.row_of_token, histories.codes))


def _rank_new_items(model: StoredModel, histories: Histories) -> dict[str, Ranked]:
    weights = plain_weights(model.kind)
    # With so little weight, popularity only fills up a list that the counts leave short.
    by_counts = {name: weights[name] for name in weights if name.startswith("strength")} | {
        "popularity": 1e-9
    }
    return {
        "recommend": Recommender(model).rank(histories, TOP),
        "counts": Recommender(model, rule=Rule(by_counts)).rank(histories, TOP),
        "vectors": Recommender(replace(model, partners=None), rule=Rule(weights)).rank(histories, TOP),
        **_rank_best_sellers(model, histories, keep_seen=False),
    }


def _rank_repeats(model: StoredModel, histories: Histories) -> dict[str, Ranked]:
    return {"recommend": Recommender(model).rank_repeats(histories, TOP), **_rank_own_items(histories)}


def _rank_all_items(model: StoredModel, histories: Histories) -> dict[str, Ranked]:
    return {
        "recommend": Recommender(model).rank(histories, TOP, keep_seen=True),
        **_rank_best_sellers(model, histories, keep_seen=True),
        **_rank_own_items(histories),
    }


def _rank_own_items(histories: Histories) -> dict[str, Ranked]:
    return {
        "most_bought": baselines.most_bought(histories, TOP),
        "most_bought_lately": baselines.most_bought(histories, TOP, baselines.LATELY),
    }


def _rank_best_sellers(model: StoredModel, histories: Histories, keep_seen: bool) -> dict[str, Ranked]:
    sales = {"popularity": model.popularity}
    if model.has_column("recent_count"):
        sales["recent_popularity"] = model.numbers("recent_count", missing=0)
    return {name: baselines.best_sellers(sales[name], histories, TOP, keep_seen) for name in sales}


def _score_task(model: StoredModel, hidden: TokenRows, lists: dict[str, Ranked]) -> dict[str, Any]:
    """Only the cases that hide something count. A hidden item that the model lacks is always a miss."""
    known = Histories.from_token_rows(model, hidden)
    is_case = hidden.lengths > 0
    sizes = hidden.lengths[is_case]
    figures: dict[str, Any] = {
        "trials": len(sizes),
        "hidden": len(hidden.codes),
        "unknown": len(hidden.codes) - len(known.rows),
        "top": TOP,
    }
    if not len(sizes):
        return figures

    perfect_gains = np.cumsum(_WORTH_OF_RANK)[np.minimum(sizes, TOP) - 1]
    hit_rates = {}
    for name, ranked in lists.items():
        is_hit = known.has(ranked.user, ranked.row)
        hits = np.bincount(ranked.user[is_hit], minlength=len(is_case))[is_case]
        gains = np.bincount(ranked.user[is_hit], _WORTH_OF_RANK[ranked.rank[is_hit]], len(is_case))[is_case]
        hit_rates[name] = hits / sizes
        figures[name] = {
            "hr": float(hit_rates[name].mean()),
            "ndcg": float((gains / perfect_gains).mean()),
            "precision": float(hits.mean() / TOP),
            "coverage": len(np.unique(ranked.row[is_case[ranked.user]])) / len(model),
        }

    best_baseline = max((name for name in lists if name in _BASELINES), key=lambda name: figures[name]["hr"])
    leads = hit_rates["recommend"] - hit_rates[best_baseline]
    figures["best_baseline"] = best_baseline
    # This is the error of the mean lead if the true lead is 0, which is what the grade tests.
    figures["lead_standard_error"] = float(np.sqrt(leads @ leads) / len(sizes))
    return figures


def shown_tasks(figures: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The title and the figures of each task in the result of `score_cases` that has enough cases."""
    tasks = {"All items": figures.get("all"), "New items": figures, "Repeats": figures.get("repeats")}
    return ((title, task) for title, task in tasks.items() if task and task["trials"] >= LEAST_CASES)


def explain_no_cases(baskets: bool) -> str:
    """Tell the user why holding out the end of each group gave no case."""
    if baskets:
        return "No basket has two items, so none could be hidden. Check --group-by."
    return (
        "No group has a second time, so there is no next step to predict. "
        "If a group's items have no order, train with --baskets in place of --order-by."
    )


def table_lines(figures: dict[str, Any]) -> list[str]:
    """The result of `score_cases` as tables for the terminal, each with an empty line after it."""
    lines = []
    for title, task in shown_tasks(figures):
        lines.append(f"{title:<24}{f'HR@{TOP}':>8}{f'NDCG@{TOP}':>9}{'precision':>11}{'coverage':>10}")
        for key, name in RANKERS.items():
            if key in task:
                cells = "{hr:>8.4f}{ndcg:>9.4f}{precision:>11.4f}{coverage:>10.1%}".format(**task[key])
                lines.append(f"  {name:<22}{cells}")
        sizes = (
            "  Over {trials:,} histories with {hidden:,} hidden items, of which the model lacks {unknown:,}."
        )
        lines += [sizes.format(**task), ""]
    return lines
