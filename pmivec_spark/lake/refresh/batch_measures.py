"""What the gate measures of a new batch, from a sample of its counts. The ledger keeps these measures.

batch, date    The batch's name and date.
tokens         Its size: the number of its tokens or, if it has none, of its rows.
repeats        Near 1 if each of its rows came more than once.
ends_mid_line  Whether a plain text or CSV file of it lacks its last line end.
sample         A fingerprint by which a near copy of it is known.
known          The share of its tokens that are in the current model's vocabulary.
gain           The mean PMI that the model gives its pairs, less that of the same words paired at random.
likeness       The correlation between the logarithms of its words' counts and of the model's.
forced         Whether it broke a rule, and came in with --force. The gate adds this one.

A measure is left out where there is too little to take it from. The last three numbers need a model.
"""

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import dots, strings, sum_by
from pmivec_spark.counting.vocabulary import ids_in, word_hashes
from pmivec_spark.lake.counts.sketches import Sketch
from pmivec_spark.lake.store.batch_dates import date_of
from pmivec_spark.lake.store.ledger import Batch, Measures
from pmivec_spark.model.stored import StoredModel

# With fewer words or pairs than these, a measure would be mostly chance.
_LEAST_WORDS = 30
_LEAST_PAIRS = 200
# The fingerprint has this many words, and as many buckets.
_SAMPLE_SIZE = 128
# Two batches whose sampled words have fewer different counts than this could agree by chance.
_LEAST_DISTINCT_COUNTS = 6
# If the logarithms of the counts vary less than this, their correlation says nothing.
_LEAST_SPREAD = 0.5
_DECIMALS = 4


def measure_size(name: str, batch: Batch) -> Measures:
    size = batch.figures.get("tokens") or batch.figures.get("rows", 0)
    return {"batch": name, "date": date_of(name, batch), "tokens": size}


def measure_batch(
    name: str, batch: Batch, sketch: Sketch, resolution: int, model: StoredModel | None
) -> Measures:
    """`resolution` is the stored count of a word that occurs once."""
    measures = measure_size(name, batch)
    measures["repeats"] = round(_repeats(sketch, batch, resolution), _DECIMALS)
    if batch.ends_mid_line is not None:
        measures["ends_mid_line"] = batch.ends_mid_line
    measures["sample"] = _fingerprint(sketch)
    if model:
        measures |= _measure_against(model, sketch)
    return measures


def _repeats(sketch: Sketch, batch: Batch, resolution: int) -> float:
    """If every row came two or three times, all counts are multiples, or half of a basket's items repeat."""
    token_count = max(batch.figures.get("tokens", 0), 1)
    signs = [2 * batch.figures.get("repeated_items", 0) / token_count]
    counts = sketch.words.counts
    if len(counts) >= _LEAST_WORDS:
        signs += [np.mean(counts % (times * resolution) == 0) for times in (2, 3)]
    return float(max(signs))


def _fingerprint(sketch: Sketch) -> str:
    """The counts of the words with the lowest hashes, added up in buckets so that no word is stored.

    It is the buckets' sums between spaces, such as "0 17 0 4 ...", or empty if the batch is too plain.
    """
    sample_size = min(len(sketch.words.counts), _SAMPLE_SIZE)
    sample = sketch.words.take(np.arange(sample_size))
    if sample_size < _LEAST_WORDS or len(set(sample.counts)) < _LEAST_DISTINCT_COUNTS:
        return ""
    buckets = (word_hashes(sample.words) % np.uint64(_SAMPLE_SIZE)).astype(np.int64)
    sums = sum_by(buckets, sample.counts, _SAMPLE_SIZE)
    return " ".join(map(str, sums.tolist()))


def _measure_against(model: StoredModel, sketch: Sketch) -> Measures:
    word_lists = [*sketch.tokens.columns, *sketch.pairs.columns, sketch.words.words]
    token_rows, a_rows, b_rows, word_rows = _rows_in(model, word_lists)
    measures = {
        "known": _known_share(token_rows, sketch.tokens.weights),
        "gain": _gain(model, a_rows, b_rows, sketch.pairs.weights),
        "likeness": _likeness(model, word_rows, sketch.words.counts),
    }
    return {name: round(value, _DECIMALS) for name, value in measures.items() if value is not None}


def _rows_in(model: StoredModel, word_lists: list[pa.Array]) -> list[np.ndarray]:
    """Each word's row in the model, or -1. One lookup serves all the lists, as each hashes the vocabulary."""
    rows = ids_in(strings(pa.chunked_array(word_lists)), strings(model.vocabulary["word"]))
    ends = np.cumsum([len(words) for words in word_lists])
    return np.split(rows, ends[:-1])


def _known_share(rows: np.ndarray, weights: np.ndarray) -> float | None:
    if len(rows) == 0:
        return None
    return float(np.average(rows >= 0, weights=weights))


def _gain(model: StoredModel, a_rows: np.ndarray, b_rows: np.ndarray, weights: np.ndarray) -> float | None:
    is_known = (a_rows >= 0) & (b_rows >= 0)
    if is_known.sum() < _LEAST_PAIRS:
        return None
    a_vectors = model.vectors[a_rows[is_known]] * model.signs
    b_vectors = model.vectors[b_rows[is_known]]
    shares = weights[is_known] / weights[is_known].sum()
    mean_pmi = shares @ dots(a_vectors, b_vectors)
    # The mean inner product of words that are paired at random is the inner product of their means.
    mean_pmi_at_random = (shares @ a_vectors) @ (shares @ b_vectors)
    return float(mean_pmi - mean_pmi_at_random)


def _likeness(model: StoredModel, rows: np.ndarray, counts: np.ndarray) -> float | None:
    is_known = rows >= 0
    if is_known.sum() < _LEAST_WORDS:
        return None
    model_counts = np.maximum(model.counts[rows[is_known]], 1)
    log_counts = np.log([counts[is_known], model_counts])
    if not log_counts.std(axis=1).min() > _LEAST_SPREAD:
        return None
    return float(np.corrcoef(log_counts)[0, 1])
