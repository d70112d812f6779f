"""Adding a batch's counts to a lake."""

from collections import Counter
from dataclasses import dataclass, field
from dataclasses import replace as changed
from functools import partial
from typing import Any, TypedDict

from pmivec_spark import config, pipeline
from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Counted, added_tallies
from pmivec_spark.errors import InputError, NoInputError
from pmivec_spark.job import Data, corpus_of, paths_of
from pmivec_spark.lake.counts.condensing import condense, digest, scaled
from pmivec_spark.lake.ingest import change_feed, fixed_phrases
from pmivec_spark.lake.ingest.file_edges import ends_mid_line, file_starts
from pmivec_spark.lake.ingest.reading import lake_settings, to_remember
from pmivec_spark.lake.nights.feed import files_key, filter_hash, remembered_hashes, with_date
from pmivec_spark.lake.store import delta_tables
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.batch_dates import date_of
from pmivec_spark.lake.store.ledger import Batch
from pmivec_spark.read import files
from pmivec_spark.read.corpus_stage import Corpus, open_corpus
from pmivec_spark.read.tallies import check_tally, texts_taken
from pmivec_spark.spark.delta import DeltaSource
from pmivec_spark.spark.flows import Flow
from pmivec_spark.storage.delta_commits import delta_commits
from pmivec_spark.storage.locations import Location
from pmivec_spark.storage.records import key_of
from pmivec_spark.storage.schemas import DIGEST_MODULUS
from pmivec_spark.text.phrases import Phrases
from pmivec_spark.text.tokenizers import Tokenizer


@dataclass
class _Counts:
    flows: list[Flow[Counted]] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)
    digest: int = 0
    phrases: Phrases | None = None


class _Origin(TypedDict):
    """The fields of a `Batch` that tell what it was read from."""

    files: list[str] | None
    filter: str | None
    file_hashes: str
    ends_mid_line: bool | None
    file_starts: list[str]


def settings_on(lake: LakeAccess, date: str | None) -> tuple[Settings, Tokenizer]:
    """The lake's settings and tokenizer, with a night's date filled into the filter."""
    settings, tokenizer = lake_settings(lake)
    return settings.changed(where=with_date(settings.input.where, date)), tokenizer


def ingest(
    lake: LakeAccess, data: Data, name: str | None, replace: bool, follow: bool, date: str | None = None
) -> dict[str, Any]:
    settings, tokenizer = settings_on(lake, date)
    paths = paths_of(data)
    found = files.find(paths, settings, lake.locate, lake.home) if paths else None
    lake.needs_delta |= bool(found and "delta" in found.by_format)
    followed = change_feed.followed(lake, found, settings) if follow else None
    name = name or (next(iter(found.tables), followed.name) if found and followed else "")
    if isinstance(name, str) and (odd := [each for each in name if not each.isprintable()]):
        what = {"\t": "a tab", "\n": "a line break", "\r": "a line break"}.get(
            odd[0], f"the unprintable {odd[0]!r}"
        )
        raise InputError(f"The batch's name {name[:40]!r} has {what} in it. Leave that out.")
    if not (isinstance(name, str) and name.strip() and len(name) <= 200):
        raise InputError(
            "The batch needs a name of up to 200 characters. Give one such as --batch 2026-01-01."
        )
    if name in lake.state.erased and not replace:
        raise InputError(f"The batch {name!r} was erased, and stays so. To take it in again, add --replace.")
    if found and not found.tables and not any(file.size or file.is_folder for file in found.entries):
        raise NoInputError(f"The input is empty: {', '.join(paths)} has no bytes. Check the path.")
    earlier = lake.state.batches.get(name)
    if earlier and bool(earlier.source) != follow and not replace:
        raise InputError(
            f"The batch {name!r} {'follows a' if earlier.source else 'does not follow a'} table. "
            "Match it with --follow, or use --replace."
        )
    key = input_key(found, settings) if found else None
    whole = not earlier or (
        name not in lake.state.damaged
        and len(delta_tables.whole_writes(lake.home, earlier.writes)) == len(earlier.writes)
    )
    if earlier and whole and key and earlier.input_key == key:
        return _summary(lake, name, "unchanged")
    if not (whole or replace):
        raise delta_tables.damaged(lake.home, name)
    origin = _Origin(
        files=files_key(paths, found) if found else None,
        filter=filter_hash(settings.input.where),
        file_hashes=remembered_hashes(found),
        ends_mid_line=ends_mid_line(found) if found else None,
        file_starts=file_starts(found)
        if found and date and not config.names_today(settings.input.where)
        else [],
    )
    ingestion = _Ingestion(lake, name, settings, tokenizer, key, whole, date, origin)
    if followed:
        return _summary(lake, name, ingestion.follow(followed, replace))
    corpus = open_corpus(lake.engine, found, settings) if found else corpus_of(lake.run(settings), data, None)
    return _summary(lake, name, ingestion.take(corpus, replace))


