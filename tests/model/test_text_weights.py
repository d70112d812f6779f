"""Text vectors, keywords and importance need no stop list, and stay comparable when a model gains words."""

from math import log

import numpy as np
import pytest
from helpers import made_model, store, topic_rows, write_rows

import pmivec_spark as pmivec

WORDS = ["the", "my", "river", "stream", "kettle"]
COUNTS = np.array([97_000, 2_800, 100, 50, 50])
# The two common words have the longest vectors.
VECTORS = np.array([[3, 0, 0], [2, 0, 2], [0, 1, 0], [0, 1, 0.1], [0, 0, 1]])


@pytest.fixture(scope="module")
def model():
    return made_model(WORDS, VECTORS, counts=COUNTS)


def test_a_word_weighs_by_its_share_of_the_tokens():
    # These vectors are equally strong in every direction, so whitening leaves them as they are.
    model = made_model(["the", "river"], 2 * np.eye(2), counts=np.array([999, 1]))
    weights = [log(1 + 0.005 / 0.9991), log(1 + 0.005 / 0.001001)]
    assert model.embed("the river, the") == pytest.approx([4 * weights[0], 2 * weights[1]], rel=1e-5)
    assert model.importance("river") == pytest.approx(2 * weights[1])


def test_a_very_short_word_weighs_little_even_where_it_is_rare():
    words = ["the", "e", "my", "tax", "茶", "photosynthesis"]
    model = made_model(words, np.eye(6), counts=np.array([10**6, 50, 50, 50, 50, 50]))
    _, e, my, tax, tea, photosynthesis = map(model.importance, words)
    assert 3 * e < my < photosynthesis / 2
    assert tax == tea > 0.75 * photosynthesis


def test_a_contraction_weighs_as_a_very_short_word_and_a_possessive_as_its_stem():
    words = ["the", "my", "didn't", "it's", "you're", "moon", "moon's"]
    model = made_model(words, np.eye(7), counts=np.array([10**6] + [50] * 6))
    _, my, didnt, its, youre, moon, moons = map(model.importance, words)
    assert my == didnt == its == youre < moon / 2
    assert moon == moons


def test_a_guessed_word_was_never_seen(model, tmp_path):
    guessing = pmivec.load(store(model, tmp_path / "model"), guess=True)
    assert [word for word, _ in guessing.keywords("kettles river", min_count=2)] == ["river"]
    assert len(guessing.keywords("kettles river")) == 2


def test_whitening_shortens_the_strong_direction():
    # The two directions have 1.8 and 0.2 times the mean strength.
    model = made_model(["a", "b"], [[3, 0], [0, 1]], counts=np.array([1, 1]))
    whitened = np.array([3 / (2.05 / 1.25) ** 0.5, 1 / (0.45 / 1.25) ** 0.5])
    assert model.embed("a b") == pytest.approx(log(1 + 0.005 / 0.51) * whitened, rel=1e-5)


def test_common_words_decide_only_the_plain_answers(model):
    text = "the river, my kettle and the kettle"
    assert [word for word, _ in model.keywords(text)][:2] == ["kettle", "river"]
    assert {word for word, _ in model.keywords(text, 2, plain=True)} == {"the", "my"}
    assert [word for word, _ in model.keywords(text, min_count=100)] == ["river", "my", "the"]
    assert model.importance("river") > model.importance("my") > model.importance("the")

    def prefers_the_topic(weighting):
        same_topic = model.text_similarity("the river", "stream", weighting=weighting)
        return same_topic > model.text_similarity("the river", "the kettle", weighting=weighting)

    assert prefers_the_topic(None)
    assert not prefers_the_topic("plain")


def test_the_commands_take_a_weighting(cli, model, tmp_path):
    path = store(model, tmp_path / "model")
    assert cli("embed", path, "the river", "--json").json == pytest.approx(model.embed("the river"))
    assert cli("embed", path, "the river", "--weighting", "plain", "--json").json == [3, 1, 0]
    assert cli("compare", path, "the river", "the", "--weighting", "plain").out == "0.9487\n"
    assert cli("importance", path, "the", "--plain").out == "the\t9.0000\n"
    assert "one of rarity, plain" in cli.refuses("embed", path, "river", "--weighting", "idf")


@pytest.mark.parametrize("weighting", ["rarity", "plain"])
def test_folding_in_words_changes_no_text_s_vector(weighting, tmp_path):
    old = pmivec.train(
        write_rows(tmp_path / "a.txt", topic_rows(300)), tmp_path / "old", dim=6, weighting=weighting
    )
    rows = [[word.replace("t4w0", "fresh") for word in row] for row in topic_rows(300, 5)]
    new = pmivec.fold_in(tmp_path / "old", write_rows(tmp_path / "b.txt", rows), tmp_path / "new")
    assert "fresh" in new
    assert new.embed("t0w0 t3w1").tolist() == old.embed("t0w0 t3w1", weighting=weighting).tolist()


def test_items_are_summed_plainly_and_have_no_forms(tmp_path):
    model = pmivec.train(
        write_rows(tmp_path / "a.txt", topic_rows(100)), tmp_path / "model", dim=4, preset="items"
    )
    assert model.embed(["t0w0", "t3w1"]) == pytest.approx(model["t0w0"] + model["t3w1"])
    with pytest.raises(pmivec.InputError, match="no forms"):
        model.neighbors("t0w0", skip_forms=True)
