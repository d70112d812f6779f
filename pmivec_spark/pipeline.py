"""The stages in order, and which of them a rerun may skip. `train`, Spark ML and the lake all run this.

read and tokenize → vocabulary → pair counts → PMI table → blocks → fit → spelling → fold-in → model
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.config import FILES, WEIGHT_RESOLUTION, Settings
from pmivec_spark.counting import labels_stage
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.counting.pairs_stage import Counts, count_pairs
from pmivec_spark.counting.pmi_stage import read_tables, tables_sound, write_tables
from pmivec_spark.counting.vocabulary_stage import count_words
from pmivec_spark.errors import InputError
from pmivec_spark.evaluate.holdout_cases import nothing_to_hide
from pmivec_spark.fitting import fit_stage, fold_in_stage
from pmivec_spark.memory import check_fits
from pmivec_spark.model import saving
from pmivec_spark.model.model_files import open_record
from pmivec_spark.model.partner_lists import Partners
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.progress import Progress
from pmivec_spark.read.corpus_stage import Corpus, chunks_of
from pmivec_spark.read.holding_out import first_cases
from pmivec_spark.read.tallies import check_tally
from pmivec_spark.read.user_lists import listed_phrases
from pmivec_spark.recommend import partners_stage
from pmivec_spark.spark.flows import Engine, Flow
from pmivec_spark.storage import checksums, records
from pmivec_spark.storage.folders import Folder, ModelFolder
from pmivec_spark.storage.locations import Location
from pmivec_spark.storage.records import CountsRecord, ModelRecord
from pmivec_spark.text import phrases_stage
from pmivec_spark.text.phrases import Phrases
from pmivec_spark.text.tokenizers import Tokenizer

COUNT_STAGES = ("tokens", "phrases", "vocabulary", "pairs", "pmi")
FIT_STAGES = ("blocks", "fit", "spelling", "fold-in", "partners")
_NONE_HELD_OUT = "The rows held out have no pair of the vocabulary. Raise --hold-out, or give more rows."
_NO_CASES = (
    "Nothing was held out that follows another item of its group. Hold out more, or from an earlier date."
)
_BOOKKEEPING = (
    "weight_bound",
    "han_clauses",
    "text_rows",
    "token_rows",
    "pair_events",
    "basket_thousandths",
    "labelled_batches",
)


@dataclass
class Run:
    engine: Engine
    settings: Settings
    progress: Progress

    def seconds(self, stages: tuple[str, ...]) -> dict[str, float]:
        return {name: seconds for name, seconds in self.progress.seconds.items() if name in stages}


@dataclass
class Source:
    """What to count: a corpus, or a lake's totals. `chunks` reads it, and gives a kept flow."""

    chunks: Callable[[], Flow[Any]]
    tokenizer: Tokenizer
    tally: Counter[str] = field(default_factory=Counter)  # what is known beside the chunks' own
    identity: Any = None  # the same for the same content; None if that cannot be known
    check_unchanged: Callable[[], None] = lambda: None
    phrases: Phrases | None = None  # those that the chunks have joined
    totals_unit: int | None = None  # see `count_pairs`
    add_columns: Callable[[pa.Table], pa.Table] = lambda vocabulary: vocabulary

    @classmethod
    def of(cls, run: Run, corpus: Corpus, tokenizer: Tokenizer, known: Phrases | None = None) -> "Source":
        """Without `known` phrases, reading finds those that the settings ask for."""

        def chunks() -> Flow[Chunk]:
            for warning in corpus.files.warnings():
                run.progress.warn(warning)
            with run.progress.stage("tokens"):
                read = chunks_of(run.engine, corpus, run.settings, tokenizer).keep()
            if not (known or run.settings.counts.has_phrases):
                return read
            with run.progress.stage("phrases"):
                source.phrases = known or _find_phrases(run, read, tokenizer)
                return phrases_stage.applied(read, source.phrases)

        tally = Counter(
            hidden_files=len(corpus.files.hidden), uncommitted_files=len(corpus.files.uncommitted)
        )
        return (source := cls(chunks, tokenizer, tally, corpus.identity, corpus.files.check_unchanged))


class _NoWarnings(Progress):
    def warn(self, line: str) -> None:
        """The vocabulary stage reads the same tally later, and gives its warnings then."""


