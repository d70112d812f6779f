"""The data that a model is tested on: what training set aside, or other files, counted as training counts."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from pmivec_spark import config
from pmivec_spark.arrays import strings
from pmivec_spark.counting.chunks import Baskets, Chunk, Sequences
from pmivec_spark.counting.steps import Steps
from pmivec_spark.counting.vocabulary import count_pairs_in_process
from pmivec_spark.errors import InputError
from pmivec_spark.model.pair_counts import PairCounts
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.model.texts import text_tokenizer
from pmivec_spark.read import held_out_files, id_spellings
from pmivec_spark.read.chunking import Chunker
from pmivec_spark.read.holding_out import first_cases, hide_last_step
from pmivec_spark.text.token_rows import TokenRows


class HeldOut(NamedTuple):
    counts: PairCounts | None
    # For a model of items, each case is a history and the hidden step that followed it.
    cases: pa.Table | None = None


def load_held_out(model: StoredModel, paths: list[str], chosen: dict[str, Any]) -> HeldOut:
    """Count the files, with the user's `chosen` settings. Without files, give what training set aside."""
    if paths:
        return _count_files(model, paths, chosen)
    if chosen:
        raise InputError(f"{config.flag(next(iter(chosen)))} is for --held-out files. Name some.")
    return HeldOut(model.held_out_counts(), model.holdout_cases())


def _count_files(model: StoredModel, paths: list[str], chosen: dict[str, Any]) -> HeldOut:
    settings = held_out_files.choose_settings(paths, model.settings, chosen)
    settings = id_spellings.spelled_like(settings, model.vocabulary["word"])
    chunker = Chunker(settings, text_tokenizer(model.tokenizer))
    chunks = chunker.chunks(held_out_files.read_rows(paths, settings))
    if model.phrases:
        chunks = map(model.phrases.in_chunk, chunks)
    collector = _CaseCollector(settings.kind.is_unordered)
    if settings.kind.has_items:
        chunks = collector.watch(chunks)

    pairs = count_pairs_in_process(chunks, strings(model.vocabulary["word"]))
    if not len(pairs.a):
        raise InputError("The held-out text has no pair of the model's words. Check the files and --column.")
    counts = PairCounts(lambda: iter([pairs]), pairs.marginals(len(model)), settings.weight_unit)
    return HeldOut(counts, collector.cases or None)


class _CaseCollector:
    """It takes hold-out cases from chunks on their way to being counted, so that files are read only once."""

    def __init__(self, is_unordered: bool) -> None:
        self._is_unordered = is_unordered
        self.cases: pa.Table | None = None

    def watch(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            if isinstance(chunk, Sequences | Baskets):
                self._add(chunk)
            yield chunk

    def _add(self, chunk: Sequences | Baskets) -> None:
        tied = chunk.tied if isinstance(chunk, Steps) else None
        rows = TokenRows(chunk.words, chunk.codes, chunk.offsets, tied)
        _, new_cases = hide_last_step(rows, self._is_unordered)
        self.cases = first_cases([new_cases] if self.cases is None else [self.cases, new_cases])
