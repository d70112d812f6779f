"""`load`, and the `Model` that it returns. Each method documents one query and passes it on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from os import PathLike, fspath
from types import MappingProxyType
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from pmivec_spark import config
from pmivec_spark.loading import open_model
from pmivec_spark.model import pmi_queries, ranking_queries, text_queries
from pmivec_spark.model.answers import Pair, Phrase, Scored
from pmivec_spark.model.export import check_table_options, choose_format, export
from pmivec_spark.model.label_search import search_items
from pmivec_spark.model.query_words import Word, require_vector, require_words
from pmivec_spark.model.ranking_queries import Ranking
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.model.text_queries import Text
from pmivec_spark.recommend.explanations import Reason
from pmivec_spark.recommend.item_filter import ItemFilter
from pmivec_spark.recommend.item_queries import ItemQueries
from pmivec_spark.storage.locations import is_table, locate_stored

Path = str | PathLike[str]


def load(path: Path, version: int | str | None = None, *, guess: bool = False) -> "Model":
    """Open the model in a folder, or the current model of a lake. No JVM is started.

    For a lake, `version` is the number of an earlier model, or "candidate" for the last one that its gate
    stopped. With `guess`, a word outside the vocabulary gets a vector from its spelling, in every query.
    """
    stored = open_model(locate_stored(path), version)
    return Model(replace(stored, guess=guess))


class Model:
    """Vectors of words or items, whose inner product is their PMI. Get one from `load` or `train`.

        model = pmivec.load("model")
        model.neighbors("physics", top=3)   # [Scored(word=..., score=...), ...]
        model["physics"]                    # its vector
        "physics" in model                  # True

    `vectors` is a float32 array with a row for each of `words`. `signs` has 1 or -1 for each dimension, and
    PMI(a, b) = Σ_k signs[k] · v_a[k] · v_b[k]. Every sign is 1 unless the model has the signed form.

    A query word is looked up as it is, and then as the model's tokenizer would spell it. An item's id may be
    given as a number. If the word is still unknown, the query raises `UnknownWordError`, unless the model
    was loaded with `guess`: then the word gets the mean vector of the words that are spelled most like it.

    A query that ranks returns up to `top` pairs of (word, score), the best first, and never a word of the
    query itself. Its `_batch` form returns such a list for each of many queries, and is quicker than a loop.
    A rare word's score is discounted, since its vector rests on little evidence. These queries all take:

        min_count    leave out the words that were seen fewer times
        plain        give the plain score, with no discount
        skip_forms   leave out the forms of the query's words, such as rivers and upriver for river
    """

    def __init__(self, stored: StoredModel) -> None:
        self._stored = stored
        self.vectors = stored.vectors
        self.signs = stored.signs

    # The model itself.

    @property
    def words(self) -> list[str]:
        """The vocabulary in the order of `vectors`: the most frequent first, and folded-in words last."""
        return self._stored.words

    @property
    def key_to_index(self) -> Mapping[str, int]:
        """Each word's row in `vectors`, as in gensim."""
        return MappingProxyType(self._stored.row_of_word)

    @property
    def counts(self) -> np.ndarray:
        """How often each of `words` was seen."""
        return self._stored.counts

    @property
    def dim(self) -> int:
        """The length of a vector."""
        return self._stored.dim

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that the model was trained with, by the names that `train` takes."""
        return dict(self._stored.settings)

    @property
    def losses(self) -> list[float]:
        """The weighted mean error at the start of each pass, over the rows of the core's words."""
        return list(self._stored.record.losses)

    @property
    def version(self) -> int | str | None:
        """The model's number in the lake that it came from, or None if it came from no lake."""
        return self._stored.version

    def latest(self) -> "Model":
        """The current model of the lake or folder that this came from: itself, until another is out.

        The call is cheap enough to make before each request, and this model keeps working either way.
        """
        newer = self._stored.newer() if self._stored.newer else None
        if newer is None:
            return self
        return Model(replace(newer, guess=self._stored.guess))

    def info(self) -> dict[str, Any]:
        """The `version`, `settings`, `figures` of the data, `rule`, `seconds` of each stage, and `tables`.

        `tables` has the addresses of the vocabulary and the PMI table, or None if the model lacks them.
        """
        return self._stored.info()

    def __len__(self) -> int:
        return len(self.vectors)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        """Whether the word is in the vocabulary. A word that can only be guessed is not."""
        return isinstance(word, str | Integral) and self._stored.find(str(word)) >= 0

    def __getitem__(self, words: Word | Iterable[Word]) -> np.ndarray:
        """A copy of the word's vector or, for a list of words, an array with a row for each."""
        if isinstance(words, str | bytes) or not np.iterable(words):
            return require_vector(self._stored, cast(Word, words))
        return require_words(self._stored, cast(Iterable[Word], words)).vectors

    def __repr__(self) -> str:
        return f"<pmivec model: {len(self):,} words, {self.dim} dimensions, {self.settings['form']}>"

    # Pairs of words.

    def pmi(self, a: Word, b: Word) -> float:
        """The predicted PMI, in nats. The words occur together exp(PMI) times as often as by chance."""
        return pmi_queries.predict_pmi(self._stored, a, b)

    def pmi_matrix(self, rows: Sequence[Word], columns: Sequence[Word]) -> np.ndarray:
        """The predicted PMI of each word of `rows` with each word of `columns`."""
        return pmi_queries.predict_pmi_matrix(self._stored, rows, columns)

    def pair(self, a: Word, b: Word) -> Pair:
        """The `predicted` PMI of two words, beside the `counted` PMI and the `count` that training saw.

        `counted` is None for a pair that was never seen. `count` is None too if the model lacks its tables,
        or if a word was guessed or folded in.
        """
        return pmi_queries.look_up_pair(self._stored, a, b)

    def similarity(self, a: Word, b: Word) -> float:
        """The cosine of two words' vectors."""
        return pmi_queries.similarity(self._stored, a, b)

    def importance(self, word: Word, *, plain: bool = False) -> float:
        """How much the word adds to a text's vector: its own vector's length, times its weight by rarity.

        It is near 0 for a word such as "the". With `plain`, it is the squared length of the vector.
        """
        return pmi_queries.importance(self._stored, word, plain)

    # Ranked lists of words.

    def neighbors(
        self,
        word: Word,
        top: int = 10,
        *,
        allow: Iterable[Word] | None = None,
        deny: Iterable[Word] = (),
        min_count: int = 0,
        since: object = None,
        only_new: bool = False,
        plain: bool = False,
        skip_forms: bool = False,
    ) -> list[Scored]:
        """The words whose vectors are nearest to this word's. The plain score is the cosine.

        `allow`, `deny`, `since` and `only_new` choose which words may be answers, as they do for `recommend`.
        """
        return self.neighbors_batch(
            [word],
            top,
            allow=allow,
            deny=deny,
            min_count=min_count,
            since=since,
            only_new=only_new,
            plain=plain,
            skip_forms=skip_forms,
        )[0]

    def neighbors_batch(
        self,
        words: Sequence[Word],
        top: int = 10,
        *,
        allow: Iterable[Word] | None = None,
        deny: Iterable[Word] = (),
        min_count: int = 0,
        since: object = None,
        only_new: bool = False,
        plain: bool = False,
        skip_forms: bool = False,
    ) -> list[list[Scored]]:
        """`neighbors` for each of the words."""
        allowed = ItemFilter.of(allow, deny, min_count, since, only_new).mask(self._stored)
        return ranking_queries.neighbors(self._stored, words, Ranking(top, allowed, plain, skip_forms))

    def related(
        self, word: Word, top: int = 10, min_count: int = 1, *, plain: bool = False, skip_forms: bool = False
    ) -> list[Scored]:
        """The words that occur *with* this one. The plain score is the predicted PMI."""
        return self.related_batch([word], top, min_count, plain=plain, skip_forms=skip_forms)[0]

    def related_batch(
        self,
        words: Sequence[Word],
        top: int = 10,
        min_count: int = 1,
        *,
        plain: bool = False,
        skip_forms: bool = False,
    ) -> list[list[Scored]]:
        """`related` for each of the words."""
        ranking = self._ranking(top, min_count, plain, skip_forms)
        return ranking_queries.related(self._stored, words, ranking)

    def similar(
        self, word: Word, top: int = 10, *, min_count: int = 0, plain: bool = False, skip_forms: bool = False
    ) -> list[Scored]:
        """The words that occur *in the same places* as this one.

        The plain score is the correlation between the two words' PMI with each of the frequent words.
        """
        return self.similar_batch([word], top, min_count=min_count, plain=plain, skip_forms=skip_forms)[0]

    def similar_batch(
        self,
        words: Sequence[Word],
        top: int = 10,
        *,
        min_count: int = 0,
        plain: bool = False,
        skip_forms: bool = False,
    ) -> list[list[Scored]]:
        """`similar` for each of the words."""
        ranking = self._ranking(top, min_count, plain, skip_forms)
        return ranking_queries.similar(self._stored, self._context_space, words, ranking)

    def analogy(
        self,
        a: Word,
        b: Word,
        c: Word,
        top: int = 10,
        *,
        min_count: int = 0,
        plain: bool = False,
        skip_forms: bool = False,
    ) -> list[Scored]:
        """a is to b as c is to what? For example, `analogy("man", "king", "woman")`.

        The plain score is the cosine with b − a + c, where each of the three vectors is taken at length 1.
        """
        return self.analogy_batch([(a, b, c)], top, min_count=min_count, plain=plain, skip_forms=skip_forms)[
            0
        ]

    def analogy_batch(
        self,
        questions: Sequence[Sequence[Word]],
        top: int = 10,
        *,
        min_count: int = 0,
        plain: bool = False,
        skip_forms: bool = False,
    ) -> list[list[Scored]]:
        """`analogy` for each question, which is three words (a, b, c)."""
        ranking = self._ranking(top, min_count, plain, skip_forms)
        return ranking_queries.analogies(self._stored, questions, ranking)

    def combine(
        self,
        plus: Sequence[Word],
        minus: Sequence[Word] = (),
        top: int = 10,
        *,
        min_count: int = 0,
        plain: bool = False,
        skip_forms: bool = False,
    ) -> list[Scored]:
        """The nearest words to the sum of `plus` less `minus`. Each word is taken at length 1."""
        ranking = self._ranking(top, min_count, plain, skip_forms)
        return ranking_queries.combine(self._stored, plus, minus, ranking)

    def nearest(
        self, vector: ArrayLike, top: int = 10, *, min_count: int = 0, plain: bool = False
    ) -> list[Scored]:
        """The nearest words to any `dim` numbers, such as a text's vector from `embed`."""
        return ranking_queries.nearest(self._stored, vector, self._ranking(top, min_count, plain))

    def _ranking(self, top: int, min_count: int, plain: bool, skip_forms: bool = False) -> Ranking:
        allowed = ItemFilter(allow=None, deny=[], min_count=min_count).mask(self._stored)
        return Ranking(top, allowed, plain, skip_forms)

    # Items.

    def recommend(
        self,
        history: Iterable[Word],
        top: int = 10,
        *,
        allow: Iterable[Word] | None = None,
        deny: Iterable[Word] = (),
        min_count: int = 0,
        since: object = None,
        only_new: bool = False,
        keep_seen: bool = False,
    ) -> list[Scored]:
        """The items that come next after a history, or that go with a basket.

        `history` lists item ids, the oldest first. Unknown ids are skipped, and an empty history gets the
        most popular items. The score is the probability that the item is in the next step.

        Only the items in `allow` are recommended, if it is given, and never those in `deny` or those seen
        fewer than `min_count` times. With the date `since`, an item must have been seen on it or later. With
        `only_new`, it must be one that `is_new`.

        The history's own items are left out unless `keep_seen` is true. Then give the history with all its
        repeats, since they count.
        """
        return self.recommend_batch(
            [history],
            top,
            allow=allow,
            deny=deny,
            min_count=min_count,
            since=since,
            only_new=only_new,
            keep_seen=keep_seen,
        )[0]

    def recommend_batch(
        self,
        histories: Iterable[Iterable[Word]],
        top: int = 10,
        *,
        allow: Iterable[Word] | None = None,
        deny: Iterable[Word] = (),
        min_count: int = 0,
        since: object = None,
        only_new: bool = False,
        keep_seen: bool = False,
    ) -> list[list[Scored]]:
        """`recommend` for each of the histories."""
        item_filter = ItemFilter.of(allow, deny, min_count, since, only_new)
        return self._item_queries.recommend(histories, top, item_filter, keep_seen)

    def explain(
        self,
        history: Iterable[Word],
        top: int = 10,
        *,
        allow: Iterable[Word] | None = None,
        deny: Iterable[Word] = (),
        min_count: int = 0,
        since: object = None,
        only_new: bool = False,
        keep_seen: bool = False,
    ) -> list[Reason]:
        """The items that `recommend` gives, each as (item, score, because, count, confidence, lift).

        `because` is the history's item that did most for the recommendation, and `count` is how often the
        two occurred together. An item of the history is its own reason, and its `count` is how often the
        history has it. Only a model of baskets gives `confidence` and `lift`. A field that does not
        apply is None.
        """
        item_filter = ItemFilter.of(allow, deny, min_count, since, only_new)
        return self._item_queries.explain(history, top, item_filter, keep_seen)

    def label(self, word: Word) -> str | None:
        """The name that the `label` column gave an item in training, or None."""
        rows = require_words(self._stored, [word]).rows
        return self._stored.labels_at(rows)[0]

    def is_new(self, word: Word) -> bool:
        """Whether the item is known only from the table of `attributes`, and has no counts."""
        [row] = require_words(self._stored, [word]).rows
        return bool(row >= 0 and self._stored.is_new[row])

    def search(self, text: str, top: int = 10) -> list[str]:
        """The ids of the items whose id or label has every word of the text, in any case.

        An item whose whole id or label is the text comes first, and then the most frequent.
        """
        return search_items(self._stored, text, top)

    # Texts. Each is a string, which is tokenized as in training, or a list of ready tokens.

    def phrases(self) -> list[Phrase]:
        """The keys that training joined from several words, as (phrase, score, count).

        The score is the normalised PMI, and the highest come first. A phrase that came only from
        `phrase_list` has the score None, and comes before those.
        """
        return text_queries.list_phrases(self._stored)

    def tokenize(self, text: str) -> list[str]:
        """The text's tokens, as training would have seen them. A model of ready tokens splits at spaces."""
        return text_queries.tokenize(self._stored, text)

    def embed(self, text: Text, *, weighting: str | None = None) -> np.ndarray:
        """A vector for a text, or for a list of tokens, from the sum of its words' vectors.

        `weighting` is "rarity", under which common words count for little, or "plain" for the bare sum. The
        default is the one in the model's `settings`. Compare only vectors that have the same weighting.

        Unknown words are left out or guessed, and `unknown_words` lists them. If no word is left, the vector
        is all zeros.
        """
        return self.embed_batch([text], weighting=weighting)[0]

    def embed_batch(self, batch: Sequence[Text], *, weighting: str | None = None) -> np.ndarray:
        """`embed` for each text, as the rows of one array. The texts must be all strings or all lists."""
        return text_queries.embed(self._stored, batch, weighting)

    def unknown_words(self, text: Text) -> list[str]:
        """The text's distinct words outside the vocabulary, which its vector leaves out or guesses."""
        return text_queries.unknown_words(self._stored, text)

    def text_similarity(self, a: Text, b: Text, *, weighting: str | None = None) -> float:
        """The cosine of two texts' vectors. A text with no usable word raises `InputError`."""
        return text_queries.text_similarity(self._stored, a, b, weighting)

    def keywords(self, text: Text, top: int = 10, *, min_count: int = 0, plain: bool = False) -> list[Scored]:
        """The text's own words that say most about it: those that are rare, and near the whole text.

        With `plain`, the score is a word's predicted PMI with the plain sum of the text's vectors.
        """
        return text_queries.keywords(self._stored, text, top, min_count, plain)

    # Evaluation and export.

    def evaluate(
        self,
        sets: Path | Iterable[Path] = (),
        held_out: Path | Iterable[Path] = (),
        *,
        column: str | None = None,
        weight_column: str | None = None,
    ) -> dict[str, Any]:
        """Test the model, and return what `pmivec evaluate --json` prints.

        `sets` are similarity or analogy files, or folders of them. `held_out` are files of data that the
        model was not trained on, which are read as its own data was unless `column` or `weight_column` is
        given. With neither, the model is tested on whatever its training held out.
        """
        # It is imported here because scipy.stats is slow to load, and no query needs it.
        from pmivec_spark.evaluate.evaluation import evaluate

        chosen = config.given(None, {"column": column, "weight_column": weight_column})
        return evaluate(self._stored, _as_paths(sets), _as_paths(held_out), chosen)

    def export(self, path: Path, format: str | None = None, escape: bool = False) -> None:
        """Write the vectors for other programs.

        `format` is word2vec, word2vec-binary, glove, parquet or projector. The default is parquet for a name
        that ends in .parquet, and word2vec for any other. A name that ends in .gz, .zst, .bz2 or .xz is
        compressed. With `escape`, white space in a key is written as in a URL, and is not refused.

        The path "table:NAME" writes a table in Spark's catalog, with the active session or a new one.
        """
        if is_table(path):
            check_table_options(format, escape)
            # It is imported here because no other use of a model needs Spark.
            from pmivec_spark.run.table_jobs import export_loaded_model

            export_loaded_model(self._stored, fspath(path))
        else:
            export(self._stored, path, choose_format(path, format), escape)

    # These are prepared for the first query that needs them, and kept for the later ones.

    @cached_property
    def _item_queries(self) -> ItemQueries:
        return ItemQueries(self._stored)

    @cached_property
    def _context_space(self) -> ranking_queries.ContextSpace:
        return ranking_queries.ContextSpace.of(self._stored)


def stored_in(model: Model) -> StoredModel:
    """The model's data, for the package's own use. As a method, this would be a public name."""
    return model._stored


def _as_paths(paths: Path | Iterable[Path]) -> list[str]:
    if isinstance(paths, str | PathLike):
        return [fspath(paths)]
    return [fspath(path) for path in paths]
