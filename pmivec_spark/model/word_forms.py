"""--skip-forms: leaving out of a ranked list the words that are spelled as forms of the query's."""

import math

from pmivec_spark.errors import InputError
from pmivec_spark.model.stored import StoredModel

# A search asks for this many more answers than are wanted, since some of them will be forms.
SPARE_ANSWERS = 20
# A shorter word is often inside another by chance, as man is in woman. A Chinese character has 3 bytes.
_LEAST_HELD_BYTES = 4
# Two forms start with at least this many of the same letters, and with this share of the shorter one's.
_LEAST_SHARED_LETTERS = 3
_LEAST_SHARED_PART = 2 / 3


def are_forms(a: str, b: str) -> bool:
    """Whether one word holds the other, as upriver does river, or both start alike, as city and cities do."""
    shorter, longer = sorted([a, b], key=len)
    if shorter in longer and len(shorter.encode()) >= _LEAST_HELD_BYTES:
        return True
    if longer.startswith(f"{shorter}'"):
        return True
    shared_letters = max(_LEAST_SHARED_LETTERS, math.ceil(_LEAST_SHARED_PART * len(shorter)))
    return a[:shared_letters] == b[:shared_letters]


def check_has_forms(model: StoredModel) -> None:
    if model.kind.has_items:
        raise InputError("--skip-forms goes by spelling, and the ids of items have no forms. Leave it out.")
