"""`pmivec verify`: read all of a model's files, and compare them with their checksums and each other."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pmivec_spark.counting.pairs import counted_pmi, fingerprint, sqrt_expected_of
from pmivec_spark.errors import InputError, is_retryable, retryable_or
from pmivec_spark.model.count_tables import open_pmi_table, read_marginals
from pmivec_spark.model.pair_counts import pairs_in
from pmivec_spark.model.saving import count_zero_vectors, vectors_in_parts
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.storage import checksums, records
from pmivec_spark.storage.locations import Location
from pmivec_spark.storage.records import CountsRecord

_PMI_TOLERANCE = 1e-4
_FINGERPRINT_MODULUS = 2**64


class Verified(NamedTuple):
    """Whether a sound model had checksums, and tables, that could be checked."""

    checksums: bool
    tables: bool


def verify(model: StoredModel) -> Verified:
    """Check a stored model. Any damage is an `InputError` that names the first damaged file."""
    assert model.home is not None
    counts = model.record.counts
    damaged = _damaged_model_files(model, model.home / model.record.folder)

    has_tables = bool(counts.folder) and counts.tables(model.home).entry() is not None
    if has_tables:
        damaged += _damaged_tables(counts.tables(model.home), counts)

    if damaged:
        raise _damage_error(damaged[0])
    return Verified(checksums=bool(model.record.checksums), tables=has_tables)


def _damaged_model_files(model: StoredModel, files: Location) -> list[Location]:
    damaged = [files / name for name in checksums.changed_files(files, model.record.checksums)]
    if not _vectors_match_record(model):
        damaged.append(files / records.VECTORS_FILE)
    return damaged


def _vectors_match_record(model: StoredModel) -> bool:
    """Whether the vectors are finite, and as many are all zeros as when they were written."""
    if "zero_vectors" not in model.record.figures:
        return True
    zero_vectors = 0
    for part in vectors_in_parts(model):
        if not np.isfinite(part).all():
            return False
        zero_vectors += count_zero_vectors(part)
    return zero_vectors == model.record.figures["zero_vectors"]


def _damaged_tables(tables: Location, record: CountsRecord) -> list[Location]:
    damaged = [tables / name for name in checksums.changed_files(tables, record.checksums)]
    pair_counts = [
        (tables, record.figures.get("pairs")),
        (tables / records.HELD_OUT_FOLDER, record.figures.get("held_out_pairs")),
    ]
    for folder, pair_count in pair_counts:
        if pair_count and not _pmi_table_is_sound(folder, pair_count):
            damaged.append(folder / records.PMI_FOLDER)
    return damaged


def _pmi_table_is_sound(folder: Location, pair_count: int) -> bool:
    try:
        return _pmi_table_matches_vocabulary(folder, pair_count)
    except (OSError, IndexError, KeyError, pa.ArrowException) as error:
        if is_retryable(error):  # an outage says nothing about the files
            raise retryable_or(error, folder, _damage_error(folder)) from error
        return False


def _pmi_table_matches_vocabulary(folder: Location, pair_count: int) -> bool:
    """Whether all pairs are there, each PMI fits its weight, and the weights add up to the marginals."""
    marginals = read_marginals(folder)
    sqrt_expected = sqrt_expected_of(marginals)

    pairs_read = 0
    pairs_fingerprint = 0
    for batch in open_pmi_table(folder).to_batches(batch_readahead=1, fragment_readahead=1):
        pairs = pairs_in(batch)
        pairs_read += len(batch)
        pairs_fingerprint += fingerprint(pairs.a, pairs.weight) + fingerprint(pairs.b, pairs.weight)
        with np.errstate(all="ignore"):  # a damaged weight may be zero or negative
            pmi = counted_pmi(pairs, sqrt_expected)
            if not np.allclose(pmi, batch["pmi"].to_numpy(), atol=_PMI_TOLERANCE):
                return False

    marginals_fingerprint = fingerprint(np.arange(len(marginals)), marginals)
    return pairs_read == pair_count and pairs_fingerprint % _FINGERPRINT_MODULUS == marginals_fingerprint


def _damage_error(file: Location) -> InputError:
    return InputError(f"{file} is damaged. Copy the model again, or train it again.")
