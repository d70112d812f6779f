"""Is the inner product PMI where users look? Trained on some English files, and judged on the last."""

import numpy as np
from gensim.models import KeyedVectors
from measure import PMIVEC, Results, arguments, measure, peer, work_folder, write_tokens

import pmivec_spark as pmivec
from pmivec_spark.api.model import stored_in
from pmivec_spark.arrays import dots
from pmivec_spark.evaluate import pmi_checks
from pmivec_spark.evaluate.calibration import band_name
from pmivec_spark.evaluate.held_out import load_held_out


def prefix_pairs(words):
    """Look-alikes by another rule than the fit's: one word is the other and up to three more letters."""
    row = {word: place for place, word in enumerate(words)}
    starts = (
        (word[:end], place) for word, place in row.items() for end in range(max(3, len(word) - 3), len(word))
    )
    return np.array([(row[start], place) for start, place in starts if start in row]).T


def add_calibration(name, held, results):
    for band in held["calibration"]:
        results.add(f"{name}: counted over predicted, for a PMI {band_name(band)}", band["ratio"], 0.8, 1.25)


def judge(name, model, last, results):
    found, stored = model.evaluate(held_out=last), stored_in(model)
    held, counts = found["held_out"], load_held_out(stored, [str(last)], {}).counts
    add_calibration(name, held, results)
    results.add(
        f"{name}: first related word never seen", found["training"]["first_related_unseen"], at_most=0.15
    )
    results.add(
        f"{name}: look-alike pairs, predicted over held-out", held["look_alike"]["ratio"], 1 / 1.5, 1.5
    )
    a, b = prefix_pairs(model.words)
    for which, kept in (
        ("prefix pairs", a >= 0),
        ("those without the 100 commonest words", np.minimum(a, b) >= 100),
    ):
        lift = np.exp(pmi_checks.predicted_pmi(stored, a[kept], b[kept]))
        results.add(f"{name}: {which}", pmi_checks.count_ratio(counts, a[kept], b[kept], lift))
    results.add(f"{name}: top tens", held["top"]["ratio"])
    for key in ("look_alike", "top"):
        results.add(f"{name}: {key}, by counted PMI", held[key]["by_counts"])
    results.add(f"{name}: correlation with held-out PMI", held["well_counted"]["correlation"])
    results.add(f"{name}: AUC on unseen pairs", held["unseen"]["auc"], 0.687)


def skip_gram_auc(model, last, vectors, results):
    """On the very pairs that `evaluate` ranks."""
    training, held = model.training_counts(), load_held_out(model, [str(last)], {}).counts
    pairs = pmi_checks.matched_pairs(pmi_checks.unseen_pairs(held.sample()[0], training), training, held)
    skip_gram = KeyedVectors.load_word2vec_format(vectors, binary=True)
    rows = [skip_gram.key_to_index[word] for word in model.words]
    words, contexts = skip_gram.vectors[rows], np.load(f"{vectors}.contexts.npy")[rows]
    unit = skip_gram.get_normed_vectors()[rows]
    for name, (one, other) in {"cosine": (unit, unit), "word times context": (words, contexts)}.items():
        scores = (dots(one[a], other[b]) + dots(one[b], other[a]) for a, b in pairs)
        results.add(f"Skip-gram, {name}: AUC on unseen pairs", pmi_checks.auc(*scores))


def main():
    parser = arguments(__doc__)
    parser.add_argument("--files", type=int, default=9, help="train on this many files")
    options = parser.parse_args()
    work, results = work_folder(options), Results()
    *files, last = sorted((options.shared / "corpora" / "enwiki").iterdir())
    training = files[: options.files]
    cases = {"Default": training, "No spelling": [*training, "--spelling", 0], "One file": files[:1]}
    for name, given in cases.items():
        measure(*PMIVEC, "train", *given, "--out", work / name)
        judge(name, pmivec.load(work / name), last, results)
    measure(*PMIVEC, "train", *files, last, "--hold-out", 0.05, "--out", work / "rows")
    add_calibration("A twentieth of the rows", pmivec.load(work / "rows").evaluate()["held_out"], results)
    peer("skip-gram", write_tokens(training, work / "tokens.txt"), work / "skip-gram.bin")
    skip_gram_auc(stored_in(pmivec.load(work / "Default")), last, work / "skip-gram.bin", results)


if __name__ == "__main__":
    main()
