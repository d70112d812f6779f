"""The vectors that a fit starts from. Each source gives any span of ids, and so needs no partitions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.shifts import stored_rows

# This gives a new array, with a row for each id of a span.
VectorSource = Callable[[slice], np.ndarray]

# A random vector has about this squared length, which is near that of a fitted one. From much shorter ones,
# the first few passes would go to growing them.
START_SQUARED_LENGTH = 2.25
# Among fitted vectors, a new word needs only enough noise to break a tie with other new words.
NEW_WORD_SQUARED_LENGTH = 0.01
# Random vectors are drawn for this many ids at a time.
_IDS_PER_DRAW = 4096


def starting_rows(vectors: np.ndarray, unseen_weight: np.ndarray) -> Int16Factor:
    """The stored rows for these vectors. A word without pairs starts at zero, and so stays there."""
    vectors[unseen_weight == 0] = 0
    return stored_rows(vectors)


@dataclass(frozen=True)
class Noise:
    """Random vectors, each of which depends only on the seed and on its id."""

    dim: int
    seed: int
    squared_length: float = START_SQUARED_LENGTH

    def __call__(self, ids: slice) -> np.ndarray:
        return _from_parts(self._draw, _IDS_PER_DRAW, ids)

    def _draw(self, number: int) -> np.ndarray:
        # Uniform numbers take a third of the time that normal ones do. Their variance is 1/12.
        vectors = np.random.default_rng((self.seed, number)).random((_IDS_PER_DRAW, self.dim), np.float32)
        vectors -= 0.5
        vectors *= (12 * self.squared_length / self.dim) ** 0.5
        return vectors


@dataclass(frozen=True)
class OldVectors:
    """Another model's vectors, with short random ones for the words that it lacks."""

    vectors: np.ndarray
    # Each id has its row of `vectors` here, or -1.
    rows: np.ndarray
    seed: int

    def __call__(self, ids: slice) -> np.ndarray:
        rows = self.rows[ids]
        vectors = np.asarray(self.vectors[rows], np.float32)
        is_new = rows < 0
        if is_new.any():
            noise = Noise(vectors.shape[1], self.seed, NEW_WORD_SQUARED_LENGTH)
            vectors[is_new] = noise(ids)[is_new]
        return vectors


@dataclass(frozen=True)
class SharedParts:
    """Rows that the driver has sent to the executors, in equal parts that begin at `first_id`."""

    # Calling one of these gives a task that part.
    parts: Sequence[Callable[[], np.ndarray]]
    part_size: int
    first_id: int

    def __call__(self, ids: slice) -> np.ndarray:
        places = slice(ids.start - self.first_id, ids.stop - self.first_id)
        return _from_parts(lambda number: self.parts[number](), self.part_size, places)


def _from_parts(part_of: Callable[[int], np.ndarray], part_size: int, places: slice) -> np.ndarray:
    """A new array of these rows, from a table that is cut into equal parts."""
    pieces = []
    for number in range(places.start // part_size, (places.stop - 1) // part_size + 1):
        first = number * part_size
        pieces.append(part_of(number)[max(places.start - first, 0) : places.stop - first])
    return np.concatenate(pieces)
