"""Adding a batch to a lake: the checks that need no Spark, and then the counting, if there is any to do."""

from typing import Any

from pmivec_spark.errors import InputError, NoInputError
from pmivec_spark.job import Data, corpus_of, paths_of
from pmivec_spark.lake.ingest import change_feed, origins, stored_ids
from pmivec_spark.lake.ingest.ingestion import Ingestion
from pmivec_spark.lake.ingest.reading import settings_on
from pmivec_spark.lake.store import delta_tables
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.read import files
from pmivec_spark.read.corpus_stage import open_corpus
from pmivec_spark.training.figures import shown_figures

_LONGEST_NAME = 200
_CHARACTER_NAMES = {"\t": "a tab", "\n": "a line break", "\r": "a line break"}


def ingest(
    lake: LakeAccess, data: Data, name: str | None, replace: bool, follow: bool, date: str | None = None
) -> dict[str, Any]:
    """Count `data` as the batch `name`. `date` is that of the night, if a night is adding it."""
    settings, tokenizer = settings_on(lake, date)
    paths = paths_of(data)
    # A DataFrame has no paths, and so no files to find.
    inputs = files.find(paths, settings, lake.locate, lake.home) if paths else None
    if inputs and "delta" in inputs.by_format:
        lake.needs_delta = True

    table = change_feed.find_table(lake, inputs, settings.input) if follow else None
    if table and inputs and not name:
        name = inputs.tables[0] if inputs.tables else table.name
    name = _checked_name(name)
    if name in lake.state.erased and not replace:
        raise InputError(f"The batch {name!r} was erased, and stays so. To take it in again, add --replace.")
    if inputs and _has_no_bytes(inputs):
        raise NoInputError(f"The input is empty: {', '.join(paths)} has no bytes. Check the path.")
    if not replace:
        _check_follows_as_before(lake, name, follow)

    is_damaged = _is_damaged(lake, name)
    if is_damaged and not replace:
        raise delta_tables.damaged_batch_error(lake.home, name)
    input_key = origins.input_key(inputs, settings.input) if inputs else None
    earlier = lake.state.batches.get(name)
    if earlier and input_key and earlier.input_key == input_key and not is_damaged:
        return _summarize(lake, name, "unchanged")

    origin = origins.Origin.of(paths, inputs, input_key, settings.input.where, date)
    settings = stored_ids.spelled_as_stored(lake, settings, name if replace else None, follow)
    ingestion = Ingestion(lake, name, settings, tokenizer, origin, date, replace)
    if table:
        return _summarize(lake, name, ingestion.follow(table))
    if inputs:
        corpus = open_corpus(lake.engine, inputs, settings)
    else:
        corpus = corpus_of(lake.run(settings), data, None)
    return _summarize(lake, name, ingestion.add(corpus, is_damaged))


def _checked_name(name: object) -> str:
    text = name if isinstance(name, str) else ""
    for character in text:
        if not character.isprintable():
            description = _CHARACTER_NAMES.get(character, f"the unprintable {character!r}")
            raise InputError(f"The batch's name {text[:40]!r} has {description} in it. Leave that out.")
    if not text.strip() or len(text) > _LONGEST_NAME:
        raise InputError(
            f"The batch needs a name of up to {_LONGEST_NAME} characters. "
            "Give one such as --batch 2026-01-01."
        )
    return text


def _has_no_bytes(inputs: files.Inputs) -> bool:
    return not inputs.tables and not any(entry.size or entry.is_folder for entry in inputs.entries)


def _check_follows_as_before(lake: LakeAccess, name: str, follow: bool) -> None:
    earlier = lake.state.batches.get(name)
    if earlier and bool(earlier.source) != follow:
        verb = "follows" if earlier.source else "does not follow"
        raise InputError(f"The batch {name!r} {verb} a table. Match it with --follow, or use --replace.")


def _is_damaged(lake: LakeAccess, name: str) -> bool:
    """Whether the lake has a batch of this name, some of whose counts are lost."""
    batch = lake.state.batches.get(name)
    if batch is None:
        return False
    if name in lake.state.damaged:
        return True
    return len(delta_tables.intact_writes(lake.home, batch.writes)) < len(batch.writes)


def _summarize(lake: LakeAccess, name: str, status: str) -> dict[str, Any]:
    summary: dict[str, Any] = {"batch": name, "status": status}
    if name in lake.state.batches:
        figures = shown_figures(lake.state.batches[name].figures)
        lake.progress.summarize(f"The batch {name!r} is {status}.", figures)
        summary |= figures
    return summary
