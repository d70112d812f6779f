"""A model as the package holds it. `Model` wraps one, and adds the questions that users may rely on."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark import config
from pmivec_spark.arrays import strings
from pmivec_spark.counting.vocabulary import ids_in
from pmivec_spark.errors import InputError, is_retryable, retryable_error, retryable_or
from pmivec_spark.model import search, texts
from pmivec_spark.model.pair_counts import PairCounts
from pmivec_spark.model.partner_lists import Partners
from pmivec_spark.read.holding_out import single_item_cases
from pmivec_spark.storage import records, schemas
from pmivec_spark.storage.locations import Location
from pmivec_spark.storage.records import ModelRecord
from pmivec_spark.text.phrases import Phrases
from pmivec_spark.text.resemblance import Resemblance
from pmivec_spark.text.tokenizers import Split, Tokenizer

_BETWEEN_WORDS = re.compile(r"[\s_-]+")
GUESSED_FROM = 200_000  # of the most frequent words


class Found(NamedTuple):
    """For some words: their rows or -1, their vectors or zeros, and whether each is known or guessed."""

    rows: np.ndarray
    vectors: np.ndarray
    usable: np.ndarray


@dataclass(eq=False)
class StoredModel:
    """`home` is the folder that the record's names are in, if there is one."""

    vocabulary: pa.Table
    vectors: np.ndarray
    record: ModelRecord
    home: Location | None = None
    guess: bool = False  # whether an unknown word gets a vector from its spelling
    partners: Partners | None = None  # of a model of items
    version: int | str | None = None  # in its lake
    newer: "Callable[[], StoredModel | None] | None" = None  # the model that has taken its place, if any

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

    @property
    def could_guess(self) -> bool:
        """Whether --guess is worth suggesting."""
        return not (self.guess or self.kind.has_items)

    def __len__(self) -> int:
        return len(self.vectors)

    @cached_property
    def words(self) -> list[str]:
        return self.vocabulary["word"].to_pylist()

    @cached_property
    def counts(self) -> np.ndarray:
        counts = self.vocabulary["count"].combine_chunks()  # `to_numpy` would import pandas, which is slow
        return np.frombuffer(counts.buffers()[1], np.int64, len(counts), 8 * counts.offset)

    def exact_count(self, row: int) -> float:
        """Unlike `counts`, it is not rounded where baskets were weighted or faded."""
        name = "exact_count" if "exact_count" in self.vocabulary.schema.names else "count"
        return self.vocabulary[name][row].as_py()

    @property
    def marginals(self) -> np.ndarray:
        return self.vocabulary["marginal"].to_numpy()

    @cached_property
    def popularity(self) -> np.ndarray:
        """An item's count, but no more than its pairs bear out, so that a robot's clicks add little."""
        return np.minimum(self.counts, self.marginals / self.record.counts.weight_unit).astype(np.float32)

    @cached_property
    def by_popularity(self) -> np.ndarray:
        return np.argsort(-self.popularity, kind="stable")

    @cached_property
    def labels(self) -> pa.Array | None:
        return strings(self.vocabulary["label"]) if "label" in self.vocabulary.schema.names else None

    def labels_at(self, rows: Sequence[int] | np.ndarray) -> list[str | None]:
        rows = np.asarray(rows, np.int64)
        return (
            [None] * len(rows)
            if self.labels is None
            else self.labels.take(pa.array(rows, mask=rows < 0)).to_pylist()
        )

    @cached_property
    def inverse_lengths(self) -> np.ndarray:
        return search.inverse_lengths(self.vectors)

    @cached_property
    def _index(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self)), strict=True))

    def portable(self, guess: bool) -> "StoredModel":
        """A copy to send to tasks, without the folder that they may not reach."""
        return StoredModel(self.vocabulary, np.asarray(self.vectors), self.record, None, guess, self.partners)

    def find(self, word: str) -> int:
        """The row of the word as it is, or else as the tokenizer would spell it, or else -1."""
        if (
            word not in self._index
            and (word := self.tokenizer.normalize(word)) not in self._index
            and self.phrases
        ):
            word = _BETWEEN_WORDS.sub(" ", word).strip()
        return self._index.get(word, -1)

    @cached_property
    def phrases(self) -> Phrases | None:
        """Those of the vocabulary that training joined."""
        if "parts" not in self.vocabulary.schema.names:
            return None
        return Phrases(
            self.vocabulary.select(schemas.PHRASES.names).filter(self.vocabulary["parts"].is_valid())
        )

    @cached_property
    def _spaced_keys(self) -> Phrases | None:
        """Among ready tokens, such as those of Spark's NGram."""
        words = self.vocabulary["word"]
        spaced = (
            words.filter(pc.match_substring_regex(words, r"^\S+( \S+)+$"))
            if self.tokenizer.name == "none"
            else ()
        )
        return Phrases(pa.table({"word": spaced, "parts": spaced})) if len(spaced) else None

    def split(self, values: pa.Array) -> Split:
        """Texts, or lists of tokens, as the keys that training would have made of them."""
        split = texts.split_column(values, self.tokenizer)
        if pa.types.is_nested(values.type) or not (spaced := self._spaced_keys):
            return self.phrases.joined(split) if self.phrases else split
        if len(spaced.table) < len(self):
            return spaced.joined(split)
        return spaced.overlapping(split)

    def split_texts(self, batch: Sequence[Any]) -> Split:
        try:
            return self.split(pa.array(batch))
        except MemoryError:
            raise
        except (pa.ArrowException, UnicodeError) as error:
            raise InputError(
                "Texts must be all valid strings, or all lists of tokens of one type."
            ) from error

    def rows_of(self, vocabulary: pa.Table) -> np.ndarray:
        """For each word of another vocabulary, its row here, or -1."""
        return ids_in(strings(vocabulary["word"]), strings(self.vocabulary["word"]))

    @cached_property
    def _resemblance(self) -> Resemblance:
        return Resemblance(strings(self.vocabulary["word"][:GUESSED_FROM]), self.counts[:GUESSED_FROM])

    def likest(self, words: Sequence[str]) -> Any:
        """A sparse matrix: for each word, the shares of the known words that its guess is the mean of."""
        return self._resemblance.likest(strings([self.tokenizer.normalize(word) for word in words]))

    def look_up(self, words: Sequence[str]) -> Found:
        rows = self.rows_for(words)
        vectors, usable = np.array(self.vectors[rows]), rows >= 0
        vectors[unknown := np.flatnonzero(rows < 0)] = 0
        if self.guess and len(unknown):
            shares = self.likest([words[place] for place in unknown.tolist()])
            vectors[unknown] = shares @ np.asarray(self.vectors[:GUESSED_FROM])
            usable[unknown] = np.diff(shares.indptr) > 0
        return Found(rows, vectors, usable)

    def sums(self, split: Split) -> tuple[np.ndarray, Found]:
        """Each text's vector, and what was found for `split.words`."""
        found = self.look_up(split.words.to_pylist())
        return texts.sums(split, found.vectors), found

    def text_vector(self, text: Any) -> np.ndarray:
        """The text must have a word with a vector."""
        vectors, found = self.sums(split := self.split_texts([text]))
        if not found.usable[split.codes].any():
            cure = "Give a text like the training text" + (", or add --guess" if self.could_guess else "")
            raise InputError(f"No word of {str(text)[:40]!r} is in the vocabulary. {cure}.")
        return vectors[0]

    def tables(self) -> Location | None:
        """None if the model has been parted from its tables."""
        counted = self.record.counts
        if self.home and counted.folder:
            try:
                tables = counted.tables(self.home.without_spark())
                return tables if records.tables_intact(tables, counted) else None
            except (InputError, OSError) as error:
                if is_retryable(error):
                    raise retryable_error(self.home, str(error)) from error
        return None

    def pmi_table(self) -> Any:
        """The table as a pyarrow dataset, or None."""
        return (tables := self.tables()) and pmi_table_in(tables)

    def training_counts(self) -> PairCounts | None:
        table = self.pmi_table()
        return table and PairCounts.stored(table, self.marginals, self.record.counts.weight_unit)

    def set_aside_counts(self) -> PairCounts | None:
        """Of the rows that --hold-out kept from training."""
        counted = self.record.counts
        if not counted.figures.get("held_out_pairs") or (tables := self.tables()) is None:
            return None
        damaged = InputError(
            f"The held-out counts in {tables} are damaged. Delete that folder and train again."
        )
        try:
            table = pmi_table_in(folder := tables / records.HELD_OUT_FOLDER)
            marginals = records.read_table(folder / records.VOCABULARY_FILE)["marginal"].to_numpy()
            if table.count_rows() == counted.figures["held_out_pairs"]:
                marginals = np.pad(marginals, (0, len(self) - len(marginals)))  # for words folded in since
                return PairCounts.stored(table, marginals, counted.weight_unit)
        except (OSError, pa.ArrowException) as error:
            raise retryable_or(error, tables, damaged) from error
        raise damaged

    def holdout_cases(self) -> pa.Table | None:
        if not self.record.counts.figures.get("trials") or (tables := self.tables()) is None:
            return None
        try:
            cases = records.read_table(tables / records.HOLDOUT_CASES_FILE)
        except (OSError, pa.ArrowException) as error:
            damaged = InputError(
                f"The held-out items in {tables} are damaged. Delete that folder and train again."
            )
            raise retryable_or(error, tables, damaged) from error
        if "item" in cases.schema.names:  # format 2 hid one item of each history
            return single_item_cases(cases["history"].combine_chunks(), cases["item"].combine_chunks())
        return cases

    def rows_for(self, words: Iterable[str]) -> np.ndarray:
        return np.array([self.find(word) for word in words], np.int64)

    def info(self) -> dict[str, Any]:
        record, tables = self.record, self.tables()
        return {
            "version": self.version,
            "settings": dict(self.settings),
            "figures": record.counts.figures | record.figures | {"passes": len(record.losses)},
            "seconds": record.counts.seconds | record.seconds,
            "tables": {
                "vocabulary_table": tables and str(tables / "vocabulary"),
                "pmi_table": tables and str(tables / records.PMI_FOLDER),
                "weight_unit": record.counts.weight_unit,
            },
        }


def pmi_table_in(tables: Location) -> Any:
    from pyarrow.dataset import dataset

    system, path = (tables / records.PMI_FOLDER).arrow()
    return dataset(path, filesystem=system, format="parquet")
