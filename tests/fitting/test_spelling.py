import numpy as np
import pytest

from pmivec_spark.arrays import dots, strings
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.spelling import Words, respelled
from pmivec_spark.model.search import unit
from pmivec_spark.text.lookalikes import Links

RANDOM = np.random.default_rng(0)
STEMS = ["".join(RANDOM.choice(list("abcdefghijk"), 6)) for _ in range(60)]
WORDS = [stem + ending for ending in ("", "ed", "x") for stem in STEMS]
MEANINGS, PAST, NOISE, OTHER = RANDOM.normal(0, 0.12, (4, 60, 200))
TRUE_PAST = MEANINGS + PAST[0] / 2
VECTORS = np.vstack([MEANINGS, TRUE_PAST + NOISE, OTHER]).astype(np.float32)
LINKS = Links.of(strings(WORDS))


def spelled(together, sqrt_expected=1.0, strength=1.0, weight=300.0, signs=1, links=LINKS):
    words = Words(np.full(180, 1000), np.full(180, sqrt_expected), np.where(np.arange(180) < 60, 1e5, weight))
    signs, together = np.full(200, signs, np.float32), np.full(len(links.base), together)
    return respelled(Int16Factor.of(VECTORS), signs, words, links, together, strength).rows()


def products(vectors):
    return dots(vectors[:60], vectors[60:120])


def test_links_join_words_that_differ_by_an_affix():
    words = ["walk", "walked", "kind", "unkind", "city", "cities", "火车", "火车站", "ab", "abs", "sku1", "sku1s", "talk", "talked"]  # fmt: skip
    links = Links.of(strings(words))
    rule = {(words[a], words[b]): key for a, b, key in zip(*links, strict=True)}
    assert rule.keys() == {*zip(words[:8:2], words[1:8:2], strict=True), ("talk", "talked")}
    assert rule["walk", "walked"] == rule["talk", "talked"] and len(set(rule.values())) == 4
    parts = Links.joined(Links.of(strings(words), np.arange(part, 14, 3)) for part in range(3))
    assert sorted(zip(*parts, strict=True)) == sorted(zip(*links, strict=True))
    assert len(Links.of(strings(["1", "22"])).base) == 0


def test_words_turn_only_along_the_rules_that_the_counts_bear_out_and_never_lengthen():
    vectors = spelled(together=1e6)
    assert dots(unit(VECTORS[60:120]), unit(TRUE_PAST)).mean() < 0.8
    assert dots(unit(vectors[60:120]), unit(TRUE_PAST)).mean() > 0.93
    np.testing.assert_allclose(vectors[120:], VECTORS[120:], atol=1e-4)
    kept = np.linalg.norm(vectors, axis=1) / np.linalg.norm(VECTORS, axis=1)
    assert kept[:60].min() > 0.999 and kept.max() < 1.0001 and 0.7 < kept[60:120].mean() < 0.95


def test_a_very_rare_word_that_begins_with_a_very_common_one_stays_where_its_counts_put_it():
    sqrt_expected = np.where(np.arange(180) == 60, 1 / 3000, 1.0)
    turned = dots(unit(spelled(1e6, sqrt_expected)), unit(VECTORS))[60:120]
    assert turned[0] > 0.9999 and turned[1:].max() < 0.97


def test_a_pair_s_own_count_vetoes_what_it_does_not_bear_out():
    unchecked = products(spelled(together=1e6)).mean()
    assert unchecked > products(VECTORS).mean() + 0.5
    assert products(spelled(together=np.exp(1) * 25, sqrt_expected=5.0)) == pytest.approx(
        np.ones(60), abs=0.35
    )
    # Where chance would bring no meeting, the lack of one says little.
    assert products(spelled(together=0, sqrt_expected=0.001)).mean() == pytest.approx(unchecked, abs=0.1)


def test_in_negative_dimensions_near_vectors_have_a_low_pmi_and_need_no_veto():
    np.testing.assert_allclose(products(spelled(0, 5.0, signs=-1)), products(spelled(1e6, 5.0)), rtol=0.02)


def test_the_order_of_the_links_changes_nothing_and_fixed_words_stay():
    shuffled = LINKS.take(np.random.default_rng(1).permutation(len(LINKS.base)))
    np.testing.assert_array_equal(spelled(1), spelled(1, links=shuffled))
    np.testing.assert_allclose(spelled(0, weight=np.inf)[60:], VECTORS[60:], atol=1e-4)


@pytest.mark.parametrize("weight", [1e-6, 1.0, 1e15])
@pytest.mark.parametrize("sqrt_expected", [1e-9, 1e9])
def test_extreme_counts_do_not_blow_a_vector_up(weight, sqrt_expected):
    assert (
        np.linalg.norm(spelled(0, sqrt_expected, 100.0, weight), axis=1).max()
        < 1.5 * np.linalg.norm(VECTORS, axis=1).max()
    )
