"""The stages in order, and which of them a rerun may skip.

read and tokenize → vocabulary → pair counts → PMI table → blocks → fit → fold-in → model
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from .budget import check_fits
from .config import Settings
from .engine.flows import Engine, Flow
from .errors import InputError
from .inputs.dictionary import tokenizer_of
from .kernels.arrays import strings
from .kernels.chunks import Chunk
from .kernels.tokenizers import Tokenizer
from .kernels.vocabulary import ids_in
from .model import saving
from .model.queries import Model
from .model.texts import text_tokenizer
from .progress import Progress
from .stages import fit as fitting
from .stages.corpus import Corpus, chunks_of
from .stages.pairs import Counts, count_pairs, read_tables, write_tables
from .stages.vocabulary import count_words
from .storage import records
from .storage.folders import CHECKPOINT, ModelFolder
from .storage.locations import Location
from .storage.records import CountsRecord, ModelRecord

COUNT_STAGES = ("tokens", "vocabulary", "pairs", "pmi")
FIT_STAGES = ("blocks", "fit", "fold-in")
_BOOKKEEPING = ("weight_bound", "han_clauses", "text_rows", "token_rows", "pair_events")


@dataclass
class Run:
    engine: Engine
    settings: Settings
    progress: Progress

    def seconds(self, stages: tuple[str, ...]) -> dict[str, float]:
        return {name: seconds for name, seconds in self.progress.seconds.items() if name in stages}


def count(run: Run, corpus: Corpus, folder: ModelFolder, then_fit: bool = False) -> CountsRecord:
    tokenizer = tokenizer_of(run.settings)
    chosen = run.settings.of_stage("input", "counts", "vocabulary") | {"user_dictionary": None}
    key = corpus.identity and records.key_of(corpus.identity, chosen, tokenizer.to_json())
    stored = folder.manifest
    for earlier in filter(None, (stored.counts, stored.model.counts if stored.model else None)):
        if (
            key
            and earlier.key == key
            and not earlier.elsewhere
            and records.tables_intact(earlier.tables(folder.home), earlier)
        ):
            run.progress.say("counts: skipped, since the input and settings are unchanged")
            folder.commit(counts=earlier)
            return earlier
    counts, tally = count_corpus(run, corpus, tokenizer, then_fit)
    record = store_counts(run, counts, tally, tokenizer, folder.home, key)
    corpus.check_unchanged()
    folder.commit(counts=record)
    return record


def tokenize(run: Run, corpus: Corpus, tokenizer: Tokenizer) -> Flow[Chunk]:
    if corpus.files.hidden:
        run.progress.warn(f"Skipped {corpus.files.hidden[0]} and any other name that starts with _ or a dot.")
    with run.progress.stage("tokens"):
        return chunks_of(run.engine, corpus, run.settings, tokenizer).keep()


def count_corpus(
    run: Run, corpus: Corpus, tokenizer: Tokenizer, then_fit: bool
) -> tuple[Counts, Counter[str]]:
    counts, tally = count_chunks(run, tokenize(run, corpus, tokenizer), then_fit)
    tally["hidden_files"] = len(corpus.files.hidden)
    return counts, tally


def count_chunks(
    run: Run, chunks: Flow[Chunk], then_fit: bool, read: Counter[str] | None = None
) -> tuple[Counts, Counter[str]]:
    """The chunks are released with the counts' pairs. `read` is the tally of chunks that were stored."""
    with run.progress.stage("vocabulary"):
        vocabulary, tally = count_words(chunks, run.settings, run.progress, read or Counter())
    if then_fit:
        check_fits(run.engine, len(vocabulary.words), run.settings)
    with run.progress.stage("pairs"):
        counts = count_pairs(chunks, vocabulary, tally, run.settings)
    counts.pairs.held.callback(chunks.release)
    tally["pairs"] = counts.pair_count
    return counts, tally


def shown_figures(tally: Mapping[str, int]) -> dict[str, int]:
    return {name: number for name, number in sorted(tally.items()) if name not in _BOOKKEEPING}


def describe_counts(run: Run, tally: Counter[str], tokenizer: Tokenizer) -> CountsRecord:
    """The record of counts that have no tables yet."""
    settings = run.settings.of_stage("input", "counts", "vocabulary")
    stored_tokenizer = tokenizer if tally["text_rows"] else Tokenizer("none")
    figures = shown_figures(tally)
    seconds = run.seconds(COUNT_STAGES)
    return CountsRecord(
        None, "", settings, stored_tokenizer.to_json(), run.settings.weight_unit, 0, figures, seconds
    )


