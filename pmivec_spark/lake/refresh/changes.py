"""What differs between two versions of a lake's model, as the JSON of `pmivec changes`. It needs no JVM."""

from typing import Any

import numpy as np

from pmivec_spark.errors import InputError
from pmivec_spark.lake.refresh.change_sections import label_key, sections_of
from pmivec_spark.lake.refresh.changed_neighbors import NeighborChange, find_changed_neighbors
from pmivec_spark.lake.refresh.changed_pairs import PairTests, compare_pairs
from pmivec_spark.lake.store import ledger
from pmivec_spark.lake.store.versions import open_version
from pmivec_spark.model.search import checked_top
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage.locations import Location

Json = dict[str, Any]
_TOP_IN_REPORT = 10


def compare_versions(home: Location, old: int | None, new: int | str | None, top: int) -> Json:
    """Compare `new`, or the current version, with `old`, or the one before. Each list has `top` entries."""
    state = ledger.read_state(home)
    new_model = open_version(home, new)
    if old is None:
        old = _version_before(state, new_model.version)
    if old is None:
        raise InputError(
            f"{home} has no version before {new_model.version} to compare with. Run it after a refresh."
        )
    return _compare_models(open_version(home, old), new_model, checked_top(top))


def lake_past_for_report(model: StoredModel, home: Location) -> Json:
    """What the HTML report shows of a lake's past. It is empty for a model that is in no lake."""
    if model.version is None:
        return {}
    state = ledger.latest(home)
    if state is None:
        return {}
    earlier = _version_before(state, model.version)
    sections = []
    if earlier:
        sections = sections_of(_compare_models(open_version(home, earlier), model, _TOP_IN_REPORT))
    return {"versions": state.versions, "gated": state.gated, "earlier": earlier, "changes": sections}


def _version_before(state: ledger.State, version: int | str | None) -> int | None:
    """The last earlier version that has not been vacuumed. For the candidate, it is the current one."""
    if not isinstance(version, int):
        return state.current
    remaining = [earlier.number for earlier in state.versions if earlier.folder and earlier.number < version]
    return max(remaining, default=None)


def _compare_models(old: StoredModel, new: StoredModel, top: int) -> Json:
    # For each word of one model, these have its row in the other, or -1.
    rows_in_old = old.rows_of_vocabulary(new.vocabulary)
    rows_in_new = new.rows_of_vocabulary(old.vocabulary)
    new_rows = np.flatnonzero(rows_in_old < 0)
    departed_rows = np.flatnonzero(rows_in_new < 0)
    pair_tests = compare_pairs(old, new, rows_in_old, rows_in_new)
    risen = pair_tests.significant(direction=1)
    fallen = pair_tests.significant(direction=-1)
    neighbor_changes = find_changed_neighbors(old, new, rows_in_old, top)

    # A vocabulary is in order of frequency, so its first rows are the most frequent words.
    return {
        "from": old.version,
        "version": new.version,
        "new_words": len(new_rows),
        "new": [_word_with_count(new, row) for row in new_rows[:top]],
        "departed_words": len(departed_rows),
        "departed": [_word_with_count(old, row) for row in departed_rows[:top]],
        "pairs_tested": len(pair_tests.z),
        "pairs_rose": len(risen),
        "rose": _pair_changes(old, new, rows_in_old, pair_tests, risen[:top]),
        "pairs_fell": len(fallen),
        "fell": _pair_changes(old, new, rows_in_old, pair_tests, fallen[:top]),
        "neighbors": [_neighbor_change(new, change) for change in neighbor_changes],
    }


def _word(model: StoredModel, row: int, key: str = "word") -> Json:
    """The row's word under `key`, with its label if the model has labels."""
    entry = {key: model.vocabulary["word"][int(row)].as_py()}
    if model.labels is not None:
        entry[label_key(key)] = model.labels_at([row])[0]
    return entry


def _word_with_count(model: StoredModel, row: int) -> Json:
    return _word(model, row) | {"count": int(model.counts[row])}


def _pair_changes(
    old: StoredModel, new: StoredModel, rows_in_old: np.ndarray, tests: PairTests, places: np.ndarray
) -> list[Json]:
    """The PMI and the count are each a list of the old value and the new. A count of 0 has no PMI."""
    old_counts = old.shown_counts()
    new_counts = new.shown_counts()
    if not (old_counts and new_counts):
        return []
    a = tests.a[places]
    b = tests.b[places]
    counts = np.array([old_counts.count_of(rows_in_old[a], rows_in_old[b]), new_counts.count_of(a, b)])
    return [
        {
            **_word(new, tests.a[place], "a"),
            **_word(new, tests.b[place], "b"),
            "pmi": [float(pmi) if np.isfinite(pmi) else None for pmi in tests.pmi[:, place]],
            "count": pair_counts.tolist(),
            "z": float(tests.z[place]),
        }
        for place, pair_counts in zip(places, counts.T, strict=True)
    ]


def _neighbor_change(new: StoredModel, change: NeighborChange) -> Json:
    return {
        **_word(new, change.row),
        "kept": change.kept_count,
        "gained": [_word(new, row) for row in change.gained],
        "lost": [_word(new, row) for row in change.lost],
    }