def _find_phrases(run: Run, chunks: Flow[Chunk], tokenizer: Tokenizer) -> Phrases:
    refuse_bad_input = partial(check_tally, settings=run.settings, progress=_NoWarnings(quiet=True))
    listed = listed_phrases(run.settings)
    return phrases_stage.find(chunks, run.settings, tokenizer, listed, run.progress, refuse_bad_input)


class Counted(NamedTuple):
    """Counts are in their tables or, where there is no folder for those, still held by Spark."""

    record: CountsRecord
    counts: Location | Counts


class Trained(NamedTuple):
    record: ModelRecord
    open: Callable[[], StoredModel]


def train(
    run: Run, source: Source, folder: Folder | None, earlier: fit_stage.WarmStart | None = None
) -> Trained:
    """Without a folder nothing is stored. The model ends in the coordinates of `earlier`."""
    return fit(run, count(run, source, folder, then_fit=True), folder, earlier)


def count(run: Run, source: Source, folder: Folder | None, then_fit: bool = False) -> Counted:
    settings, tokenizer = run.settings.of_stage("input", "counts", "split", "vocabulary"), source.tokenizer
    if run.settings.split.holds_out and folder is None:
        raise InputError("--hold-out is for `train` and `count`, which store the rows' counts. Leave it out.")
    key = source.identity and records.key_of(
        source.identity, settings | dict.fromkeys(FILES), tokenizer.to_json(), listed_phrases(run.settings)
    )
    if folder and (earlier := folder.counts_for(key)):
        if tables_sound(run.engine, earlier.tables(folder.home), earlier):
            run.progress.say("counts: skipped, since the input and settings are unchanged")
            folder.commit(counts=earlier)
            return Counted(earlier, earlier.tables(folder.home))
        run.progress.warn("The stored counts are damaged, so the input is counted again.")

    chunks = source.chunks()
    with run.progress.stage("vocabulary"):
        check = partial(check_tally, settings=run.settings, progress=run.progress)
        vocabulary, tally = count_words(chunks, run.settings, source.tally, check)
    if then_fit:  # before the longest stages
        check_fits(run.engine.transport.resources(), len(vocabulary.words), run.settings)
    with run.progress.stage("pairs"):
        counts = count_pairs(chunks, vocabulary, tally, run.settings, totals_unit=source.totals_unit)
        if run.settings.input.label or tally["labelled_batches"]:
            counts.vocabulary = labels_stage.labelled(counts.vocabulary, chunks)
        counts.vocabulary = source.add_columns(counts.vocabulary)
    counts.pairs.held.callback(chunks.release)
    if source.phrases:
        counts.vocabulary = source.phrases.beside(counts.vocabulary)
        tally["phrases"] = len(counts.vocabulary) - counts.vocabulary["parts"].null_count
    tokenizer = tokenizer if tally["text_rows"] else Tokenizer("none")
    figures = shown_figures({**tally, "pairs": counts.pair_count})
    figures |= {"items": figures["words"]} if run.settings.kind.has_items else {}
    record = CountsRecord(
        key, "", settings, tokenizer.to_json(), counts.unit, 0, figures, run.seconds(COUNT_STAGES)
    )
    if folder is None:
        return Counted(record, counts)

    tables = folder.home / records.new_folder("tables")
    with run.progress.stage("pmi"):
        size = write_tables(counts, tables)
        if run.settings.kind.has_items and run.settings.split.holds_out:
            records.write_table(tables / records.HOLDOUT_CASES_FILE, cases := _holdout_cases_of(chunks))
            if not len(cases):
                if not run.settings.split.hold_out_last:
                    raise InputError(_NO_CASES)
                run.progress.warn(nothing_to_hide(run.settings.kind.is_unordered))
            figures["trials"] = len(cases)
        if run.settings.split.hold_out or run.settings.split.hold_out_after:
            aside = chunks.flat_map(lambda chunk: [chunk.held_out] if chunk.held_out else [])
            held = count_pairs(
                aside,
                vocabulary,
                tally,
                run.settings,
                None if run.settings.kind.has_items else _NONE_HELD_OUT,
            )
            if held.pair_count:
                write_tables(held, tables / records.HELD_OUT_FOLDER)
            held.pairs.release()
            figures["held_out_pairs"] = held.pair_count
        counts.pairs.release()
    source.check_unchanged()
    record = replace(
        record,
        folder=tables.name,
        pmi_bytes=size,
        checksums=checksums.of(tables, records.TABLE_FILES),
        seconds=run.seconds(COUNT_STAGES),
    )
    folder.commit(counts=record)
    return Counted(record, tables)


