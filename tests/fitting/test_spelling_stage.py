"""Spelling gives the same vectors however the words are divided among tasks and blocks.

Each of 30 made-up stems has a chain of forms, so a word's vector depends on words several links away.
"""

from types import SimpleNamespace

import in_process
import numpy as np
import pyarrow as pa
import pytest
from small_fits import DEFAULT, blocks_of, random_counts, sqrt_expected_of

from pmivec_spark.arrays import dots, offsets_of, spans
from pmivec_spark.config import FitSettings
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.spelling import spelling_stage
from pmivec_spark.fitting.spelling.block_speller import BlockSpeller, FinishedCore
from pmivec_spark.fitting.spelling.respelling import Respelling
from pmivec_spark.spark.resources import Resources

DIM = 50
FORMS = ["{}", "{}lessly", "{}lesslyhoods", "counte{}lesslyhoods", "counte{}lesslyhoodsmanned", "{}ed"]
RANDOM = np.random.default_rng(0)
STEMS = ["".join(RANDOM.choice(list("abcdefghijk"), 6)) for _ in range(30)]
WORDS = [form.format(stem) for form in FORMS for stem in STEMS]
MEANINGS = np.tile(RANDOM.normal(0, 0.3, (len(STEMS), DIM)), (len(FORMS), 1))
VECTORS = (MEANINGS + RANDOM.normal(0, 0.3, MEANINGS.shape)).astype(np.float32)
SIGNS = np.ones(DIM, np.float32)
COUNTS = random_counts(len(WORDS))
SQRT_EXPECTED = sqrt_expected_of(COUNTS)
VOCABULARY = pa.table({"word": WORDS, "count": np.full(len(WORDS), 100)})


def respell_core(block_count, slots, monkeypatch):
    monkeypatch.setattr(spelling_stage, "TASK_LINKS", (1, 1000))
    monkeypatch.setattr(in_process.InProcessTransport, "resources", lambda _: Resources("local", slots))
    counts = SimpleNamespace(vocabulary=VOCABULARY, sqrt_expected=SQRT_EXPECTED)
    with in_process.running() as engine:
        blocks = engine.parallelize([[block] for block in blocks_of(COUNTS, DEFAULT, block_count)])
        return spelling_stage.respell_core(counts, blocks, VECTORS, SIGNS, FitSettings())


def distances(vectors, others):
    return np.linalg.norm(vectors - others, axis=1)


@pytest.mark.parametrize(("block_count", "slots"), [(3, 1), (2, 7)])
def test_every_slot_respells_a_share_of_the_core_and_the_vectors_are_those_of_one_task(
    block_count, slots, monkeypatch
):
    in_one_task = respell_core(1, 1, monkeypatch)
    assert distances(in_one_task, VECTORS).min() > 0.1

    shares = []
    respell = Respelling.respell
    monkeypatch.setattr(Respelling, "respell", lambda *given: shares.append(given[-1]) or respell(*given))
    assert distances(respell_core(block_count, slots, monkeypatch), in_one_task).max() < 1e-3
    assert len(shares) == slots


def respell_tail(core_size, block_count):
    """The blocks have the rows of the words past the core, and every word as a column."""
    core = FinishedCore(np.arange(core_size), Int16Factor.of(VECTORS[:core_size]), SIGNS)
    speller = BlockSpeller.of(core, VOCABULARY, SQRT_EXPECTED, FitSettings())
    vectors = VECTORS.copy()
    [whole] = blocks_of(COUNTS, DEFAULT)
    tail_rows = np.flatnonzero(whole.words >= core_size)
    for rows in np.array_split(tail_rows, block_count):
        lengths = np.diff(whole.offsets)[rows]
        entries = spans(whole.offsets[rows], lengths)
        block = whole._replace(
            words=whole.words[rows],
            offsets=offsets_of(lengths),
            columns=whole.columns[entries],
            targets=whole.targets[entries],
            weights=whole.weights[entries],
            added_weights=whole.added_weights[entries],
            total_weight=whole.total_weight[rows],
        )
        ids = np.sort(block.words)
        vectors[ids] = speller.respell_block(block, VECTORS[ids])
    return vectors


def cosines_with_meanings(vectors):
    return dots(vectors, MEANINGS) / np.sqrt(dots(vectors, vectors) * dots(MEANINGS, MEANINGS))


def test_a_block_of_a_few_rare_words_follows_the_rules_of_the_core():
    core_size = len(WORDS) - 10
    in_one_block = respell_tail(core_size, block_count=1)
    gains = cosines_with_meanings(in_one_block) - cosines_with_meanings(VECTORS)
    assert gains[core_size:].mean() > 0.03
    assert distances(respell_tail(core_size, block_count=10), in_one_block).max() < 1e-3


def test_a_core_with_no_links_of_its_own_turns_no_rare_word_but_still_vetoes():
    vectors = respell_tail(core_size=len(STEMS), block_count=1)
    past_forms = slice(-len(STEMS), None)
    stems = VECTORS[: len(STEMS)]
    assert dots(vectors[past_forms], stems).mean() < dots(VECTORS[past_forms], stems).mean() - 0.1
