"""Queries about words and texts follow their formulas, and bad ones are refused."""

import json

import numpy as np
import pytest
from helpers import made_model, run_pmivec, store
from random_model import SIGNS, VECTORS, WORDS, store_random_model

import pmivec_spark as pmivec

PMI = VECTORS * SIGNS @ VECTORS.T
THE, CAFE, NULL, NAN, UNK = range(5)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return store_random_model(tmp_path_factory.mktemp("made") / "model")


@pytest.fixture
def model(path):
    return pmivec.load(path)


def assert_top_ten(answer, scores, excluded_rows):
    best_rows = [row for row in np.argsort(-scores) if row not in excluded_rows][:10]
    assert [word for word, _ in answer] == [WORDS[row] for row in best_rows]
    assert [score for _, score in answer] == pytest.approx(scores[best_rows], abs=1e-4)


def test_the_vectors_are_mapped_and_not_read(model):
    assert isinstance(model.vectors, np.memmap)


def test_pmi_and_importance_follow_their_formulas(model):
    assert model.pmi("the", "nan") == pytest.approx(PMI[THE, NAN], abs=1e-5)
    assert model.pmi_matrix(WORDS[:2], WORDS) == pytest.approx(PMI[:2], abs=1e-5)
    assert model.importance("nan", plain=True) == pytest.approx((VECTORS[NAN] ** 2).sum())


def test_related_and_similar_follow_their_formulas(model):
    assert_top_ten(model.related("nan", plain=True), PMI[NAN], {NAN})
    rare_rows = np.flatnonzero(model.counts < 400)
    assert_top_ten(model.related("nan", min_count=400, plain=True), PMI[NAN], {NAN, *rare_rows})
    assert_top_ten(model.similar("nan", plain=True), np.corrcoef(PMI)[NAN], {NAN})


def test_neighbors_are_all_the_other_words_and_the_same_in_a_batch(model):
    assert len(model.neighbors("the", 1000)) == len(WORDS) - 1
    in_a_batch = [answer[0].word for answer in model.neighbors_batch(WORDS)]
    one_by_one = [model.neighbors(word, 1)[0].word for word in WORDS]
    assert in_a_batch == one_by_one


def test_texts_go_through_the_model_s_tokenizer(model):
    assert "CAFE\u0301" in model
    assert "unknown" not in model

    text = "The CAFE\u0301, the unknown NaN!"
    total = 2 * VECTORS[THE] + VECTORS[CAFE] + VECTORS[NAN]
    assert model.embed_batch([text, ""], weighting="plain") == pytest.approx(
        np.array([total, np.zeros(7)]), abs=1e-5
    )
    assert model.embed(["<unk>", None], weighting="plain") == pytest.approx(VECTORS[UNK])

    cosine = total @ VECTORS[NULL] / np.linalg.norm(total) / np.linalg.norm(VECTORS[NULL])
    assert model.text_similarity(text, "null", weighting="plain") == pytest.approx(cosine, abs=1e-5)

    rows_not_in_text = set(range(len(WORDS))) - {THE, CAFE, NAN}
    assert_top_ten(model.keywords(text, plain=True), VECTORS * SIGNS @ total, rows_not_in_text)


def test_gensim_s_names_work(model):
    assert model.key_to_index["nan"] == NAN
    assert list(model.key_to_index) == WORDS
    assert model[["nan", "The"]].tolist() == VECTORS[[NAN, THE]].tolist()
    assert model[np.array(["nan"])].shape == (1, 7)
    cosine = VECTORS[THE] @ VECTORS[NAN] / np.linalg.norm(VECTORS[THE]) / np.linalg.norm(VECTORS[NAN])
    assert model.similarity("the", "nan") == pytest.approx(cosine, abs=1e-6)
    with pytest.raises(KeyError):
        model[["the", "absent"]]
    with pytest.raises(KeyError, match="b'the'"):
        model[b"the"]


@pytest.mark.parametrize("asked", ["New York", "new_york", "New Yrok"])
def test_several_words_are_told_of_phrases_and_not_of_a_like_word(asked):
    model = made_model(["new", "york", "network"], np.eye(3))
    with pytest.raises(KeyError, match="--phrases") as refusal:
        model.neighbors(asked)
    assert "network" not in str(refusal.value)


def test_a_word_that_the_tokenizer_splits_is_refused_with_its_parts():
    model = made_model(["l", "eau", "email", "leu"], np.eye(4))
    with pytest.raises(KeyError, match=r"vocabulary\. The model reads it as 'l' and 'eau'"):
        model.neighbors("L'eau")
    with pytest.raises(KeyError, match="Did you mean 'email'"):
        model.neighbors("e-mail")


def test_item_ids_are_looked_up_exactly():
    model = made_model(["SKU 1", "sku 1", "42"], np.eye(3), tokenizer="none")
    assert model["sku 1"].tolist() == [0, 1, 0]
    assert model[42].tolist() == [0, 0, 1]
    assert "Sku 1" not in model


def test_json_output_with_no_java_at_hand(path, model):
    def ask(*arguments):
        return json.loads(run_pmivec(*arguments, "--json", env={"PATH": ""}).stdout)

    neighbors = [{"word": word, "score": score} for word, score in model.neighbors("the", 2)]
    assert ask("neighbors", path, "the", "--top", 2) == neighbors
    pair = {"predicted": model.pmi("the", "nan"), "counted": None, "count": None}
    assert ask("pmi", path, "the", "nan") == pair


def test_words_are_printed_in_utf8_in_any_locale(tmp_path):
    path = store(made_model(["tea", "茶"], [[1, 0], [1, 1]]), tmp_path / "model")
    said = run_pmivec(
        "neighbors", path, "tea", "--plain", env={"PYTHONIOENCODING": "ascii"}, encoding="utf-8"
    )
    assert said.stdout == "茶\t0.7071\n"


def test_bad_queries_are_refused(cli, path, model, tmp_path):
    assert "'cafe' is not in the vocabulary. Did you mean 'café'?" in cli.refuses("neighbors", path, "cafe")
    assert "--top" in cli.refuses("neighbors", path, "the", "--top", 0)
    assert "No word of" in cli.refuses("keywords", path, "zzz")
    assert "is not a pmivec model" in cli.refuses("neighbors", tmp_path, "the")
    assert "does not exist" in cli.refuses("neighbors", tmp_path / "absent", "the")
    with pytest.raises(KeyError):
        model["absent"]


@pytest.mark.parametrize("questions", [["the", "nan", "null"], "the", [("the", "nan")]])
def test_analogies_in_the_wrong_shape_are_refused(model, questions):
    with pytest.raises(pmivec.InputError, match="Write \\["):
        model.analogy_batch(questions)
