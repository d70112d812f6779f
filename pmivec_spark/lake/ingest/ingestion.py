"""One batch on its way into a lake: it is counted, compared with what the lake has, stored and committed."""

import dataclasses
from collections import Counter
from typing import Any

from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import add_tallies
from pmivec_spark.errors import InputError
from pmivec_spark.lake.ingest import change_feed, fixed_phrases, reading
from pmivec_spark.lake.ingest.batch_counts import BatchCounts, SignedRows, count_batch
from pmivec_spark.lake.ingest.origins import Origin
from pmivec_spark.lake.store import delta_tables, item_files
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.batch_dates import date_of
from pmivec_spark.lake.store.lake_schemas import DIGEST_MODULUS
from pmivec_spark.lake.store.ledger import Batch
from pmivec_spark.read.corpus_stage import Corpus
from pmivec_spark.read.tallies import check_tally, explain_lone_items, pop_notes
from pmivec_spark.spark.delta import DeltaSource
from pmivec_spark.storage.locations import Location
from pmivec_spark.text.tokenizers import Tokenizer


@dataclasses.dataclass
class Ingestion:
    """`add` and `follow` return the batch's status: added, replaced, updated, unchanged or expired."""

    lake: LakeAccess
    name: str
    settings: Settings
    tokenizer: Tokenizer
    origin: Origin
    # This is the date of the night that adds the batch, or None for an ingest by hand.
    date: str | None
    replace: bool

    def __post_init__(self) -> None:
        self._earlier = self.lake.state.batches.get(self.name)
        self._fixed_phrases = fixed_phrases.phrases_for_batch(self.lake, self.settings, self.tokenizer)
        self._phrase_file = self.lake.state.phrases

    def add(self, corpus: Corpus, is_damaged: bool) -> str:
        """Count the corpus as the whole batch. `is_damaged` says that an earlier one of its name is."""
        counts = self._count([SignedRows(corpus)], follows=False)
        check_tally(counts.tally, self.settings, self.lake.progress)
        self._check_has_pairs(counts.tally)

        earlier = self._earlier
        if earlier and earlier.digest == counts.digest and not (is_damaged or earlier.source):
            if self.origin.input_key:
                # With the new key, the next run need not read these files to know that they are the same.
                self._commit(dataclasses.replace(earlier, **dataclasses.asdict(self.origin)))
            return "unchanged"

        if not self.replace:
            status = self._status_if_left_out(counts.digest)
            if status:
                return status

        self._warn_of_copies(counts.digest)
        self._commit(self._store(counts, source=None))
        return "replaced" if earlier else "added"

    def follow(self, table: Location) -> str:
        """Count a Delta table's changes since the batch last followed it, or at first the whole table."""
        source = DeltaSource.open(self.lake.engine.spark, table, self.settings.input.source_version)
        base = None if self.replace else self._earlier
        with change_feed.explaining_gaps(source, self.name):
            parts = change_feed.rows_to_count(self.lake, source, self.name, base, self.settings.input)
            counts = self._count(parts, follows=True)
        # The table may be empty, and so may its changes.
        if counts.tally["tokens"] > 0:
            check_tally(counts.tally, self.settings, self.lake.progress)

        batch = self._store(counts, change_feed.position_in(source, self.settings.input))
        if base is None:
            self._commit(batch)
            return "replaced" if self._earlier else "added"
        self._commit(_with_changes(base, batch))
        return "updated" if batch.writes else "unchanged"

    def _count(self, parts: list[SignedRows], follows: bool) -> BatchCounts:
        return count_batch(self.lake.run(self.settings), parts, self.tokenizer, self._fixed_phrases, follows)

    def _check_has_pairs(self, tally: Counter[str]) -> None:
        """A later batch may be a quiet day's, and its items still count. The gate judges it."""
        explanation = explain_lone_items(tally, self.settings)
        if explanation and not self.lake.state.has_had_batches:
            raise InputError(explanation)
        if explanation:
            self.lake.progress.warn(explanation)

    def _status_if_left_out(self, digest: int) -> str | None:
        """Without --replace, new counts undo nothing: they are left out with a status, or refused."""
        lake = self.lake
        gap = lake.state.gaps.get(self.name)
        if self.date and gap and gap.status == "expired" and gap.digest == digest:
            lake.progress.warn(f"The batch {self.name!r} was expired by name. --replace takes it in again.")
            return "expired"

        for erased in lake.state.erased:
            if lake.state.erased_digests.get(erased) == digest:
                raise InputError(
                    f"The input of {self.name!r} has the same content as the erased batch {erased!r}. "
                    "Correct it, or add --replace to take that content in again."
                )

        if self._earlier is None:
            return None
        if self._had_ties_ordered(self._earlier):
            lake.progress.warn(
                f"An earlier release counted the batch {self.name!r}, and gave events of one time an order. "
                "It stays as it is; --replace counts it again."
            )
            return "unchanged"
        raise InputError(
            f"The batch {self.name!r} is already in {lake.home} with other content. "
            "Use --replace, or another name."
        )

    def _had_ties_ordered(self, earlier: Batch) -> bool:
        """Whether format 3 counted these very files. It gave tied times an order, so its counts differ."""
        is_ordered_by_time = bool(self.settings.input.order_by) and not self.settings.kind.is_unordered
        is_of_format_3 = earlier.file_hashes is None
        return is_ordered_by_time and is_of_format_3 and earlier.files == self.origin.files

    def _warn_of_copies(self, digest: int) -> None:
        for other_name, other in self.lake.state.batches_without(self.name).items():
            if other.digest == digest:
                self.lake.progress.warn(
                    f"The batch {other_name!r} has the same content, so the gate will stop this one."
                )

    def _store(self, counts: BatchCounts, source: dict[str, Any] | None) -> Batch:
        """Write the counts, and any phrases that they found. Returns the batch for the ledger to name."""
        if self.lake.state.number == 0:
            # This marks the folder as a lake before anything else is in it.
            self.lake.commit_only("create", **self._fixed_state())
        if counts.phrases and not self._fixed_phrases:
            self._phrase_file = fixed_phrases.store_phrases(self.lake, counts.phrases)
        writes = [self._write_counts(counts)] if counts.flows else []

        # The ledger keeps only numbers, so any examples of the input's text are taken out of the tally.
        pop_notes(counts.tally)
        figures = {figure: number for figure, number in counts.tally.items() if number}
        if self.settings.input.label:
            figures["labelled_batches"] = 1
        weight_column = "count" if self.settings.kind.is_ready_pairs else self.settings.input.weight_column
        return Batch(
            writes=writes,
            digest=counts.digest,
            figures=figures,
            weight_column=weight_column,
            source=source,
            date=self.date,
            **dataclasses.asdict(self.origin),
        )

    def _write_counts(self, counts: BatchCounts) -> str:
        write = self.lake.state.new_name()
        with self.lake.progress.stage("counts"):
            chunks = self.lake.engine.union(counts.flows)
            delta_tables.append_counts(chunks, self.lake.home, write, self.name, self.settings)
            chunks.release()
            if counts.item_records:
                item_files.write(self.lake.home, write, counts.item_records)
        return write

    def _commit(self, batch: Batch) -> None:
        lake = self.lake
        # Ready pairs tell nothing of the columns of the lake's usual input.
        if not self.settings.kind.is_ready_pairs:
            undated_settings, _ = reading.lake_settings(lake)
            batch_date = date_of(self.name, batch)
            lake.change(reading=reading.reading_to_remember(undated_settings.of_stage("input"), batch_date))
        lake.commit(
            f"ingest {self.name}",
            batches=lake.state.batches | {self.name: batch},
            expired=self._other_names(lake.state.expired),
            erased=self._other_names(lake.state.erased),
            damaged=self._other_names(lake.state.damaged),
            rolled_back=self._other_names(lake.state.rolled_back),
            **self._fixed_state(),
        )

    def _other_names(self, names: list[str]) -> list[str]:
        return [name for name in names if name != self.name]

    def _fixed_state(self) -> dict[str, Any]:
        """The fields of the ledger's state that the first batch fixes for all later ones."""
        count_settings = self.settings.of_stage("counts")
        return {
            "settings": {name: count_settings[name] for name in reading.FIXED_SETTINGS},
            "tokenizer": self.tokenizer.to_json(),
            "phrases": self._phrase_file,
        }


def _with_changes(base: Batch, changes: Batch) -> Batch:
    """A followed table's batch, once the changes since `base` have been added to it."""
    return dataclasses.replace(
        changes,
        writes=base.writes + changes.writes,
        digest=(base.digest + changes.digest) % DIGEST_MODULUS,
        figures=dict(add_tallies([Counter(base.figures), Counter(changes.figures)])),
    )