@dataclass
class _Ingestion:
    """Its public methods return what became of the batch."""

    lake: LakeAccess
    name: str
    settings: Settings
    tokenizer: Tokenizer
    input_key: str | None
    whole: bool  # whether the counts table has all of any earlier batch of this name
    date: str | None
    origin: _Origin

    def __post_init__(self) -> None:
        self._known = fixed_phrases.for_batch(self.lake, self.settings, self.tokenizer)
        self._phrase_file = self.lake.state.phrases

    def take(self, corpus: Corpus, replace: bool) -> str:
        lake, earlier = self.lake, self.lake.state.batches.get(self.name)
        counts = _count(lake.run(self.settings), [(1, corpus)], self.tokenizer, self._known)
        check_tally(counts.tally, self.settings, lake.progress)
        if earlier and self.whole and not earlier.source and counts.digest == earlier.digest:
            if self.input_key:  # so that the next run need not read these files to know it
                self._commit(changed(earlier, input_key=self.input_key, **self.origin))
            return "unchanged"
        gap = lake.state.gaps.get(self.name)
        if self.date and not replace and gap and (gap.status, gap.digest) == ("expired", counts.digest):
            lake.progress.warn(f"The batch {self.name!r} was expired by name. --replace takes it in again.")
            return "expired"  # a retry of its night does not undo what a person did
        if not replace:
            self._refuse_erased_content(counts.digest)
        if earlier and not replace and self._had_ties_ordered(earlier):
            lake.progress.warn(
                f"An earlier release counted the batch {self.name!r}, and gave events of one time an order. "
                "It stays as it is; --replace counts it again."
            )
            return "unchanged"
        if earlier and not replace:
            raise InputError(
                f"The batch {self.name!r} is already in {lake.home} with other content. "
                "Use --replace, or another name."
            )
        for other, batch in lake.state.batches.items():
            if other != self.name and batch.digest == counts.digest:
                lake.progress.warn(
                    f"The batch {other!r} has the same content, so the gate will stop this one."
                )
        self._commit(self._stored(counts, None))
        return "replaced" if earlier else "added"

    def follow(self, table: Location, replace: bool) -> str:
        lake, earlier = self.lake, self.lake.state.batches.get(self.name)
        source = DeltaSource.open(lake.engine.spark, table, self.settings.input.source_version)
        base = None if replace else earlier
        with change_feed.explained(source, self.name):
            parts = change_feed.rows_to_count(lake, source, self.name, base, self.settings)
            counts = _count(lake.run(self.settings), parts, self.tokenizer, self._known)
        if counts.tally["tokens"] > 0:  # the table may be empty, and so may its changes
            check_tally(counts.tally, self.settings, lake.progress)
        batch = self._stored(counts, change_feed.position(source, self.settings))
        if base is None:
            self._commit(batch)
            return "replaced" if earlier else "added"
        figures = dict(added_tallies(map(Counter, (base.figures, batch.figures))))
        total = (base.digest + batch.digest) % DIGEST_MODULUS
        self._commit(changed(batch, writes=base.writes + batch.writes, digest=total, figures=figures))
        return "updated" if batch.writes else "unchanged"

    def _stored(self, counts: _Counts, position: dict[str, Any] | None) -> Batch:
        lake, settings = self.lake, self.settings
        if not lake.state.number:  # marks the folder as ours before anything else is in it
            lake.commit_apart("create", **self._fixed())
        if counts.phrases and not self._known:
            self._phrase_file = fixed_phrases.keep(lake, counts.phrases)
        writes = [lake.state.new_name()] if counts.flows else []
        for write in writes:
            with lake.progress.stage("counts"):
                chunks = lake.engine.union(counts.flows)
                delta_tables.append_counts(chunks, lake.home, write, self.name, settings)
                chunks.release()
        texts_taken(counts.tally)
        figures = {what: number for what, number in counts.tally.items() if number}
        weight_column = "count" if settings.kind.is_ready_pairs else settings.input.weight_column
        if settings.input.label:
            figures["labelled_batches"] = 1
        return Batch(
            writes,
            counts.digest,
            self.input_key,
            figures,
            weight_column,
            position,
            self.date,
            **self.origin,
        )

    def _refuse_erased_content(self, digest: int) -> None:
        state = self.lake.state
        for erased in state.erased:
            if state.erased_digests.get(erased) == digest:
                raise InputError(
                    f"The input of {self.name!r} has the same content as the erased batch {erased!r}. "
                    "Correct it, or add --replace to take that content in again."
                )

    def _had_ties_ordered(self, earlier: Batch) -> bool:
        """Whether these same files went into a lake of format 3 as sequences, and so count otherwise now."""
        is_sequence_log = self.settings.input.is_event_log and not self.settings.kind.is_unordered
        return is_sequence_log and earlier.file_hashes is None and earlier.files == self.origin["files"]

    def _commit(self, batch: Batch) -> None:
        state = self.lake.state
        lists = {
            kind: [name for name in getattr(state, kind) if name != self.name]
            for kind in ("expired", "erased", "damaged", "rolled_back")
        }
        batches = state.batches | {self.name: batch}
        if (
            not self.settings.kind.is_ready_pairs
        ):  # ready pairs tell nothing of the columns of the lake's usual input
            as_given = lake_settings(self.lake)[0].of_stage("input")
            self.lake.change(reading=to_remember(as_given, date_of(self.name, batch)))
        self.lake.commit(f"ingest {self.name}", batches=batches, **lists, **self._fixed())

    def _fixed(self) -> dict[str, Any]:
        fixed = {
            name: value
            for name, value in self.settings.of_stage("counts").items()
            if name not in config.FILES
        }
        return {"settings": fixed, "tokenizer": self.tokenizer.to_json(), "phrases": self._phrase_file}


