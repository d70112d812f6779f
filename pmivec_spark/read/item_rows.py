"""Rows that each hold a whole basket or sequence: cutting text into items, and spelling those as ids."""

import csv
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmivec_spark.arrays import offsets_of, trues
from pmivec_spark.config import InputSettings, Settings
from pmivec_spark.errors import InputError
from pmivec_spark.read.ids import IdColumn, IdReader
from pmivec_spark.text.tokenizers import Split, drop_blanks


def split_items(texts: pa.Array, settings: Settings, source: str) -> pa.Array:
    """Cut each text at --item-separator into a list. Items lose the spaces around them, and may be quoted.

    Where spaces part the items, the texts are returned as they are, for the tokenizer to cut.
    """
    separator = settings.item_separator
    if separator is None or separator == " ":
        return texts
    texts = pc.utf8_trim(texts, "\r\n\ufeff")
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    may_be_quoted = len(separator) == 1 and not settings.input.unquoted
    if may_be_quoted and trues(pc.match_substring(texts, '"')):
        rows = [_split_quoted(text, separator, source) for text in texts.fill_null("").to_pylist()]
        lists = pa.array(rows, pa.large_list(pa.large_string()))
    else:
        lists = pc.split_pattern(texts, separator)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return pa.LargeListArray.from_arrays(offsets_of(lengths), pc.utf8_trim_whitespace(lists.flatten()))


def _split_quoted(text: str, separator: str, source: str) -> list[str]:
    """Each text gets a reader of its own, so that a stray quote cannot swallow the next."""
    try:
        return next(csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise InputError(
            f"{source} has an item that starts with a quote and does not end with one, in {text[:60]!r}. "
            "If the items are not quoted, add --unquoted."
        ) from error


def with_ids_read(split: Split, reading: InputSettings, source: str, tally: Counter[str]) -> Split:
    """The rows with their items spelled as ids are, and without those that stand for none."""
    items = IdReader(reading, "the list of items", source, tally).read(IdColumn(split.words, split.codes))
    return drop_blanks(Split(items.ids, items.codes.astype(np.int32, copy=False), split.offsets))
