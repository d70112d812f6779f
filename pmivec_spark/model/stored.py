"""A model in memory: its vocabulary, its vectors, and the record of how it was trained.

A word's *row* is its place in both the vocabulary and the vectors. The most frequent word has row 0, and
-1 stands for a word that the model lacks. The public `Model` wraps a `StoredModel`.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark import config
from pmivec_spark.arrays import strings
from pmivec_spark.counting.vocabulary import ids_in
from pmivec_spark.errors import InputError
from pmivec_spark.model import count_tables, search, text_weights, texts
from pmivec_spark.model.pair_counts import PairCounts
from pmivec_spark.model.partner_lists import Partners
from pmivec_spark.storage import records, schemas
from pmivec_spark.storage.locations import Location
from pmivec_spark.storage.records import ModelRecord
from pmivec_spark.text import languages
from pmivec_spark.text.phrases import Phrases
from pmivec_spark.text.resemblance import Resemblance
from pmivec_spark.text.tokenizers import Split, Tokenizer

if TYPE_CHECKING:
    from pyarrow.dataset import Dataset
    from scipy.sparse import csr_array

# A user may write the phrase "new york" as new_york or new-york too.
_PHRASE_SEPARATORS = re.compile(r"[\s_-]+")
_ELISION = re.compile(rf"\b({languages.ELISION})'")
# An unknown word's spelling is compared with this many of the most frequent words.
_WORDS_TO_GUESS_FROM = 200_000
# An item's attributes say about as much of it as this many events do.
ATTRIBUTE_EVIDENCE = 5


class WordVectors(NamedTuple):
    """What a model has for each of some words.

    A known word has its row and its vector. An unknown word has the row -1, and a vector of zeros unless
    one was guessed from its spelling. `usable` is true for the known and the guessed words. A guessed word
    has the `evidence` of the words that it is spelled like, and any other unknown word has 1.
    """

    rows: np.ndarray
    vectors: np.ndarray
    usable: np.ndarray
    evidence: np.ndarray


@dataclass(eq=False)
class StoredModel:
    """A model's data, and the look-ups that every query starts from."""

    vocabulary: pa.Table
    vectors: np.ndarray
    record: ModelRecord
    # The folder that the record's file names are relative to. A model that is only in memory has none.
    home: Location | None = None
    # Whether an unknown word gets a vector from its spelling.
    guess: bool = False
    # Only a model of items has partners.
    partners: Partners | None = None
    # These take the place of the holdout cases that training stored.
    cases: pa.Table | None = None
    # The model's number in its lake, or "candidate".
    version: int | str | None = None
    # This gives the model that has since taken this one's place, or None.
    newer: "Callable[[], StoredModel | None] | None" = None

    def __post_init__(self) -> None:
        self.tokenizer = Tokenizer.from_json(self.record.counts.tokenizer)
        self.signs = np.array(self.record.signs, np.float32)
        self.dim = len(self.signs)
        self.settings = config.completed(self.record.counts.settings | self.record.settings)
        self.kind = config.Settings.of(**self.settings).kind
        if self.guess and self.kind.has_items:
            raise InputError(
                "--guess goes by spelling, and items whose ids look alike are not alike. "
                "Leave it out; `pmivec fold-in` gives new items vectors."
            )

    def __len__(self) -> int:
        return len(self.vectors)

    def copy_for_tasks(self, guess: bool) -> "StoredModel":
        """A copy to send to tasks, without the folder that they may not reach."""
        vectors = np.asarray(self.vectors)
        return StoredModel(self.vocabulary, vectors, self.record, guess=guess, partners=self.partners)

    def info(self) -> dict[str, Any]:
        """What `pmivec info --json` prints."""
        record = self.record
        tables = self._find_tables()
        return {
            "version": self.version,
            "settings": dict(self.settings),
            "figures": record.counts.figures | record.figures | {"passes": len(record.losses)},
            "rule": record.rule,
            "seconds": record.counts.seconds | record.seconds,
            "tables": {
                "vocabulary_table": str(tables / "vocabulary") if tables else None,
                "pmi_table": str(tables / records.PMI_FOLDER) if tables else None,
                "weight_unit": record.counts.weight_unit,
            },
        }

    # What the model has for each row.

    @cached_property
    def words(self) -> list[str]:
        return self.vocabulary["word"].to_pylist()

    @cached_property
    def counts(self) -> np.ndarray:
        """How often each word was seen, rounded to a whole number."""
        counts = self.vocabulary["count"].combine_chunks()
        # The buffer is read directly because `to_numpy` imports pandas, which would slow every query.
        _validity, values = counts.buffers()
        return np.frombuffer(values, np.int64, count=len(counts), offset=8 * counts.offset)

    @cached_property
    def exact_counts(self) -> np.ndarray:
        """The counts before rounding. They differ from `counts` where baskets had fractional weights."""
        return self.numbers("exact_count", missing=0) if self.has_column("exact_count") else self.counts

    @cached_property
    def evidence(self) -> np.ndarray:
        """How many occurrences each vector rests on. It is at least 1, since a weighted count may be 0."""
        counts = self.counts + ATTRIBUTE_EVIDENCE if self.has_column("new") else self.counts
        return np.maximum(counts, 1).astype(np.float32)

    @property
    def trained_word_count(self) -> int:
        """The number of words before any that were folded in, or that are known only from attributes."""
        return min(self.record.counts.figures["words"], len(self))

    @cached_property
    def token_count(self) -> float:
        """The evidence for all the trained words. Folding in new words does not change it."""
        return float(self.evidence[: self.trained_word_count].sum(dtype=np.float64))

    @property
    def marginals(self) -> np.ndarray:
        """The total weight of each word's pairs, in the stored unit."""
        return self.vocabulary["marginal"].to_numpy()

    @property
    def weighted_counts(self) -> np.ndarray:
        """Each item's count, in which an event counts by its weight."""
        return self.counts * self.numbers("mean_weight", missing=1)

    @cached_property
    def popularity(self) -> np.ndarray:
        """An item's weighted count, but no more than its pairs bear out, so that a robot adds little."""
        pair_totals = self.marginals / self.record.counts.weight_unit
        popularity = np.minimum(self.weighted_counts, pair_totals)
        return popularity.astype(np.float32)

    @cached_property
    def is_new(self) -> np.ndarray:
        """Whether each item is known only from --attributes."""
        return self.numbers("new", missing=False).astype(bool)

    def was_seen(self, min_count: float) -> np.ndarray:
        """Whether each word passes --min-count."""
        if not isinstance(min_count, Real) or min_count < 0:
            raise InputError(f"--min-count must be a number from 0 up, not {min_count!r}.")
        # A weighted count may have been rounded to 0, though its word was seen.
        if 0 < min_count <= 1:
            return ~self.is_new
        return self.counts >= min_count

    @property
    def last_seen(self) -> np.ndarray:
        """Each item's last Unix time in seconds, or NaN. The model must have the column `last_seen`."""
        return self.vocabulary["last_seen"].cast(pa.int64()).to_numpy() / 1000

    def numbers(self, name: str, missing: float) -> np.ndarray:
        """An optional column of the vocabulary, with `missing` wherever it has no value."""
        if not self.has_column(name):
            return np.full(len(self), missing, np.float32)
        return self.vocabulary[name].fill_null(missing).to_numpy()

    @cached_property
    def rows_by_popularity(self) -> np.ndarray:
        """Every row, the most popular first."""
        return np.argsort(-self.popularity, kind="stable")

    @cached_property
    def inverse_lengths(self) -> np.ndarray:
        """One over each vector's length, which turns an inner product into a cosine."""
        return search.inverse_lengths(self.vectors)

    @cached_property
    def labels(self) -> pa.Array | None:
        """Each item's name, if the model was trained with --label."""
        return strings(self.vocabulary["label"]) if self.has_column("label") else None

    def labels_at(self, rows: Sequence[int] | np.ndarray) -> list[str | None]:
        """The label of each row. It is None for the row -1, and for an item without one."""
        rows = np.asarray(rows, np.int64)
        if self.labels is None:
            return [None] * len(rows)
        return self.labels.take(pa.array(rows, mask=rows < 0)).to_pylist()

    def has_column(self, name: str) -> bool:
        return name in self.vocabulary.schema.names

    # From words to rows and vectors.

    def find(self, word: str) -> int:
        """The row of the word as it is, or else as the tokenizer would spell it, or else -1."""
        return self.row_of_word.get(self.spelling_of(word), -1)

    def spelling_of(self, word: str) -> str:
        """The word as the vocabulary has it, or would have it."""
        if word in self.row_of_word:
            return word
        spelling = self.tokenizer.normalize(word)
        if spelling not in self.row_of_word and self.phrases:
            phrase = _PHRASE_SEPARATORS.sub(" ", spelling).strip()
            # Training split any elision, so "coup d'état" is the phrase "coup d état".
            return phrase if phrase in self.row_of_word else _ELISION.sub(r"\1 ", phrase)
        return spelling

    def find_rows(self, words: Iterable[str]) -> np.ndarray:
        """The row that `find` gives for each word."""
        return np.array([self.find(word) for word in words], np.int64)

    def rows_of_vocabulary(self, vocabulary: pa.Table) -> np.ndarray:
        """For each word of another vocabulary, the row of exactly that word here, or -1."""
        return ids_in(strings(vocabulary["word"]), strings(self.vocabulary["word"]))

    def look_up(self, words: Sequence[str]) -> WordVectors:
        """The words' rows and vectors. With `guess`, unknown words get vectors from their spelling."""
        rows = self.find_rows(words)
        usable = rows >= 0
        unknown = np.flatnonzero(~usable)
        vectors = np.asarray(self.vectors).take(rows, axis=0)
        vectors[unknown] = 0
        evidence = self.evidence[rows]
        evidence[unknown] = 1

        if self.guess and len(unknown):
            shares = self.spelling_shares([words[place] for place in unknown.tolist()])
            vectors[unknown] = shares @ np.asarray(self.vectors[:_WORDS_TO_GUESS_FROM])
            evidence[unknown] = np.exp(shares @ np.log(self.evidence[:_WORDS_TO_GUESS_FROM]))
            look_alike_counts = np.diff(shares.indptr)
            usable[unknown] = look_alike_counts > 0
        return WordVectors(rows, vectors, usable, evidence)

    def spelling_shares(self, words: Sequence[str]) -> "csr_array":
        """For each word, the share that each known word has in its guessed vector.

        A row of the matrix adds up to 1, or is empty if no known word is spelled like that word.
        """
        spellings = [self.tokenizer.normalize(word) for word in words]
        return self._resemblance.shares_of_known_words(strings(spellings))

    @property
    def could_guess(self) -> bool:
        """Whether --guess is worth suggesting: it is off, and this model would accept it."""
        return not self.guess and not self.kind.has_items

    @cached_property
    def row_of_word(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self)), strict=True))

    @cached_property
    def _resemblance(self) -> Resemblance:
        words = strings(self.vocabulary["word"][:_WORDS_TO_GUESS_FROM])
        return Resemblance(words, self.counts[:_WORDS_TO_GUESS_FROM])

    # From texts to tokens and vectors.

    @cached_property
    def phrases(self) -> Phrases | None:
        """The keys that training joined from several words, or None if it looked for no phrases."""
        if not self.has_column("parts"):
            return None
        is_phrase = self.vocabulary["parts"].is_valid()
        return Phrases(self.vocabulary.select(schemas.PHRASES.names).filter(is_phrase))

    def split(self, values: pa.Array) -> Split:
        """Turn texts, or lists of tokens, into the keys that training would have made of them."""
        return self._splitter.split(values)

    def sum_texts(self, split: Split, weighting: str) -> tuple[np.ndarray, WordVectors]:
        """Each text's vector, and what the model has for each of `split.words`."""
        words = split.words.to_pylist()
        found = self.look_up(words)
        if weighting == "plain":
            return texts.sum_vectors(split, found.vectors, np.ones_like(found.evidence)), found
        weights = self.rarity_weights(words, found.evidence)
        return texts.sum_vectors(split, found.vectors, weights) @ self._whitening, found

    def rarity_weights(self, words: Sequence[str], evidence: np.ndarray) -> np.ndarray:
        """The weights that these words have in a text, given the evidence for each."""
        lengths = None if self.kind.has_items else text_weights.word_lengths(words)
        return text_weights.rarity_weights(evidence / self.token_count, lengths)

    @cached_property
    def _whitening(self) -> np.ndarray:
        word_count = min(self.trained_word_count, text_weights.WHITENING_WORDS)
        return text_weights.whitening_matrix(np.asarray(self.vectors[:word_count]))

    @cached_property
    def _splitter(self) -> texts.TextSplitter:
        return texts.TextSplitter(self.tokenizer, self.phrases, self.vocabulary["word"])

    # The tables that were counted for training. Each is None if the model was copied without them.

    def pmi_table(self) -> "Dataset | None":
        tables = self._find_tables()
        if tables is None:
            return None
        return count_tables.open_pmi_table(tables)

    def training_counts(self) -> PairCounts | None:
        """The pairs that the model was fitted to."""
        return self._counts_in("weight")

    def shown_counts(self) -> PairCounts | None:
        """The pairs' counts as users see them. For baskets of items, each is a plain number of baskets."""
        return self._counts_in(self.count_column)

    def _counts_in(self, column: str) -> PairCounts | None:
        table = self.pmi_table()
        if table is None:
            return None
        return PairCounts.from_table(table, self.marginals, self.record.counts.weight_unit, column)

    @property
    def count_column(self) -> str:
        """The column of the PMI table that has the counts of `shown_counts`."""
        return config.SecondWeight.UNDAMPED.value if self.kind is config.DataKind.BASKETS else "weight"

    def held_out_counts(self) -> PairCounts | None:
        """The pairs of the rows that --hold-out kept from training, if there are any."""
        if not self.record.counts.figures.get("held_out_pairs"):
            return None
        tables = self._find_tables()
        if tables is None:
            return None
        return count_tables.read_held_out_counts(tables, self.record.counts, len(self))

    def holdout_cases(self) -> pa.Table | None:
        """The histories whose next items were hidden from training, if there are any."""
        if self.cases is not None or not self.record.counts.figures.get("trials"):
            return self.cases
        tables = self._find_tables()
        if tables is None:
            return None
        return count_tables.read_holdout_cases(tables)

    def _find_tables(self) -> Location | None:
        return count_tables.find_tables(self.home, self.record.counts)
