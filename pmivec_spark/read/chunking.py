"""From parsed rows to chunks of tokens, without Spark.

Training, `preview`, `plan` and `evaluate` all come through here, so they see the same tokens. There are two
steps, `cut` and `tokenize`, because on a cluster the pieces may be spread over more tasks in between.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import batch_of, strings
from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Chunk
from pmivec_spark.read import pieces
from pmivec_spark.read.events.log_rules import chunks_in_process
from pmivec_spark.read.formats.parsing import Rows
from pmivec_spark.read.notices import is_notice
from pmivec_spark.read.pieces import Piece
from pmivec_spark.text.tokenizers import Tokenizer


class Chunker(NamedTuple):
    settings: Settings
    tokenizer: Tokenizer

    def cut(self, rows: Iterable[Rows]) -> Iterator[Piece]:
        """Cut batches of any size, and very long rows, into pieces of about equal size."""
        for batch, source in rows:
            yield from pieces.cut(batch, source, self.settings, self.tokenizer)

    def tokenize(self, piece: Piece) -> Chunk:
        return pieces.to_chunk(piece, self.settings, self.tokenizer)

    def chunks(self, rows: Iterable[Rows], is_sample: bool = False) -> Iterator[Chunk]:
        """Do both steps in this process. An event log is grouped instead, which needs all of it in memory.

        A sample's dates may fit both day-first and month-first where the whole log's would not, so for a
        sample their order is guessed.
        """
        if self.settings.input.is_event_log:
            return iter(chunks_in_process(rows, self.settings, guess=is_sample)[0])
        return map(self.tokenize, self.cut(rows))

    def chunks_in_shares(self, sample: list[Rows], share_count: int) -> list[list[Chunk]]:
        """Divide a sample evenly, by its rows or its groups of events, and give each share's chunks."""
        if self.settings.input.is_event_log:
            return chunks_in_process(sample, self.settings, share_count, guess=True)
        shares: list[list[Chunk]] = [[] for _ in range(share_count)]
        for batch, source in sample:
            for share, part in zip(shares, _divide(batch, share_count), strict=False):
                share.extend(self.chunks([(part, source)]))
        return shares


def _divide(batch: pa.RecordBatch, count: int) -> list[pa.RecordBatch]:
    if is_notice(batch):
        return [batch]
    is_one_text = batch.schema.names == ["value"] and len(batch) == 1
    text = batch["value"][0].as_py() if is_one_text else None
    if isinstance(text, str):  # A corpus on one line is divided by its characters.
        step = len(text) // count + 1
        batch = batch_of(
            {"value": strings([text[start : start + step] for start in range(0, count * step, step)])}
        )
    bounds = np.linspace(0, len(batch), count + 1).astype(int)
    return [batch[start:stop] for start, stop in pairwise(bounds)]
