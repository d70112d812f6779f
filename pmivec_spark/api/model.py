"""The questions that a model answers."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, starmap
from numbers import Integral
from os import PathLike, fspath
from typing import Any, NamedTuple

import numpy as np

from pmivec_spark.config import given
from pmivec_spark.errors import InputError, UnknownWordError, did_you_mean
from pmivec_spark.loading import open_model
from pmivec_spark.model import search
from pmivec_spark.model.export import check_plain_table, export, format_of
from pmivec_spark.model.search import checked_top
from pmivec_spark.model.stored import Found, StoredModel
from pmivec_spark.recommend import explanations
from pmivec_spark.recommend.explanations import Reason
from pmivec_spark.recommend.ranking import Ranked, Recommender
from pmivec_spark.storage.locations import is_table, locate_stored

Word = str | int
Text = str | Sequence[Word]
FREQUENT_WORDS = 10_000  # the contexts over which `similar` compares words
_SUGGESTED_FROM = 200_000  # of the most frequent words


class Scored(NamedTuple):
    word: str
    score: float


class Phrase(NamedTuple):
    """`score` is the normalised PMI, or None for a phrase that was only listed."""

    phrase: str
    score: float | None
    count: int  # type: ignore[assignment]


class Pair(NamedTuple):
    """`counted` is None for a pair never seen. Without the model's tables, `count` is None too."""

    predicted: float
    counted: float | None
    count: float | None  # type: ignore[assignment]


