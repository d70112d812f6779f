"""Ranked lists weigh the evidence for each word, and take a minimum count and --skip-forms."""

import numpy as np
import pytest
from helpers import made_model, store

from pmivec_spark.model.word_forms import are_forms

# The last word lies a little nearer to king − man + woman than queen does, and was seen only five times.
WORDS = ["man", "king", "woman", "queen", "kings", "theudebert"]
COUNTS = np.array([3600, 1800, 1800, 900, 100, 5])
VECTORS = np.array(
    [[1, 0, 0, 0], [1, 0, 2, 0], [0, 1, 0, 0], [0, 1, 1, 0.5], [1, 0, 2, 0.1], [-0.4, 1, 1, 0]]
)
UNITS = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)
QUERIES = [
    ("neighbors", "king"),
    ("related", "king"),
    ("similar", "king"),
    ("analogy", "man", "king", "woman"),
    ("combine", "king", "woman"),
]


@pytest.fixture(scope="module")
def model():
    return made_model(WORDS, VECTORS, counts=COUNTS)


@pytest.fixture(scope="module")
def path(model, tmp_path_factory):
    return store(model, tmp_path_factory.mktemp("royal") / "model")


def test_a_rare_word_needs_more_than_a_slightly_better_angle(model):
    assert model.analogy("man", "king", "woman", plain=True)[0].word == "theudebert"
    assert model.analogy("man", "king", "woman")[0].word == "queen"


def test_each_query_discounts_by_the_count_that_its_answer_should_have(model):
    def assert_discounted(query, *arguments, expected_count):
        plain_scores = dict(query(*arguments, plain=True))
        counts = dict(zip(WORDS, COUNTS, strict=True))
        prior = expected_count**0.5 / 1.5
        expected = {
            word: score * counts[word] / (counts[word] + prior) for word, score in plain_scores.items()
        }
        assert dict(query(*arguments)) == pytest.approx(expected, abs=1e-6)

    for query in (model.neighbors, model.related, model.similar):
        assert_discounted(query, "queen", expected_count=900)
        assert_discounted(query, "theudebert", expected_count=5)
    assert_discounted(model.analogy, "man", "king", "woman", expected_count=1800 * 1800 / 3600)
    assert_discounted(model.combine, ["king", "woman"], ["man"], expected_count=900)
    assert_discounted(model.combine, ["queen", "kings"], expected_count=300)
    assert_discounted(model.nearest, VECTORS[3], expected_count=COUNTS.mean())
    assert dict(model.neighbors("king", plain=True))["queen"] == pytest.approx(UNITS[1] @ UNITS[3])


def test_each_query_of_a_batch_has_its_own_discount(model):
    for word, answers in zip(WORDS, model.neighbors_batch(WORDS), strict=True):
        assert dict(answers) == pytest.approx(dict(model.neighbors(word)), abs=1e-6)


@pytest.mark.parametrize("query", QUERIES)
def test_every_command_takes_the_ranking_flags(cli, path, query):
    def scores(*flags):
        return {row["word"]: row["score"] for row in cli(query[0], path, *query[1:], *flags, "--json").json}

    assert scores().keys() - scores("--min-count", 6).keys() == {"theudebert"}
    assert scores().keys() - scores("--skip-forms").keys() == {"kings"}
    assert abs(scores("--plain")["theudebert"]) > 2 * abs(scores()["theudebert"])
    assert scores("--min-count", 10_000) == {}
    assert "--min-count" in cli.refuses(query[0], path, *query[1:], "--min-count", -1)


@pytest.mark.parametrize(
    "pair", ["river river's", "river upriver", "city cities", "walked walking", "火车 火车站", "ox ox's"]
)
def test_forms_of_a_word(pair):
    assert are_forms(*pair.split())


@pytest.mark.parametrize(
    "pair", ["river stream", "cat car", "june july", "man woman", "contract consent", "火车 火山"]
)
def test_words_that_only_look_a_little_alike(pair):
    assert not are_forms(*pair.split())
