"""What differs between two versions of a lake's model. No JVM is needed."""

from statistics import NormalDist
from typing import Any

import numpy as np

from pmivec_spark.arrays import pack_pair
from pmivec_spark.errors import InputError
from pmivec_spark.lake.store import ledger
from pmivec_spark.lake.store.history import not_a_lake
from pmivec_spark.loading import open_model
from pmivec_spark.model import search
from pmivec_spark.model.pair_counts import PairCounts
from pmivec_spark.model.search import checked_top
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage.locations import Location

LEAST_COUNT = 5  # in either version, for a pair to be tested
FALSE_ALARMS = 0.05  # the chance that any of the pairs shown changed by chance alone
NEIGHBORS, OF_WORDS, AMONG_WORDS = 10, 3000, 30_000
LEAST_SEEN = 20  # in both versions; a rarer word's neighbours change by chance
_MOST_PAIRS = 3_000_000


def before(state: ledger.State, version: int | str | None) -> int | None:
    """The version to compare with: the last before that is still there, or the current one."""
    if isinstance(version, str):
        return state.current
    return max((v.number for v in state.versions[: (version or 1) - 1] if v.folder), default=None)


def changes(home: Location, old: int | None, new: int | str | None, top: int) -> dict[str, Any]:
    if (state := ledger.latest(home)) is None:
        raise not_a_lake(home)
    later = open_model(home, new)
    if old is None and (old := before(state, later.version)) is None:
        raise InputError(
            f"{home} has no version before {later.version} to compare with. Run it after a refresh."
        )
    return between(open_model(home, old), later, checked_top(top))


def for_report(model: StoredModel, home: Location) -> dict[str, Any]:
    """What the report shows of a lake's past. It is empty for a model that is in no lake."""
    if model.version is None or (state := ledger.latest(home)) is None:
        return {}
    earlier = before(state, model.version)
    shown_changes = sections(between(open_model(home, earlier), model, 10)) if earlier else []
    return {"versions": state.versions, "gated": state.gated, "earlier": earlier, "changes": shown_changes}


def between(old: StoredModel, new: StoredModel, top: int) -> dict[str, Any]:
    old_row, new_row = old.rows_of(new.vocabulary), new.rows_of(old.vocabulary)
    found: dict[str, Any] = {"from": old.version, "version": new.version}
    for name, model, rows in (("new", new, old_row), ("departed", old, new_row)):
        own = np.flatnonzero(rows < 0)
        listed = [_named(model, row) | {"count": int(model.counts[row])} for row in own[:top]]
        found |= {f"{name}_words": len(own), name: listed}
    found |= _pairs(old, new, old_row, new_row, top)
    return found | {"neighbors": _neighbors(old, new, old_row, top)}


def _named(model: StoredModel, row: int, key: str = "word") -> dict[str, Any]:
    label = (
        {}
        if model.labels is None
        else {"label" if key == "word" else f"{key}_label": model.labels_at([row])[0]}
    )
    return {key: model.vocabulary["word"][int(row)].as_py(), **label}


def _well_counted(counts: PairCounts, rows: np.ndarray) -> np.ndarray:
    """Keys of the pairs in other `rows`. Of very many, those with the highest counts."""
    keys, weights, least = np.empty(0, np.int64), np.empty(0, np.int64), LEAST_COUNT * counts.unit
    for a, b, weight in counts.batches():
        own = np.flatnonzero(weight >= least)
        a, b = rows[a[own]], rows[b[own]]
        both = (a >= 0) & (b >= 0)
        batch_keys = pack_pair(np.maximum(a, b), np.minimum(a, b))
        keys = np.append(keys, batch_keys[both])
        if len(weights := np.append(weights, weight[own][both])) > _MOST_PAIRS:
            least = int(np.median(weights)) + 1
            keys, weights = keys[weights >= least], weights[weights >= least]
    return keys


