"""What a run counts: either a corpus that is still to be read, or the ready totals of a lake."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from pmivec_spark.config import Settings
from pmivec_spark.counting.activity_stage import summed_activity
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.counting.pairs_stage import PairCounting
from pmivec_spark.counting.vocabulary import WordCounts
from pmivec_spark.progress import Progress
from pmivec_spark.read import group_sample
from pmivec_spark.read.corpus_stage import Corpus, read_chunks
from pmivec_spark.read.tallies import check_tally
from pmivec_spark.read.user_lists import listed_phrases
from pmivec_spark.spark.flows import Flow
from pmivec_spark.text import phrases_stage
from pmivec_spark.text.phrases import Phrases
from pmivec_spark.text.tokenizers import Tokenizer
from pmivec_spark.training.context import Run


class FractionalCounts(NamedTuple):
    """The number of baskets and each item's count, where the chunks have them only rounded.

    Confidence and lift divide one count by another, so rounding would bend them.
    """

    baskets: float
    items: Flow[WordCounts]


class ItemRecords(NamedTuple):
    """What items need beside their counts. See `counting/activity.py` and `read/group_sample.py`."""

    # The tables may be read only once.
    activity: Iterable[pa.Table]
    sample: pa.Table


def item_records_of(chunks: Flow[Chunk], tally: Counter[str]) -> ItemRecords:
    """Gather what the chunks carry. `tally` is the sum of their tallies."""
    samples = chunks.flat_map(lambda chunk: [] if chunk.sample is None else [chunk.sample])
    activity = summed_activity(chunks, tally["active_events"]) if tally["active_events"] else []
    return ItemRecords(activity, samples.total(group_sample.merge))


class Source(ABC):
    """All that the pipeline asks of a `CorpusSource` or of `ReadyTotals`."""

    tokenizer: Tokenizer
    # What is known of the input beside the tallies that the chunks carry.
    tally: Counter[str]
    # The phrases that are joined in the chunks. A corpus may know them only once `chunks` has run.
    phrases: Phrases | None
    fractional_counts: FractionalCounts | None = None
    # This is the same whenever the content is, so that a rerun can skip counting. It is None if unknown.
    identity: Any = None

    @abstractmethod
    def chunks(self) -> Flow[Chunk]:
        """The chunks, which Spark holds, so that several stages can read them."""

    @abstractmethod
    def pair_counting(self, settings: Settings, tally: Counter[str]) -> PairCounting:
        """How the chunks' pairs are to be counted, given the tally of the vocabulary stage."""

    @abstractmethod
    def item_records(self, chunks: Flow[Chunk], tally: Counter[str]) -> ItemRecords:
        """The activity and the sample, given this source's chunks and their tally."""

    @abstractmethod
    def check_unchanged(self) -> None:
        """Refuse the counts if the input has changed since it was opened."""


class CorpusSource(Source):
    """Files, tables or DataFrames. Without `known_phrases`, it finds those that the settings ask for."""

    def __init__(
        self, run: Run, corpus: Corpus, tokenizer: Tokenizer, known_phrases: Phrases | None = None
    ) -> None:
        self._run = run
        self._corpus = corpus
        self.tokenizer = tokenizer
        self.phrases = known_phrases
        self.identity = corpus.identity
        files = corpus.files
        self.tally = Counter(hidden_files=len(files.hidden), uncommitted_files=len(files.uncommitted))

    def chunks(self) -> Flow[Chunk]:
        """This runs the first two stages: it tokenizes the corpus, and then joins any phrases."""
        run = self._run
        for warning in self._corpus.files.warnings():
            run.progress.warn(warning)
        with run.progress.stage("tokens"):
            chunks = read_chunks(run.engine, self._corpus, run.settings, self.tokenizer).keep()
        if not (self.phrases or run.settings.counts.has_phrases):
            return chunks
        with run.progress.stage("phrases"):
            if self.phrases is None:
                self.phrases = self._find_phrases(chunks)
            return phrases_stage.join_phrases(chunks, self.phrases)

    def _find_phrases(self, chunks: Flow[Chunk]) -> Phrases:
        settings = self._run.settings
        refuse_bad_input = partial(check_tally, settings=settings, progress=_NoWarnings(quiet=True))
        return phrases_stage.find_phrases(
            chunks, settings, self.tokenizer, listed_phrases(settings), self._run.progress, refuse_bad_input
        )

    def pair_counting(self, settings: Settings, tally: Counter[str]) -> PairCounting:
        return PairCounting.of(settings, tally)

    def item_records(self, chunks: Flow[Chunk], tally: Counter[str]) -> ItemRecords:
        return item_records_of(chunks, tally)

    def check_unchanged(self) -> None:
        self._corpus.files.check_unchanged()


class _NoWarnings(Progress):
    def warn(self, line: str) -> None:
        """The vocabulary stage checks the same tally later, and gives its warnings then."""


@dataclass(kw_only=True)
class ReadyTotals(Source):
    """Counts that are already summed, in chunks whose pairs have integer weights of `weight_unit`."""

    totals: Flow[Chunk]
    weight_unit: int
    tokenizer: Tokenizer
    tally: Counter[str]
    phrases: Phrases | None
    fractional_counts: FractionalCounts | None
    stored_item_records: ItemRecords

    def chunks(self) -> Flow[Chunk]:
        return self.totals

    def pair_counting(self, settings: Settings, tally: Counter[str]) -> PairCounting:
        return replace(PairCounting.of(settings, tally), weight_unit=self.weight_unit, is_summed=True)

    def item_records(self, chunks: Flow[Chunk], tally: Counter[str]) -> ItemRecords:
        return self.stored_item_records

    def check_unchanged(self) -> None:
        """Spark already holds the totals, so they cannot change."""
