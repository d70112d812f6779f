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
from pmivec_spark.text.phrases_stage import listed
from pmivec_spark.text.tokenizers import Tokenizer


def kept(lake: LakeAccess) -> Phrases | None:
    if not lake.state.phrases:
        return None
    file = lake.home / ledger.PHRASES / lake.state.phrases
    try:
        return Phrases(records.read_table(file))
    except (OSError, pa.ArrowException) as error:
        raise retryable_or(error, file, InputError(f"{file} is missing or damaged. Restore it.")) from error


def for_batch(lake: LakeAccess, settings: Settings, tokenizer: Tokenizer) -> Phrases | None:
    """None where the batch is to find its own, if it has any."""
    if not (lake.state.batches or lake.state.expired):
        return None
    known = kept(lake)
    if settings.counts.phrase_list:
        parts = known.table["parts"].combine_chunks() if known else pa.array([], pa.string())
        lists = (listed(listed_phrases(settings), each)[0] for each in (tokenizer, Tokenizer("whitespace")))
        if not known or all(trues(pc.is_in(own, parts.cast(own.type))) < len(own) for own in lists):
            raise InputError(
                f"{settings.counts.phrase_list} has phrases that the lake {lake.home} was not made with. "
                "Leave out --phrase-list, or make a new lake."
            )
    return known


def keep(lake: LakeAccess, phrases: Phrases) -> str:
    """Returns the name for the ledger."""
    records.write_table(
        lake.home / ledger.PHRASES / (name := f"{lake.state.new_name()}.parquet"), phrases.table
    )
    return name


def keep_only(lake: LakeAccess, model: StoredModel | None) -> None:
    """Those that the user listed, and those that are words of the model."""
    if known := kept(lake):
        wanted = known.table["score"].is_null()
        if model:
            wanted = pc.or_(wanted, pc.is_in(known.table["word"], model.vocabulary["word"].combine_chunks()))
        lake.change(phrases=keep(lake, Phrases(known.table.filter(wanted))))
