"""Spelling, on 60 made-up stems that each have three forms.

The form with "ed" means what its stem does, plus an offset and much noise. The form with "x" is unrelated.
"""

import numpy as np
import pytest

from pmivec_spark.arrays import dots, strings
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.spelling.link_ends import WordEvidence
from pmivec_spark.fitting.spelling.measured_links import MeasuredLinks
from pmivec_spark.fitting.spelling.respelling import Respelling
from pmivec_spark.text.lookalikes import Links

DIM = 200
STEMS = slice(0, 60)
PAST_FORMS = slice(60, 120)
ACCIDENTS = slice(120, 180)

RANDOM = np.random.default_rng(0)
STEM_WORDS = ["".join(RANDOM.choice(list("abcdefghijk"), 6)) for _ in range(60)]
WORDS = [stem + ending for ending in ("", "ed", "x") for stem in STEM_WORDS]
MEANINGS, OFFSETS, NOISE, UNRELATED = RANDOM.normal(0, 0.12, (4, 60, DIM))
TRUE_PAST = MEANINGS + OFFSETS[0] / 2
VECTORS = np.vstack([MEANINGS, TRUE_PAST + NOISE, UNRELATED]).astype(np.float32)
LINKS = Links.of(strings(WORDS))
# A pair that was seen this often is never vetoed.
OFTEN = 1e6


def respelled(pair_count, sqrt_expected=1.0, strength=1.0, weight=300.0, sign=1, links=LINKS):
    """The stems are heavy, and the other forms have the total weight `weight`."""
    total_weight = np.full(len(WORDS), weight)
    total_weight[STEMS] = 1e5
    evidence = WordEvidence(np.full(len(WORDS), 1000), np.full(len(WORDS), sqrt_expected), total_weight)
    fitted = Int16Factor.of(VECTORS)
    signs = np.full(DIM, sign, np.float32)
    measured = MeasuredLinks.of(links, np.full(len(links.base), pair_count), fitted, signs)
    return Respelling.learn(measured, fitted, evidence, strength).respell(fitted, signs, slice(None)).rows()


def stem_past_products(vectors):
    return dots(vectors[STEMS], vectors[PAST_FORMS])


def lengths(vectors):
    return np.linalg.norm(vectors, axis=1)


def cosines(x, y):
    return dots(x, y) / (lengths(x) * lengths(y))


def as_tuples(links):
    return sorted(zip(links.base, links.derived, links.rule, strict=True))


def test_links_join_words_that_differ_by_an_affix():
    linked = [
        ("walk", "walked"),
        ("kind", "unkind"),
        ("city", "cities"),
        ("火车", "火车站"),
        ("talk", "talked"),
    ]
    too_short_or_with_digits = ["ab", "abs", "sku1", "sku1s"]
    words = [word for pair in linked for word in pair] + too_short_or_with_digits
    links = Links.of(strings(words))

    rule_of = {(words[base], words[derived]): rule for base, derived, rule in as_tuples(links)}
    assert rule_of.keys() == set(linked)
    assert rule_of["walk", "walked"] == rule_of["talk", "talked"]
    assert len(set(rule_of.values())) == 4

    assert len(Links.of(strings(["1", "22"])).base) == 0


def test_links_between_two_lists_name_each_word_by_its_place_in_its_own():
    links = Links.between(
        strings(["citi9", "city", "", "kind"]), strings(["unkind", "kind2", "cities", "city"])
    )
    assert sorted(zip(links.base, links.derived, strict=True)) == [(1, 2), (3, 0)]


def test_words_turn_only_along_the_rules_that_the_counts_bear_out():
    vectors = respelled(OFTEN)
    assert cosines(VECTORS[PAST_FORMS], TRUE_PAST).mean() < 0.8
    assert cosines(vectors[PAST_FORMS], TRUE_PAST).mean() > 0.93
    np.testing.assert_allclose(vectors[ACCIDENTS], VECTORS[ACCIDENTS], atol=1e-4)


def test_a_turn_shortens_light_words_and_lengthens_none():
    length_share = lengths(respelled(OFTEN)) / lengths(VECTORS)
    assert length_share.max() < 1.0001
    assert length_share[STEMS].min() > 0.999
    assert 0.7 < length_share[PAST_FORMS].mean() < 0.95


def test_a_very_rare_word_that_begins_with_a_very_common_one_stays_where_its_counts_put_it():
    sqrt_expected = np.ones(len(WORDS))
    sqrt_expected[PAST_FORMS.start] = 1 / 3000
    turn_cosines = cosines(respelled(OFTEN, sqrt_expected), VECTORS)[PAST_FORMS]
    assert turn_cosines[0] > 0.9999
    assert turn_cosines[1:].max() < 0.97


def test_a_pair_s_own_count_vetoes_what_it_does_not_bear_out():
    without_veto = stem_past_products(respelled(OFTEN)).mean()
    assert without_veto > stem_past_products(VECTORS).mean() + 0.5

    # Chance would bring 25 meetings, so the counted PMI is 1.
    vetoed = respelled(pair_count=np.exp(1) * 25, sqrt_expected=5.0)
    assert stem_past_products(vetoed) == pytest.approx(np.ones(60), abs=0.35)

    # Where chance would bring no meeting, the lack of one says little.
    never_met = respelled(pair_count=0, sqrt_expected=0.001)
    assert stem_past_products(never_met).mean() == pytest.approx(without_veto, abs=0.1)


def test_in_negative_dimensions_near_vectors_have_a_low_pmi_and_need_no_veto():
    related = LINKS.take(np.maximum(LINKS.base, LINKS.derived) < ACCIDENTS.start)
    negative = respelled(pair_count=0, sqrt_expected=5.0, sign=-1, links=related)
    without_veto = respelled(OFTEN, sqrt_expected=5.0, links=related)
    np.testing.assert_allclose(stem_past_products(negative), stem_past_products(without_veto), rtol=1e-3)


def test_the_order_of_the_links_changes_only_the_rounding():
    shuffled = LINKS.take(np.random.default_rng(1).permutation(len(LINKS.base)))
    np.testing.assert_allclose(respelled(pair_count=1), respelled(pair_count=1, links=shuffled), atol=2e-4)


def test_words_of_infinite_weight_stay():
    vectors = respelled(pair_count=0, weight=np.inf)
    np.testing.assert_allclose(vectors[STEMS.stop :], VECTORS[STEMS.stop :], atol=1e-4)


@pytest.mark.parametrize("weight", [1e-6, 1.0, 1e15])
@pytest.mark.parametrize("sqrt_expected", [1e-9, 1e9])
def test_extreme_counts_do_not_blow_a_vector_up(weight, sqrt_expected):
    vectors = respelled(pair_count=0, sqrt_expected=sqrt_expected, strength=100.0, weight=weight)
    assert lengths(vectors).max() < 1.5 * lengths(VECTORS).max()
