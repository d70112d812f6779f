"""How many tasks a stage has.

The work decides: a task is never larger than memory allows, nor so small that starting it takes
longer than running it. Only between those bounds do the cluster's slots count.
"""

import math

import numpy as np

from pmivec_spark.arrays import offsets_of

# Each of these is the least and the most work that one task is given, in the unit that its name says.
INPUT_BYTES = (1 << 20, 128 << 20)
SHARD_EVENTS = (200_000, 2_000_000)
SHARD_PAIRS = (500_000, 10_000_000)
BLOCK_ENTRIES = (1_000_000, 16_000_000)
# A file smaller than this is tokenized sooner than it could be spread over several tasks.
SPREAD_FROM_BYTES = 4 << 20
MAX_PARTITIONS = 65_535
# The driver can start about this many tasks in the time that the smallest task takes to run.
_STARTS_PER_SMALLEST_TASK = 20
# `distinct_pairs` puts the words into this many bands of similar frequency.
_FREQUENCY_BANDS = 200


def task_count(work: float, bounds: tuple[int, int], slots: int) -> int:
    """Choose the number of tasks for an amount of work, given the least and the most for one task.

    The tasks come in whole waves where they can, so that no slot idles through a last, short wave.
    """
    least, most = bounds
    wave_size = min(slots, useful_slots(work, least))
    waves = math.ceil(work / most / wave_size)
    most_tasks = min(math.ceil(work / least), MAX_PARTITIONS)
    return max(1, min(waves * wave_size, most_tasks))


def useful_slots(work: float, least: int) -> int:
    """Say how many slots can speed a stage up, given the least work for one task.

    The driver starts tasks one by one. Starting n tasks takes a time that grows as n, and running them one
    that falls as 1 / n. The sum is least at this square root, and further slots would only lose time.
    """
    return max(1, math.ceil(math.sqrt(_STARTS_PER_SMALLEST_TASK * work / least)))


def distinct_pairs(word_counts: np.ndarray, pair_events: int) -> float:
    """Estimate the distinct pairs among `pair_events` co-occurrences, as if words met by chance.

    Words with probabilities p and q then meet at least once with probability 1 - exp(-2 n p q), for n
    co-occurrences. That is summed over bands of words, since there are too many pairs of single words.
    Real data repeats itself more than chance does, and so has fewer pairs.
    """
    bands_per_log = _FREQUENCY_BANDS / math.log(word_counts.max() + 1)
    band_of_word = (np.log(word_counts) * bands_per_log).astype(int)
    band_sizes = np.bincount(band_of_word)
    band_probabilities = np.bincount(band_of_word, word_counts / word_counts.sum(dtype=float))
    word_probabilities = band_probabilities / np.maximum(band_sizes, 1)
    chance_to_meet = -np.expm1(-2.0 * pair_events * np.outer(word_probabilities, word_probabilities))
    return float(band_sizes @ chance_to_meet @ band_sizes / 2)


def pair_shards(
    word_counts: np.ndarray, pair_events: int, slots: int, has_second_weight: bool = False
) -> int:
    """Choose the number of shards in which pairs are summed."""
    weights_per_pair = 2 if has_second_weight else 1
    return task_count(distinct_pairs(word_counts, pair_events) * weights_per_pair, SHARD_PAIRS, slots)


def assign_blocks(entries: np.ndarray, most_words: float, partitions: int | None, slots: int) -> np.ndarray:
    """Cut a matrix's rows into blocks of consecutive rows with about equal work. Returns each row's block.

    `entries` has the number of entries in each row. A block has about `most_words` rows at most.
    `partitions`, if the user gave it, is the number of blocks to aim for, unless memory needs more.
    """
    _, most_entries = BLOCK_ENTRIES
    # Each row is charged this much beside its entries, so that `most_words` empty rows fill a block.
    cost_per_row = most_entries / most_words
    cost_before = offsets_of(np.ceil(entries + cost_per_row).astype(np.int64))
    total_cost = cost_before[-1]
    if partitions:
        block_count = max(partitions, math.ceil(total_cost / most_entries))
    else:
        block_count = task_count(total_cost, BLOCK_ENTRIES, slots)

    block_of_row = cost_before[:-1] // (total_cost / block_count)
    # One long row can span several blocks' worth, which leaves gaps in the numbers. This closes them.
    _, consecutive_block_of_row = np.unique(block_of_row, return_inverse=True)
    return consecutive_block_of_row