class Model:
    """Word vectors with PMI(a, b) = Σ_k signs[k] · v_a[k] · v_b[k]. Get one from `load` or `train`.

    A query word is looked up as it is, and then as the model's tokenizer would spell it.
    If both fail and the model was loaded with `guess`, it gets the mean of the words spelled most like it.
    """

    def __init__(self, stored: StoredModel) -> None:
        self._stored, self.vectors, self.signs = stored, stored.vectors, stored.signs

    @property
    def words(self) -> list[str]:
        """Most frequent first, in the order of `vectors`."""
        return self._stored.words

    @property
    def counts(self) -> np.ndarray:
        """How often each word was seen."""
        return self._stored.counts

    @property
    def dim(self) -> int:
        return len(self.signs)

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self._stored.settings)

    @property
    def losses(self) -> list[float]:
        """The weighted mean squared error after each pass of the fit."""
        return list(self._stored.record.losses)

    @property
    def version(self) -> int | str | None:
        """Its number in the lake that it came from, or None."""
        return self._stored.version

    def latest(self) -> "Model":
        """The current model of the lake or folder that this came from: itself, unless another is out.

        It is cheap enough to call before each request, and this model keeps working either way.
        """
        newer = self._stored.newer and self._stored.newer()
        return self if newer is None else Model(replace(newer, guess=self._stored.guess))

    def info(self) -> dict[str, Any]:
        """Settings, corpus figures, stage times, and the addresses of the tables (None if absent)."""
        return self._stored.info()

    def __len__(self) -> int:
        return len(self.vectors)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str | Integral) and self._stored.find(str(word)) >= 0

    def __getitem__(self, word: Word) -> np.ndarray:
        return self._found([word]).vectors[0]

    def __repr__(self) -> str:
        return f"<pmivec model: {len(self):,} words, {self.dim} dimensions, {self.settings['form']}>"

    def pmi(self, a: Word, b: Word) -> float:
        """The predicted PMI, in nats."""
        return float(self[a] * self.signs @ self[b])

    def pmi_matrix(self, rows: Sequence[Word], columns: Sequence[Word]) -> np.ndarray:
        return self._found(rows).vectors * self.signs @ self._found(columns).vectors.T

    def pair(self, a: Word, b: Word) -> Pair:
        """The predicted PMI, with the counted PMI and the count beside it."""
        low, high = sorted(self._found([a, b]).rows.tolist())
        table = self._stored.pmi_table()
        if table is None or low < 0 or high >= self._stored.record.counts.figures["words"]:
            return Pair(self.pmi(a, b), None, None)
        from pyarrow.dataset import field

        found = table.to_table(["pmi", "weight"], (field("b") == high) & (field("a") == low)).to_pylist()
        counted, weight = (found[0]["pmi"], found[0]["weight"]) if found else (None, 0)
        return Pair(self.pmi(a, b), counted, weight / self._stored.record.counts.weight_unit)

    def importance(self, word: Word) -> float:
        """The squared length of the vector: near 0 for a word that says nothing of its context."""
        return float(self[word] @ self[word])

    def neighbors(self, word: Word, top: int = 10) -> list[Scored]:
        """The nearest words by cosine."""
        return self.neighbors_batch([word], top)[0]

    def neighbors_batch(self, words: Sequence[Word], top: int = 10) -> list[list[Scored]]:
        found = self._directed(words)
        return self._nearest(found.vectors, top, found.rows[:, None])

    def related(self, word: Word, top: int = 10, min_count: int = 1) -> list[Scored]:
        """The words that occur *with* this one: those of the highest predicted PMI."""
        return self.related_batch([word], top, min_count)[0]

    def related_batch(self, words: Sequence[Word], top: int = 10, min_count: int = 1) -> list[list[Scored]]:
        found, rare = self._directed(words), self.counts < min_count
        candidates = int(np.flatnonzero(~rare).max(initial=0)) + 1  # all but folded-in words are in order
        among = np.flatnonzero(rare[:candidates]).tolist()
        excluded = [[row, *among] for row in found.rows]
        return self._best(found.vectors * self.signs, top, excluded, None, candidates)

    def similar(self, word: Word, top: int = 10) -> list[Scored]:
        """The words that occur *in the same places*: their PMI with frequent words correlates best."""
        return self.similar_batch([word], top)[0]

    def similar_batch(self, words: Sequence[Word], top: int = 10) -> list[list[Scored]]:
        found, (root, scale) = self._directed(words), self._context_geometry
        return self._best(search.unit(found.vectors @ root) @ root.T, top, found.rows[:, None], scale)

    def analogy(self, a: Word, b: Word, c: Word, top: int = 10) -> list[Scored]:
        """a is to b as c is to what? The nearest words to b − a + c."""
        return self.analogy_batch([(a, b, c)], top)[0]

    def analogy_batch(self, questions: Sequence[Sequence[Word]], top: int = 10) -> list[list[Scored]]:
        asked = [list(_many(question)) for question in _many(questions)]
        if any(len(own) != 3 for own in asked):
            raise InputError("Each analogy needs three words. Write [('man', 'king', 'woman')].")
        found = self._directed([word for own in asked for word in own])
        a, b, c = (search.unit(found.vectors[place::3]) for place in range(3))
        return self._nearest(b - a + c, top, found.rows.reshape(-1, 3))

    def combine(self, plus: Sequence[Word], minus: Sequence[Word] = (), top: int = 10) -> list[Scored]:
        """The nearest words to a sum of words. As in `analogy`, each word is taken at length 1."""
        added, taken = self._directed(plus), self._directed(minus)
        if not len(rows := np.append(added.rows, taken.rows)):
            raise InputError("A sum needs at least one word.")
        total = search.unit(added.vectors).sum(axis=0) - search.unit(taken.vectors).sum(axis=0)
        return self._nearest(total[None], top, [rows])[0]

    def nearest(self, vector: Any, top: int = 10) -> list[Scored]:
        """The nearest words to any vector, by cosine."""
        query = np.asarray(vector, np.float32)
        if query.shape != (self.dim,) or not np.isfinite(query).all():
            raise InputError(f"The vector must be {self.dim} finite numbers.")
        return self._nearest(query[None], top, [[]])[0]

    def recommend(
        self, history: Iterable[Word], top: int = 10, *,
        allow: Iterable[Word] | None = None, deny: Iterable[Word] = (), min_count: int = 1,
        keep_seen: bool = False,
    ) -> list[Scored]:  # fmt: skip
        """What comes next after a history, oldest item first, or what goes with a basket.

        Unknown items are skipped, and the history's own are left out unless `keep_seen`.
        """
        return self.recommend_batch(
            [history], top, allow=allow, deny=deny, min_count=min_count, keep_seen=keep_seen
        )[0]

    def recommend_batch(
        self, histories: Iterable[Iterable[Word]], top: int = 10, *,
        allow: Iterable[Word] | None = None, deny: Iterable[Word] = (), min_count: int = 1,
        keep_seen: bool = False,
    ) -> list[list[Scored]]:  # fmt: skip
        ranked, users = self._ranked(histories, top, (allow, deny, min_count), keep_seen, False)
        found = list(map(Scored, map(self.words.__getitem__, ranked.row.tolist()), ranked.score.tolist()))
        return [
            found[first:end]
            for first, end in pairwise(np.searchsorted(ranked.user, range(users + 1)).tolist())
        ]

    def explain(
        self, history: Iterable[Word], top: int = 10, *,
        allow: Iterable[Word] | None = None, deny: Iterable[Word] = (), min_count: int = 1,
        keep_seen: bool = False,
    ) -> list[Reason]:  # fmt: skip
        """As `recommend`, with the reason for each item."""
        return explanations.reasons(
            self._stored, self._ranked([history], top, (allow, deny, min_count), keep_seen, True)[0]
        )

    def label(self, word: Word) -> str | None:
        """The name that --label gave an item, if any."""
        return self._stored.labels_at(self._found([word]).rows)[0]

    def search(self, text: str, top: int = 10) -> list[str]:
        """The most frequent items whose id or label has every word of the text."""
        return [self.words[row] for row in explanations.search(self._stored, text)[: checked_top(top)]]

    def phrases(self) -> list[Phrase]:
        """The keys that --phrases or --phrase-list joined, the highest score first."""
        if not self._stored.phrases:
            return []
        table = self._stored.vocabulary.filter(self._stored.vocabulary["parts"].is_valid())
        found = map(Phrase, *(table[name].to_pylist() for name in ("word", "score", "count")))
        return sorted(found, key=lambda each: -(math.inf if each.score is None else each.score))

    def tokenize(self, text: str) -> list[str]:
        """The text's tokens, as training saw them. A model of ready tokens splits at spaces."""
        split = self._stored.split_texts([text])
        return split.words.take(split.codes).to_pylist()

    def embed(self, text: Text) -> np.ndarray:
        """The sum of the vectors of a text's words, or of a list of tokens. See `unknown_words`."""
        return self.embed_batch([text])[0]

    def embed_batch(self, batch: Sequence[Text]) -> np.ndarray:
        return self._stored.sums(self._stored.split_texts(_many(batch)))[0]

    def unknown_words(self, text: Text) -> list[str]:
        """The text's words outside the vocabulary, which its vector leaves out or guesses."""
        return [word for word in self._distinct(text) if word not in self]

    def text_similarity(self, a: Text, b: Text) -> float:
        """The cosine of two texts' vectors."""
        first, second = (search.unit(self._stored.text_vector(text)) for text in (a, b))
        return float(first @ second)

    def keywords(self, text: Text, top: int = 10) -> list[Scored]:
        """The text's words that its vector predicts best."""
        vector, words = self._stored.text_vector(text), self._distinct(text)
        rows, vectors, usable = self._stored.look_up(words)
        names = [self.words[row] if row >= 0 else word for word, row in zip(words, rows, strict=True)]
        scores = {names[k]: float(vectors[k] * self.signs @ vector) for k in np.argsort(rows) if usable[k]}
        return sorted(starmap(Scored, scores.items()), key=lambda each: -each.score)[: checked_top(top)]

    def evaluate(
        self,
        sets: Any = (),
        held_out: Any = (),
        *,
        column: str | None = None,
        weight_column: str | None = None,
    ) -> dict[str, Any]:
        """What `pmivec evaluate --json` prints. `sets` and `held_out` are each a path or a list of them."""
        from pmivec_spark.evaluate.evaluation import evaluate

        chosen = given(None, {"column": column, "weight_column": weight_column})
        return evaluate(self._stored, _paths(sets), _paths(held_out), chosen)

    def export(self, path: Any, format: str | None = None, escape: bool = False) -> None:
        """Write word2vec, word2vec-binary, glove, parquet or projector files.

        The default is parquet for a name that ends in .parquet, and word2vec for any other.
        "table:NAME" writes a table in Spark's catalog, with the active session or a new one.
        """
        if is_table(path):
            check_plain_table(format, escape)
            # It is imported here, since no other use of a model needs Spark.
            from pmivec_spark.run.table_jobs import export_loaded_model

            return export_loaded_model(self._stored, fspath(path))
        export(self._stored, path, format_of(path, format), escape)

    @cached_property
    def _recommender(self) -> Recommender:
        return Recommender(self._stored)

    def _ranked(
        self, histories: Any, top: int, filters: tuple[Any, Any, int], keep_seen: bool, reasons: bool
    ) -> tuple[Ranked, int]:
        mask, known = (
            explanations.allowed(self._stored, *filters),
            explanations.histories_of(self._stored, histories),
        )
        recommender = self._recommender if mask is None else Recommender(self._stored, mask)
        return recommender.rank(known, checked_top(top), keep_seen, reasons), len(known.offsets) - 1

    @cached_property
    def _context_geometry(self) -> tuple[np.ndarray, np.ndarray]:
        """A root of the frequent words' covariance, and each word's inverse length under it."""
        contexts = self.vectors[:FREQUENT_WORDS] * self.signs
        values, basis = np.linalg.eigh(np.atleast_2d(np.cov(contexts, rowvar=False, bias=True)))
        root = (basis * np.sqrt(np.maximum(values, 0))).astype(np.float32)
        parts = (self.vectors[top : top + 50_000] for top in range(0, len(self), 50_000))
        return root, np.concatenate([search.inverse_lengths(part @ root) for part in parts])

    def _distinct(self, text: Text) -> list[str]:
        split = self._stored.split_texts([text])
        return split.words.take(split.codes).unique().to_pylist()

    def _found(self, words: Iterable[Word]) -> Found:
        words = list(_many(words))
        found = self._stored.look_up(list(map(str, words)))
        for word in (words[place] for place in np.flatnonzero(~found.usable)):
            spelled = self._stored.tokenizer.normalize(str(word))
            hint = did_you_mean(spelled[:100], self.words[:_SUGGESTED_FROM], 3)
            if self._stored.labels is not None and (named := self.search(str(word), 3)):
                hint = f" Did you mean {' or '.join(f'{item} ({self.label(item)})' for item in named)}?"
            cure = (
                f" Try another word, {'--guess, ' if self._stored.could_guess else ''}or a lower --min-count."
            )
            raise UnknownWordError(f"{word!r} is not in the vocabulary.{hint or cure}")
        return found

    def _directed(self, words: Iterable[Word]) -> Found:
        found = self._found(words := list(_many(words)))
        for word in (str(words[place]) for place in np.flatnonzero(~found.vectors.any(axis=1))):
            raise InputError(f"{word!r} has a vector of zeros, since no pair tells of it. Try another word.")
        return found

    def _nearest(
        self, queries: np.ndarray, top: int, excluded: Iterable[Iterable[int]]
    ) -> list[list[Scored]]:
        return self._best(search.unit(queries), top, excluded, self._stored.inverse_lengths)

    def _best(
        self, queries: np.ndarray, top: int, excluded: Iterable[Iterable[int]], scale: np.ndarray | None,
        candidates: int | None = None,
    ) -> list[list[Scored]]:  # fmt: skip
        rows, scores = search.best(
            queries, self.vectors[:candidates], checked_top(top), list(excluded), scale
        )
        return [
            [
                Scored(self.words[row], score)
                for row, score in zip(own, values, strict=True)
                if score > -np.inf
            ]
            for own, values in zip(rows.tolist(), scores.tolist(), strict=True)
        ]


def stored_in(model: Model) -> StoredModel:
    return model._stored


def _paths(paths: Any) -> list[str]:
    return [fspath(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]


def _many(values: Any) -> Any:
    if isinstance(values, str):
        raise InputError(f"A list is needed here, not one string. Write [{values[:40]!r}].")
    return values


def load(path: str | PathLike[str], version: int | str | None = None, *, guess: bool = False) -> Model:
    """The model in a folder, or a lake's current one or earlier `version`. No JVM is started.

    The `version` "candidate" is the last model that a lake's gate stopped.
    With `guess`, a word outside the vocabulary gets a vector from its spelling, in every query.
    """
    return Model(replace(open_model(locate_stored(path), version), guess=guess))
