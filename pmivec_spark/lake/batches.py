"""Adding batches to a lake, and expiring them."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from dataclasses import replace as changed
from functools import partial
from typing import Any

from .. import config, pipeline
from ..config import Settings
from ..engine.delta import DeltaSource
from ..engine.flows import Flow
from ..errors import InputError, did_you_mean
from ..inputs import files
from ..inputs.dictionary import tokenizer_of
from ..jobs import Data, check_same, paths_of
from ..kernels.chunks import Counted
from ..kernels.condensing import DIGEST_MODULUS, condense, digest, scaled
from ..kernels.tokenizers import Tokenizer
from ..stages.corpus import Corpus, open_corpus
from ..stages.vocabulary import check_tally
from ..storage.ledger import Batch, delta_commits
from ..storage.records import key_of
from . import following, tables
from .access import LakeAccess

_DATE = re.compile(r"\d{4}-?\d\d-?\d\d")


@dataclass
class _Counts:
    flows: list[Flow[Counted]] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)
    digest: int = 0


def lake_settings(lake: LakeAccess) -> tuple[Settings, Tokenizer]:
    """The user's settings with the lake's fixed ones, which are open to choice until it has a batch."""
    chosen, state = lake.job.chosen, lake.state
    if not (state.batches or state.expired):
        return (settings := config.resolve(chosen)), tokenizer_of(settings)
    cure = "That is fixed for a lake: leave it out, or make a new lake."
    check_same(chosen, state.settings, f"The lake {lake.home} was made", cure)
    settings, tokenizer = config.resolve(chosen | state.settings), Tokenizer.from_json(state.tokenizer)
    if settings.user_dictionary and tokenizer_of(settings) != tokenizer:
        raise InputError(f"The lake {lake.home} was made with another --user-dictionary. {cure}")
    return settings, tokenizer


def ingest(lake: LakeAccess, data: Data, name: str | None, replace: bool, follow: bool) -> dict[str, Any]:
    (settings, tokenizer), paths = lake_settings(lake), paths_of(data)
    found = files.find(paths, settings, lake.locate, lake.home) if paths else None
    if follow and not (found and list(found.by_format) == ["delta"] and len(found.entries) == 1):
        raise InputError("--follow needs the path of one Delta table as the input.")
    name = name or (found.entries[0].location.name if found and follow else "")
    if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= 200):
        raise InputError(
            "The batch needs a name of up to 200 characters. Give one such as --batch 2026-01-01."
        )
    earlier = lake.state.batches.get(name)
    if earlier and bool(earlier.source) != follow and not replace:
        raise InputError(
            f"The batch {name!r} {'follows a' if earlier.source else 'does not follow a'} table. "
            "Match it with --follow, or use --replace."
        )
    key = found and _input_key(found, settings)
    if earlier and key and earlier.input_key == key:
        return _summary(lake, name, "unchanged", earlier.figures)

    run = lake.run(settings)
    source = (
        DeltaSource.open(run.engine.spark, found.entries[0].location, settings.source_version)
        if found and follow
        else None
    )
    base = earlier if source and not replace else None  # what the new counts add to
    with following.explained(source, name) if source else nullcontext():
        if source:
            parts = _followed(lake, source, name, base, settings)
        else:
            parts = [
                (
                    1,
                    open_corpus(run.engine, found, settings)
                    if found
                    else Corpus(frames={"the DataFrame": data}),
                )
            ]  # type: ignore[dict-item]
        counts = _count(run, parts, tokenizer)
    if not source or counts.tally["tokens"]:  # a followed table may be empty, and so may its changes
        check_tally(counts.tally, lake.progress)
    figures = {what: number for what, number in counts.tally.items() if number}

    if earlier and not source and not earlier.source and counts.digest == earlier.digest:
        if key:  # so that the next run need not read these files to know it
            lake.commit(
                f"ingest {name}: unchanged",
                batches=lake.state.batches | {name: changed(earlier, input_key=key)},
            )
        return _summary(lake, name, "unchanged", earlier.figures)
    if earlier and not base and not replace:
        raise InputError(
            f"The batch {name!r} is already in {lake.home} with other content. Use --replace, "
            "or another name."
        )
    for other, batch in lake.state.batches.items():
        if other != name and not base and counts.digest and batch.digest == counts.digest:
            lake.progress.warn(f"The batch {other!r} has the same content, which now counts twice.")

    weight_column = "count" if settings.pairs else settings.weight_column
    position = source and {
        "table": source.location.uri,
        "table_id": source.table_id,
        "version": source.version,
        **_columns(settings),
    }
    batch = Batch(
        _store(lake, name, counts, settings, tokenizer), counts.digest, key, figures, weight_column, position
    )
    if base:
        total = Counter(base.figures)
        total.update(figures)
        batch = changed(
            batch,
            writes=base.writes + batch.writes,
            digest=(base.digest + batch.digest) % DIGEST_MODULUS,
            figures=dict(total),
        )
    expired = [other for other in lake.state.expired if other != name]
    lake.commit(
        f"ingest {name}",
        batches=lake.state.batches | {name: batch},
        expired=expired,
        **_fixed(settings, tokenizer),
    )
    return _summary(
        lake,
        name,
        ("updated" if batch.writes != base.writes else "unchanged")
        if base
        else "replaced"
        if earlier
        else "added",
        batch.figures,
    )


def _columns(settings: Settings) -> dict[str, Any]:
    return {"column": settings.column, "weight_column": settings.weight_column, "pairs": settings.pairs}


def _fixed(settings: Settings, tokenizer: Tokenizer) -> dict[str, Any]:
    fixed = settings.of_stage("counts")
    del fixed["user_dictionary"]  # its words are in the tokenizer, and its path may change
    return {"settings": fixed, "tokenizer": tokenizer.to_json()}


def _input_key(found: files.Inputs, settings: Settings) -> str:
    newest = [
        max(delta_commits(table.location).items(), default=None) for table in found.by_format.get("delta", [])
    ]
    logs = [commit and [commit[1].location.uri, commit[1].size, commit[1].stamp] for commit in newest]
    return key_of(found.fingerprint(), logs, settings.of_stage("input"))


def _followed(
    lake: LakeAccess, source: DeltaSource, name: str, base: Batch | None, settings: Settings
) -> list[tuple[int, Corpus]]:
    for other, batch in lake.state.batches.items():
        if (
            other != name
            and batch.source
            and batch.source["table_id"] == source.table_id
            and batch.source["column"] == settings.column
        ):
            raise InputError(
                f"The batch {other!r} already follows {source.location}. Use --batch {other}, or expire it."
            )
    if base and base.source:
        if any(base.source[setting] != value for setting, value in _columns(settings).items()):
            raise following.must_rebuild(
                source,
                name,
                f"was followed with --column {base.source['column']} and --weight-column "
                f"{base.source['weight_column']}",
            )
        return following.changes(source, name, base)
    if warning := following.warning_for(source):
        lake.progress.warn(warning)
    return [(1, Corpus(frames={str(source.location): source.snapshot()}))]


def _count(run: pipeline.Run, parts: list[tuple[int, Corpus]], tokenizer: Tokenizer) -> _Counts:
    counts = _Counts()
    for sign, corpus in parts:
        chunks = pipeline.tokenize(run, corpus, tokenizer)
        with run.progress.stage("pairs"):
            tally = chunks.map(lambda chunk: chunk.tally).total(_added)
            tally["hidden_files"] = len(corpus.files.hidden)
            counts.tally.update({what: sign * number for what, number in tally.items()})
            if tally["tokens"] or tally["pair_events"]:
                kept = (
                    chunks.pipe(condense)
                    .map(partial(scaled, occurrence_factor=sign, pair_factor=sign))
                    .keep()
                )
                counts.flows.append(kept)
                counts.digest = (counts.digest + kept.map(digest).total(sum)) % DIGEST_MODULUS
        corpus.check_unchanged()
    return counts


def _added(tallies: Iterable[Counter[str]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for tally in tallies:
        total.update(tally)
    return total


def _store(
    lake: LakeAccess, name: str, counts: _Counts, settings: Settings, tokenizer: Tokenizer
) -> list[str]:
    """The names of the writes made."""
    if not lake.state.number:  # marks the folder as ours before anything else is in it
        lake.commit("create", **_fixed(settings, tokenizer))
    if not counts.flows:
        return []
    write = lake.state.new_name()
    with lake.progress.stage("delta"):
        stored = lake.engine.union(counts.flows)
        tables.append_counts(stored, lake.home, write, name, settings)
        stored.release()
    return [write]


def _summary(lake: LakeAccess, name: str, status: str, figures: dict[str, int]) -> dict[str, Any]:
    shown = pipeline.shown_figures(figures)
    lake.progress.summarize(f"The batch {name!r} is {status}.", shown)
    return {"batch": name, "status": status, **shown}


def expire(lake: LakeAccess, name: str | None, keep: int | None) -> dict[str, Any]:
    state = lake.state
    if (name is None) == (keep is None):
        raise InputError("Say what to expire: either --batch NAME or --keep N.")
    if name is not None and name not in state.batches and name not in state.expired:
        hint = did_you_mean(name, state.batches) or " `pmivec history` lists those it has."
        raise InputError(f"The lake {lake.home} has no batch {name!r}.{hint}")
    gone = (
        [each for each in state.batches if each == name]
        if keep is None
        else _all_but_last(state.batches, keep)
    )
    if gone:
        remaining = {each: batch for each, batch in state.batches.items() if each not in gone}
        lake.commit(f"expire {', '.join(gone)}", batches=remaining, expired=state.expired + gone)
    lake.progress.say(f"Expired {', '.join(gone) or 'nothing'}; {len(lake.state.batches):,} batches remain.")
    return {"expired": gone, "batches": list(lake.state.batches)}


def check_keep(keep: int) -> None:
    if not isinstance(keep, int) or keep < 1:
        raise InputError(f"--keep must be a whole number from 1 up, not {keep!r}.")


def _all_but_last(batches: dict[str, Batch], keep: int) -> list[str]:
    """Dates go by date, so that a backfill displaces nothing newer. Followed tables never age."""
    check_keep(keep)
    names = [name for name, batch in batches.items() if not batch.source]
    return (sorted(names, key=lambda name: name.replace("-", "")) if all(map(_DATE.match, names)) else names)[
        :-keep
    ]
