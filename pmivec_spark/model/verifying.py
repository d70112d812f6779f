"""`pmivec verify`: read all of a model's files, and hold them to their checksums and to each other."""

from typing import Any

import numpy as np
import pyarrow as pa

from pmivec_spark.arrays import strides
from pmivec_spark.counting.pairs import Pairs, counted_pmi, fingerprint, sqrt_expected_of
from pmivec_spark.errors import InputError, retryable_or
from pmivec_spark.model.stored import StoredModel, pmi_table_in
from pmivec_spark.storage import checksums, records
from pmivec_spark.storage.locations import Location


def verify(model: StoredModel) -> dict[str, Any]:
    """What was checked. Any damage is an error."""
    record, home = model.record, model.home
    assert home
    damaged = [
        home / record.folder / name for name in checksums.changed(home / record.folder, record.checksums)
    ]
    parts = (model.vectors[span] for span in strides(len(model), 100_000))
    zeros = sum(
        int((~part.any(axis=1)).sum()) if np.isfinite(part).all() else len(model) + 1 for part in parts
    )
    if zeros != record.figures.get("zero_vectors", zeros):
        damaged.append(home / record.folder / records.VECTORS_FILE)
    tables = record.counts.tables(home) if record.counts.folder else None
    if tables and tables.entry():
        damaged += [tables / name for name in checksums.changed(tables, record.counts.checksums)]
        for folder, pairs in ((tables, "pairs"), (tables / records.HELD_OUT_FOLDER, "held_out_pairs")):
            if (count := record.counts.figures.get(pairs)) and not _pairs_sound(folder, count):
                damaged.append(folder / records.PMI_FOLDER)
    if damaged:
        raise InputError(f"{damaged[0]} is damaged. Copy the model again, or train it again.")
    return {"checksums": bool(record.checksums), "tables": bool(tables and tables.entry())}


def _pairs_sound(tables: Location, count: int) -> bool:
    try:
        marginals = records.read_table(tables / records.VOCABULARY_FILE)["marginal"].to_numpy()
        total, chance = 0, sqrt_expected_of(marginals)
        for batch in pmi_table_in(tables).to_batches(batch_readahead=1, fragment_readahead=1):
            pairs = Pairs(*(batch[name].to_numpy() for name in Pairs._fields))
            total += fingerprint(pairs.a, pairs.weight) + fingerprint(pairs.b, pairs.weight)
            count -= len(batch)
            with np.errstate(all="ignore"):
                if not np.allclose(counted_pmi(pairs, chance), batch["pmi"].to_numpy(), atol=1e-4):
                    return False
    except (OSError, IndexError, KeyError, pa.ArrowException) as error:
        if not isinstance(failure := retryable_or(error, tables, InputError()), InputError):
            raise failure from error
        return False
    return not count and total % 2**64 == fingerprint(np.arange(len(marginals)), marginals)
