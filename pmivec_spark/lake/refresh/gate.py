"""The gate: each new batch is held to the lake's own past, and then the new model to the current one."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import dots, strings, sum_by
from pmivec_spark.config import Settings
from pmivec_spark.counting.vocabulary import ids_in, word_hashes
from pmivec_spark.lake.counts import sketches
from pmivec_spark.lake.counts.sketches import Sketch
from pmivec_spark.lake.ingest.file_edges import begin_alike
from pmivec_spark.lake.limits import Gate
from pmivec_spark.lake.store import delta_tables
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.batch_dates import date_of
from pmivec_spark.lake.store.ledger import Batch
from pmivec_spark.model.stored import StoredModel

Measures = dict[str, Any]
REMEMBERED = 60  # batches
_LEAST_WORDS, _LEAST_PAIRS = 30, 200  # by which to judge
_FORCED_STANDS_FOR = 14  # batches, in which others like it pass
_LEAST_FOR_A_HABIT = 3  # batches
_WIDEST_CHANGE, _UNDATED_CHANGE = 4, 100
_SAMPLED_WORDS, _LEAST_DISTINCT_COUNTS = 128, 6
_COPIED_SHARE = 0.8  # of a sample's buckets, which have the same counts as another batch's
_LEAST_GAIN = 0.05  # in nats


@dataclass
class Judgement:
    measures: list[Measures]  # the lake's, once the new batches are in
    faults: dict[str, str] = field(default_factory=dict)  # a sentence for each batch that has any
    vouched: bool = True  # whether the current model predicts every new batch


def _sizes(name: str, batch: Batch) -> Measures:
    size = batch.figures.get("tokens") or batch.figures.get("rows", 0)
    return {"batch": name, "date": date_of(name, batch), "tokens": size}


def judge(
    lake: LakeAccess, settings: Settings, model: StoredModel | None, only: list[str] | None = None
) -> Judgement:
    """Of the batches that no refresh has seen, or `only` some of them."""
    state = lake.state
    unseen = state.batches_since(max((version.folder or "" for version in state.versions), default=""))
    batches = {name: batch for name, batch in state.batches.items() if batch.writes and not batch.source}
    new = {name: batches[name] for name in only or unseen if name in batches}
    past = state.measures or [_sizes(name, batch) for name, batch in batches.items() if name not in unseen]
    found, drawn = Judgement(past), _sketches(lake, settings, new) if new else {}
    found.vouched = not any(state.batches[name].source for name in unseen)

    accepted = {name: batch for name, batch in batches.items() if name not in new}
    for name in sorted(new, key=lambda name: date_of(name, new[name]) or ""):
        own = _sizes(name, new[name]) | {"repeats": _repeats(drawn[name], new[name], settings)}
        if new[name].ends_mid_line is not None:
            own["ends_mid_line"] = new[name].ends_mid_line
        own["sample"] = _sample(drawn[name])

        faults = [_copied(own, new[name], accepted, found.measures)]
        if model:
            own |= _against(model, drawn[name])
            faults += [rule(own, found.measures) for rule in _RULES]
        if any(faults):
            found.faults[name] = f"The batch {name!r} {' and '.join(filter(None, faults))}."

        found.vouched &= own.get("gain", 0) > _LEAST_GAIN
        others = [each for each in found.measures if each["batch"] != name]
        found.measures = [*others, own | {"forced": any(faults)}][-REMEMBERED:]
        accepted[name] = new[name]
    return found


def _sample(sketch: Sketch) -> str:
    """A fingerprint by which a near copy of the batch is known.

    It takes the words with the lowest hashes, and adds their counts up in buckets, so that it holds no word.
    """
    words, counts = sketch.words.take(np.arange(min(len(sketch.words.counts), _SAMPLED_WORDS)))
    if len(counts) < _LEAST_WORDS or len(set(counts)) < _LEAST_DISTINCT_COUNTS:
        return ""  # two such batches could agree by chance
    buckets = (word_hashes(words) % np.uint64(_SAMPLED_WORDS)).astype(np.int64)
    return " ".join(map(str, sum_by(buckets, counts, _SAMPLED_WORDS).tolist()))


def _copied(own: Measures, batch: Batch, accepted: dict[str, Batch], past: list[Measures]) -> str | None:
    """A file that is sent again has the same counts, or nearly so if a few rows were corrected."""
    for name, other in accepted.items():
        if other.digest == batch.digest:
            return f"has the same content as the batch {name!r}"
    for name, other in reversed(accepted.items()):
        if other.filter == batch.filter and begin_alike(other.file_starts, batch.file_starts):
            return f"has a file that begins with the same rows as the batch {name!r}"
    for earlier in past:
        if own["sample"] and earlier.get("sample") and earlier["batch"] in accepted:
            ours, theirs = np.array([own["sample"].split(), earlier["sample"].split()])
            if np.mean((ours == theirs)[ours != "0"]) >= _COPIED_SHARE:
                return f"has nearly the same content as the batch {earlier['batch']!r}"
    return None


def _sketches(lake: LakeAccess, settings: Settings, batches: dict[str, Batch]) -> dict[str, Sketch]:
    names = {write: name for name, batch in batches.items() for write in batch.writes}
    files = {
        w: own for w, own in delta_tables.verify_batch_files(lake.home, lake.state).items() if w in names
    }
    flow = delta_tables.read_counts(
        lake.engine,
        lake.home,
        lake.state,
        files,
        settings,
        lambda write, _, chunk: [{names[write]: Sketch.of(chunk)}],
    )
    with lake.noting_damage():
        return flow.total(sketches.by_name)


def _repeats(sketch: Sketch, batch: Batch, settings: Settings) -> float:
    """1 if every row came twice or three times: all counts are multiples, or half a basket's items repeat."""
    counts = sketch.words.counts
    shares = [
        np.mean(counts % (times * settings.resolution) == 0)
        for times in (2, 3)
        if len(counts) >= _LEAST_WORDS
    ]
    in_baskets = 2 * batch.figures.get("repeated_items", 0) / max(batch.figures.get("tokens", 0), 1)
    return round(float(max([*shares, in_baskets])), 4)


