"""Counting the rows of one batch on Spark. The counts stay with the executors until they are stored."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from pmivec_spark.counting.chunks import CountedPairs, add_tallies
from pmivec_spark.lake.counts.condensing import condense, digest, scaled
from pmivec_spark.lake.store.lake_schemas import DIGEST_MODULUS
from pmivec_spark.read.corpus_stage import Corpus
from pmivec_spark.spark.flows import Flow
from pmivec_spark.text.phrases import Phrases
from pmivec_spark.text.tokenizers import Tokenizer
from pmivec_spark.training.context import Run
from pmivec_spark.training.sources import CorpusSource, ItemRecords


class SignedRows(NamedTuple):
    """Rows whose counts are added, or with the sign -1 subtracted, as a followed table's deletions are."""

    corpus: Corpus
    sign: int = 1


@dataclass
class BatchCounts:
    """Spark holds the `flows`. The driver has their `tally` of rows and tokens, and their `digest`."""

    flows: list[Flow[CountedPairs]] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)
    digest: int = 0
    phrases: Phrases | None = None
    item_records: ItemRecords | None = None


def count_batch(
    run: Run, parts: list[SignedRows], tokenizer: Tokenizer, fixed_phrases: Phrases | None, follows: bool
) -> BatchCounts:
    """Without `fixed_phrases`, the batch finds its own if the settings ask for phrases.

    A batch that `follows` a table gets no item records, since deleted rows could not be taken out of them.
    """
    counts = BatchCounts()
    for corpus, sign in parts:
        source = CorpusSource(run, corpus, tokenizer, fixed_phrases)
        chunks = source.chunks()
        counts.phrases = source.phrases
        with run.progress.stage("pairs"):
            tally = chunks.map(lambda chunk: chunk.tally).total(add_tallies)
            tally.update(source.tally)
            counts.tally.update({figure: sign * number for figure, number in tally.items()})
            if tally["tokens"] or tally["pair_events"]:
                with_sign = partial(scaled, occurrence_factor=sign, pair_factor=sign)
                flow = chunks.pipe(condense).map(with_sign).keep()
                counts.flows.append(flow)
                counts.digest = (counts.digest + flow.map(digest).total(sum)) % DIGEST_MODULUS
                if run.settings.kind.has_items and not follows:
                    activity, sample = source.item_records(chunks, tally)
                    counts.item_records = ItemRecords(list(activity), sample)
        source.check_unchanged()
    return counts