def _pairs(
    old: StoredModel, new: StoredModel, old_row: np.ndarray, new_row: np.ndarray, top: int
) -> dict[str, Any]:
    """A G-test of a pair's two counts against the ratio that its words' own counts would give.

    It takes the versions for independent samples, which they are not, and so errs towards silence.
    """
    then, now = old.training_counts(), new.training_counts()
    if not (then and now):
        return {"pairs_tested": 0, "pairs_rose": 0, "pairs_fell": 0, "rose": [], "fell": []}
    keys = np.union1d(
        _well_counted(then, new_row), _well_counted(now, np.where(old_row < 0, -1, np.arange(len(new))))
    )
    a, b = keys & 0xFFFFFFFF, keys >> 32
    counts = np.array([then.at(old_row[a], old_row[b]), now.at(a, b)])
    expected = np.array([then.expected(old_row[a], old_row[b]), now.expected(a, b)])
    with np.errstate(all="ignore"):
        unchanged, pmi = expected * counts.sum(axis=0) / expected.sum(axis=0), np.log(counts / expected)
        terms = np.where(counts > 0, counts * np.log(counts / unchanged), 0)
    z = np.sign(counts[1] - unchanged[1]) * np.sqrt(np.maximum(2 * terms.sum(axis=0), 0))
    bar, found = -NormalDist().inv_cdf(FALSE_ALARMS / 2 / max(len(z), 1)), dict[str, Any](pairs_tested=len(z))
    for name, score in (("rose", z), ("fell", -z)):
        beyond = np.flatnonzero(score > bar)
        found[f"pairs_{name}"], found[name] = len(beyond), [
            _named(new, a[k], "a") | _named(new, b[k], "b")
            | {"pmi": [float(x) if np.isfinite(x) else None for x in pmi[:, k]]}
            | {"count": counts[:, k].tolist(), "z": float(z[k])}
            for k in beyond[np.argsort(-score[beyond])[:top]]
        ]  # fmt: skip
    return found


def _neighbors(old: StoredModel, new: StoredModel, old_row: np.ndarray, top: int) -> list[dict[str, Any]]:
    """Of the frequent words, those whose nearest neighbours in one version are furthest off in the other."""
    settled = (old_row >= 0) & (np.minimum(new.counts, old.counts[old_row]) >= LEAST_SEEN)
    shared = np.flatnonzero(settled)[:AMONG_WORDS]
    if len(shared) < 3:
        return []
    units = [
        search.unit(np.asarray(model.vectors[rows]))
        for model, rows in ((old, old_row[shared]), (new, shared))
    ]
    asked, count = np.arange(min(len(shared), OF_WORDS)), min(NEIGHBORS, len(shared) - 1)
    nearest = [search.best(unit[asked], unit, count, asked[:, None])[0] for unit in units]
    cosines = [[np.einsum("wd,wnd->wn", unit[asked], unit[rows]) for rows in nearest] for unit in units]
    change = (cosines[0][0] - cosines[0][1] + cosines[1][1] - cosines[1][0]).mean(axis=1) / 2
    found = []
    for word in np.argsort(-change)[:top]:
        then, now = (rows[word] for rows in nearest)
        lost, gained = (shared[own[~np.isin(own, other)]] for own, other in ((then, now), (now, then)))
        if len(gained):
            lists = {
                "gained": [_named(new, row) for row in gained],
                "lost": [_named(new, row) for row in lost],
            }
            found.append(_named(new, shared[word]) | {"kept": count - len(gained), **lists})
    return found


def shown(entry: dict[str, Any], key: str = "word") -> str:
    """A word, or an item with its label."""
    return " ".join(filter(None, (entry[key], entry.get("label" if key == "word" else f"{key}_label"))))


def sections(found: dict[str, Any]) -> list[tuple[str, list[tuple[str, str]]]]:
    """Headings, each with its rows, for people."""

    def step(values: list[float | None], form: str) -> str:
        return " → ".join("none" if value is None else format(value, form) for value in values)

    def pair(each: dict[str, Any]) -> tuple[str, str]:
        figures = f"PMI {step(each['pmi'], '.2f')}, count {step(each['count'], ',.0f')}"
        return f"{shown(each, 'a')} + {shown(each, 'b')}", figures

    def moved(each: dict[str, Any]) -> tuple[str, str]:
        gained, lost = (", ".join(map(shown, each[key][:3])) for key in ("gained", "lost"))
        return shown(each), f"kept {each['kept']}; gained {gained}; lost {lost}"

    words = [
        (
            f"{found[f'{key}_words']:,} {key} words",
            [(shown(each), f"count {each['count']:,}") for each in found[key]],
        )
        for key in ("new", "departed")
    ]
    pairs = [
        (f"{found[f'pairs_{key}']:,} pairs whose PMI {key} beyond chance", list(map(pair, found[key])))
        for key in ("rose", "fell")
    ]
    return [*words, *pairs, ("The words whose neighbours changed most", list(map(moved, found["neighbors"])))]
