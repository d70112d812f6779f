"""A lake's phrases. The first batch fixes them, since counts made with other keys would not add up."""

import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import trues
from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError, retryable_or
from pmivec_spark.lake.store import ledger
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.read.user_lists import listed_phrases
from pmivec_spark.storage import records
from pmivec_spark.text.phrases import Phrases
from pmivec_spark.text.phrases_stage import parse_phrase_list
from pmivec_spark.text.tokenizers import Tokenizer


def read_phrases(lake: LakeAccess) -> Phrases | None:
    """Read the lake's phrases, if it has any."""
    if not lake.state.phrases:
        return None
    file = lake.home / ledger.PHRASES / lake.state.phrases
    try:
        return Phrases(records.read_table(file))
    except (OSError, pa.ArrowException) as error:
        raise retryable_or(error, file, InputError(f"{file} is missing or damaged. Restore it.")) from error


def phrases_for_batch(lake: LakeAccess, settings: Settings, tokenizer: Tokenizer) -> Phrases | None:
    """The phrases with which a new batch must be counted. The first batch gets None, and finds its own."""
    if not lake.state.has_had_batches:
        return None
    phrases = read_phrases(lake)
    if settings.counts.phrase_list and not (phrases and _has_all_listed(phrases, settings, tokenizer)):
        raise InputError(
            f"{settings.counts.phrase_list} has phrases that the lake {lake.home} was not made with. "
            "Leave out --phrase-list, or make a new lake."
        )
    return phrases


def _has_all_listed(phrases: Phrases, settings: Settings, tokenizer: Tokenizer) -> bool:
    """The list was split by the lake's tokenizer or, if the input was ready tokens, at white space."""
    lake_parts = phrases.table["parts"].combine_chunks()
    for splitter in (tokenizer, Tokenizer("whitespace")):
        listed_parts = parse_phrase_list(listed_phrases(settings), splitter)[0]
        is_in_lake = pc.is_in(listed_parts, lake_parts.cast(listed_parts.type))
        if trues(is_in_lake) == len(listed_parts):
            return True
    return False


def store_phrases(lake: LakeAccess, phrases: Phrases) -> str:
    """Write the phrases to a new file, and return its name for the ledger."""
    name = f"{lake.state.new_name()}.parquet"
    records.write_table(lake.home / ledger.PHRASES / name, phrases.table)
    return name


def drop_unused(lake: LakeAccess, model: StoredModel | None) -> None:
    """For an erasure, keep only the phrases that the user listed and those that are words of the model."""
    phrases = read_phrases(lake)
    if phrases is None:
        return
    # A phrase that the user listed has no score.
    is_needed = phrases.table["score"].is_null()
    if model:
        is_word = pc.is_in(phrases.table["word"], model.vocabulary["word"].combine_chunks())
        is_needed = pc.or_(is_needed, is_word)
    lake.change(phrases=store_phrases(lake, Phrases(phrases.table.filter(is_needed))))