def _against(model: StoredModel, sketch: Sketch) -> Measures:
    """`gain` is the mean predicted PMI of its pairs, less that of the same words paired at random."""
    own = [*sketch.tokens.columns, *sketch.pairs.columns, sketch.words.words]
    rows = ids_in(strings(pa.chunked_array(own)), strings(model.vocabulary["word"]))
    tokens, a, b, words = np.split(rows, np.cumsum(list(map(len, own)))[:-1])
    found = {"known": float(np.average(tokens >= 0, weights=sketch.tokens.weights))} if len(tokens) else {}
    if (both := (a >= 0) & (b >= 0)).sum() >= _LEAST_PAIRS:
        left, right = model.vectors[a[both]] * model.signs, model.vectors[b[both]]
        shares = sketch.pairs.weights[both] / sketch.pairs.weights[both].sum()
        found["gain"] = float(shares @ dots(left, right) - (shares @ left) @ (shares @ right))
    counts = np.log([sketch.words.counts[words >= 0], np.maximum(model.counts[words[words >= 0]], 1)])
    if counts.shape[1] >= _LEAST_WORDS and counts.std(axis=1).min() > 0.5:
        found["likeness"] = float(np.corrcoef(counts)[0, 1])
    return {name: round(value, 4) for name, value in found.items()}


def _usual(past: list[Measures], name: str) -> list[float]:
    return [each[name] for each in past if name in each and not each.get("forced")]


def _forced(past: list[Measures], name: str) -> list[float]:
    return [each[name] for each in past[-_FORCED_STANDS_FOR:] if name in each and each.get("forced")]


def _volume(own: Measures, past: list[Measures]) -> str | None:
    """The room on either side of the sizes so far narrows as there are more, and widens as they vary."""
    alike = [each for each in past if each["date"] or not own["date"]]
    if not (sizes := list(filter(None, _usual(alike, "tokens")))):
        return None
    low, high = min(sizes), max(sizes)
    room = min(max(1.5 * math.exp(0.9 / len(sizes)), math.sqrt(high / low)), _WIDEST_CHANGE)
    room = room if own["date"] else _UNDATED_CHANGE
    spans = [(low, high), *((size, size) for size in _forced(alike, "tokens"))]
    if any(least / room <= own["tokens"] <= most * room for least, most in spans):
        return None
    return f"has {own['tokens']:,} tokens, where earlier ones had {low:,}" + (
        f" to {high:,}" if high > low else ""
    )


def _cut_off(own: Measures, past: list[Measures]) -> str | None:
    """Some programs never end their last line, so only a break in the feed's own habit is a sign."""
    earlier = _usual(past, "ends_mid_line") + _forced(past, "ends_mid_line")
    if own.get("ends_mid_line") and len(earlier) >= _LEAST_FOR_A_HABIT and not any(earlier):
        return "seems cut off, since a file of it has no line break at its end, as all earlier ones had"
    return None


def _doubled(own: Measures, past: list[Measures]) -> str | None:
    earlier = max(_usual(past, "repeats") + _forced(past, "repeats"), default=0)
    return "seems to have every row more than once" if own["repeats"] >= 0.95 and earlier < 0.8 else None


def _known(own: Measures, past: list[Measures]) -> str | None:
    usual = _usual(past, "known")
    least = min(usual) - min(max(0.15, max(usual) - min(usual)), min(usual) / 2) if usual else 0.2
    if own.get("known", 1) >= min([least, *(each - 0.15 for each in _forced(past, "known") if each > 0.2)]):
        return None
    earlier = f", where earlier ones had {min(usual):.0%} or more" if usual else ""
    return f"has only {own['known']:.0%} of its tokens in the model's vocabulary{earlier}"


def _predicted(own: Measures, past: list[Measures]) -> str | None:
    gain, usual = own.get("gain", math.inf), _usual(past, "gain")
    if usual and min(usual) > _LEAST_GAIN and gain < min(usual + _forced(past, "gain")) / 2:
        earlier = f"where earlier ones had {min(usual):.2f} or more"
        return f"has pairs that the model predicts by {gain:.2f} nats, {earlier}"
    if not usual and gain < _LEAST_GAIN and own.get("likeness", 1) < 0.2:
        return "is unlike the lake in its pairs and in its words' frequencies, as if ids had changed places"
    return None


_RULES = (_volume, _cut_off, _doubled, _known, _predicted)


def model_faults(
    gate: Gate, share: float, drift: float | None, loss: float, earlier: float | None
) -> list[str]:
    """A model moves with its counts, so default limits widen by the `share` that rightly changed."""
    widening = 1 + 2 * share
    most_drift = Gate.DEFAULT_DRIFT * widening if gate.max_drift is None else gate.max_drift
    most_rise = Gate.DEFAULT_LOSS_RISE * widening if gate.max_loss_rise is None else gate.max_loss_rise
    if drift is not None and drift > most_drift:
        return [f"The vectors drifted by {drift:.3g}, past --max-drift {most_drift:.3g}."]
    if earlier and loss > earlier * (1 + most_rise):
        return [f"The loss rose from {earlier:.4g} to {loss:.4g}, past --max-loss-rise {most_rise:.3g}."]
    return []