def _holdout_cases_of(chunks: Flow[Chunk]) -> pa.Table:
    return chunks.flat_map(lambda chunk: [] if chunk.cases is None else [chunk.cases]).total(first_cases)


def shown_figures(tally: Mapping[str, int]) -> dict[str, Any]:
    shown = {name: number for name, number in sorted(tally.items()) if name not in _BOOKKEEPING}
    baskets = tally.get("basket_thousandths")
    if not baskets:
        return shown
    # Weighted or faded baskets add up to a fraction, which lift needs as it is.
    whole, rest = divmod(baskets, WEIGHT_RESOLUTION)
    return shown | {"baskets": baskets / WEIGHT_RESOLUTION if rest else int(whole)}


def fit(
    run: Run, counted: Counted, folder: Folder | None, earlier: fit_stage.WarmStart | None = None
) -> Trained:
    (counts_record, counts), settings, key = counted, run.settings.of_stage("fit"), ""
    if isinstance(tables := counts, Location):
        key = records.key_of(tables.name, settings)
        if folder and (finished := folder.model_for(key)):
            run.progress.say("fit: skipped, since the counts and settings are unchanged")
            return Trained(finished, partial(open_record, finished, folder.home))
        if not folder or tables.uri != (folder.home / tables.name).uri:
            counts_record = replace(counts_record, folder=tables.uri)
        counts = read_tables(run.engine, tables, counts_record)
    assert isinstance(counts, Counts)
    vocabulary = counts.vocabulary
    check_fits(run.engine.transport.resources(), len(vocabulary), run.settings)
    checkpoint = (folder.checkpoint, key) if folder and folder.checkpoint else None
    fitted = fit_stage.fit_vectors(counts, run.settings, run.progress, checkpoint, earlier)
    signs, figures = fitted.signs.astype(int).tolist(), fitted.figures | {"words": len(vocabulary)}
    record = ModelRecord(
        key, "", counts_record, settings, signs, fitted.losses, figures, run.seconds(FIT_STAGES)
    )
    if folder is None:
        records.check_finite(vectors := np.vstack(list(fitted.parts())))
        partners = (
            Partners.joined(partners_stage.partners_of(counts, run.settings.run.partitions))
            if counts.detailed
            else None
        )
        figures |= {"partners": len(partners.entries)} if partners else {}
        return Trained(record, partial(StoredModel, vocabulary, vectors, record, partners=partners))

    files = folder.home / records.new_folder("vectors")
    with run.progress.stage("model"):
        zeros = saving.write_files(files, vocabulary, len(signs), fitted.parts())
        if fitted.tail:
            fitted.tail.release()
    if counts.detailed:
        with run.progress.stage("partners"):
            blocks = partners_stage.partners_of(counts, run.settings.run.partitions)
            figures["partners"] = saving.write_partners(files, blocks, len(vocabulary))
    figures["zero_vectors"] = zeros
    record = replace(
        record,
        folder=files.name,
        figures=figures,
        checksums=checksums.of(files, records.MODEL_FILES),
        seconds=run.seconds(FIT_STAGES),
    )
    folder.commit(model=record)
    if checkpoint:
        checkpoint[0].delete()
    return Trained(record, partial(open_record, record, folder.home))


def fold_in(run: Run, model: StoredModel, source: Source, folder: ModelFolder) -> dict[str, int]:
    """Publish the model with the source's new words after its own. Returns the source's figures."""
    record, counts = count(run, source, None, then_fit=True)
    assert isinstance(counts, Counts)
    row_of = model.rows_of(counts.vocabulary)
    known, new = np.flatnonzero(row_of >= 0)[: run.settings.fit.core_words], np.flatnonzero(row_of < 0)
    if not len(new):
        raise InputError("The input has no new word that reaches --min-count. Lower it, or give other text.")
    with run.progress.stage("fold-in"):
        added = fold_in_stage.fold_in(
            counts, known, model.vectors[row_of[known]], model.signs, new, run.settings
        )
    source.check_unchanged()
    saving.store_copy(model, folder, counts.vocabulary.take(new), added.stream())
    return record.figures | {"new_words": len(new)}