def input_key(found: files.Inputs, settings: Settings) -> str | None:
    """A key that changes whenever the input's rows may have. None if only reading them can tell."""
    if found.tables or not found.entries or settings.input.where_varies:
        return None
    newest = [
        max(delta_commits(table.location).items(), default=None) for table in found.by_format.get("delta", [])
    ]
    logs = [commit and [commit[1].location.uri, commit[1].size, commit[1].stamp] for commit in newest]
    return key_of(found.fingerprint(), logs, settings.of_stage("input"))


def _count(
    run: pipeline.Run, parts: list[tuple[int, Corpus]], tokenizer: Tokenizer, known: Phrases | None
) -> _Counts:
    counts = _Counts()
    for sign, corpus in parts:
        source = pipeline.Source.of(run, corpus, tokenizer, known)
        chunks, counts.phrases = source.chunks(), source.phrases
        with run.progress.stage("pairs"):
            tally = chunks.map(lambda chunk: chunk.tally).total(added_tallies)
            tally.update(source.tally)
            counts.tally.update({what: sign * number for what, number in tally.items()})
            if tally["tokens"] or tally["pair_events"]:
                kept = (
                    chunks.pipe(condense)
                    .map(partial(scaled, occurrence_factor=sign, pair_factor=sign))
                    .keep()
                )
                counts.flows.append(kept)
                counts.digest = (counts.digest + kept.map(digest).total(sum)) % DIGEST_MODULUS
        source.check_unchanged()
    return counts


def _summary(lake: LakeAccess, name: str, status: str) -> dict[str, Any]:
    if name not in lake.state.batches:
        return {"batch": name, "status": status}
    shown = pipeline.shown_figures(lake.state.batches[name].figures)
    lake.progress.summarize(f"The batch {name!r} is {status}.", shown)
    return {"batch": name, "status": status, **shown}
