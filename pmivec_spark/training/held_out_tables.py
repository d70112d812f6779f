"""Storing what a count held out beside its tables, for `evaluate` to test the model on."""

import pyarrow as pa

from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.counting.pairs_stage import PairCounting, count_pairs
from pmivec_spark.counting.pmi_stage import write_tables
from pmivec_spark.counting.vocabulary import WordCounts
from pmivec_spark.errors import InputError, TooLittleError
from pmivec_spark.evaluate.holdout_cases import explain_no_cases
from pmivec_spark.read.holding_out import first_cases
from pmivec_spark.spark.flows import Flow
from pmivec_spark.storage import records
from pmivec_spark.storage.locations import Location
from pmivec_spark.training.context import Run


def write_held_out(
    run: Run, chunks: Flow[Chunk], vocabulary: WordCounts, counting: PairCounting, tables: Location
) -> dict[str, int]:
    """Write whatever the settings held out of these chunks. Returns the figures of it."""
    split = run.settings.split
    figures = {}
    if run.settings.kind.has_items and split.holds_out:
        figures["trials"] = _write_cases(run, chunks, tables)
    if split.hold_out or split.hold_out_after:
        figures["held_out_pairs"] = _write_pairs(run, chunks, vocabulary, counting, tables)
    return figures


def gather_cases(chunks: Flow[Chunk]) -> pa.Table:
    """Bring the holdout cases that the chunks carry to the driver."""
    return chunks.flat_map(lambda chunk: [] if chunk.cases is None else [chunk.cases]).total(first_cases)


def _write_cases(run: Run, chunks: Flow[Chunk], tables: Location) -> int:
    """Write the histories and hidden items by which recommendations are tested. Returns their number."""
    cases = gather_cases(chunks)
    records.write_table(tables / records.HOLDOUT_CASES_FILE, cases)
    if len(cases):
        return len(cases)
    if not run.settings.split.hold_out_last:
        raise InputError(
            "Nothing was held out that follows another item of its group. "
            "Hold out more, or from an earlier date."
        )
    run.progress.warn(explain_no_cases(run.settings.kind.is_unordered))
    return 0


def _write_pairs(
    run: Run, chunks: Flow[Chunk], vocabulary: WordCounts, counting: PairCounting, tables: Location
) -> int:
    """Count the held-out rows with the ids of training, and write them. Returns the number of pairs."""
    held_out_chunks = chunks.flat_map(lambda chunk: [chunk.held_out] if chunk.held_out else [])
    counts = count_pairs(held_out_chunks, vocabulary, counting)
    if counts.pair_count:
        write_tables(counts, tables / records.HELD_OUT_FOLDER)
    elif not run.settings.kind.has_items:
        # A model of items can still be tested on its cases, but one of words has nothing else.
        raise TooLittleError(
            "The rows held out have no pair of the vocabulary. Raise --hold-out, or give more rows."
        )
    counts.pairs.release()
    return counts.pair_count