def store_counts(
    run: Run, counts: Counts, tally: Counter[str], tokenizer: Tokenizer, home: Location, key: str | None
) -> CountsRecord:
    name = records.new_folder("tables")
    with run.progress.stage("pmi"):
        size = write_tables(counts, home / name)
        counts.pairs.release()
    return replace(describe_counts(run, tally, tokenizer), key=key, folder=name, pmi_bytes=size)


def fit(run: Run, counted: CountsRecord, tables: Location, folder: ModelFolder) -> ModelRecord:
    key = records.key_of(tables.name, run.settings.of_stage("fit"))
    earlier = folder.manifest.model
    if earlier and earlier.key == key and _is_intact(earlier, folder.home):
        run.progress.say("fit: skipped, since the counts and settings are unchanged")
        return earlier
    if tables.uri != (folder.home / tables.name).uri:
        counted = replace(counted, folder=tables.uri)
    counts = read_tables(run.engine, tables, counted)
    check_fits(run.engine, len(counts.vocabulary), run.settings)
    fitted = fitting.fit_vectors(counts, run.settings, run.progress, (folder.home / CHECKPOINT, key))
    record = store_model(run, fitted, counts.vocabulary, counted, folder.home, key)
    folder.commit(model=record)
    (folder.home / CHECKPOINT).delete()
    return record


def _is_intact(record: ModelRecord, home: Location) -> bool:
    vectors, words = (
        (home / record.folder / name).entry() for name in (records.VECTORS_FILE, records.WORDS_FILE)
    )
    return bool(words and vectors and vectors.size > 4 * record.figures["words"] * len(record.signs))


def describe_model(run: Run, fitted: fitting.Fitted, counted: CountsRecord, words: int) -> ModelRecord:
    """The record of a model that has no files yet."""
    signs, figures = fitted.signs.astype(int).tolist(), fitted.figures | {"words": words}
    return ModelRecord(
        "", "", counted, run.settings.of_stage("fit"), signs, fitted.losses, figures, run.seconds(FIT_STAGES)
    )


def store_model(
    run: Run, fitted: fitting.Fitted, vocabulary: pa.Table, counted: CountsRecord, home: Location, key: str
) -> ModelRecord:
    name = records.new_folder("vectors")
    with run.progress.stage("model"):
        zeros = saving.write_files(home / name, vocabulary, len(fitted.signs), fitted.parts())
        if fitted.tail:
            fitted.tail.release()
    record = describe_model(run, fitted, counted, len(vocabulary))
    return replace(record, key=key, folder=name, figures=record.figures | {"zero_vectors": zeros})


def fold_in(run: Run, model: Model, corpus: Corpus, folder: ModelFolder) -> dict[str, int]:
    """Publish the model with the corpus's new words after its own. Returns the corpus's figures."""
    tokenizer = text_tokenizer(model._tokenizer)
    counts, tally = count_corpus(run, corpus, tokenizer, then_fit=True)
    row_of = ids_in(strings(counts.vocabulary["word"]), strings(model._vocabulary["word"]))
    known, new = np.flatnonzero(row_of >= 0)[: run.settings.core_words], np.flatnonzero(row_of < 0)
    if not len(new):
        raise InputError("The input has no new word that reaches --min-count. Lower it, or give other text.")
    with run.progress.stage("fold-in"):
        added = fitting.fold_in(counts, known, model.vectors[row_of[known]], model.signs, new, run.settings)
    corpus.check_unchanged()
    saving.store_copy(model, folder, counts.vocabulary.take(new), added.stream())
    return dict(tally) | {"new_words": len(new)}


def train_in_memory(run: Run, corpus: Corpus) -> Model:
    """With no folder to write to, the fit takes the pairs straight from the count."""
    tokenizer = tokenizer_of(run.settings)
    counts, tally = count_corpus(run, corpus, tokenizer, then_fit=True)
    fitted = fitting.fit_vectors(counts, run.settings, run.progress)
    vectors = np.vstack(list(fitted.parts()))
    records.check_finite(vectors)
    record = describe_model(run, fitted, describe_counts(run, tally, tokenizer), len(vectors))
    return Model(counts.vocabulary, vectors, record, None)
