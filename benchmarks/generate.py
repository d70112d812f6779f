"""Generated text and event logs, whose words, users and items follow Zipf's law."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

ROW_TOKENS, TOPICS = 50, 200
ITEMS, EVENTS_A_USER, EVENTS_A_FILE = 2_000_000, 10, 2_500_000
LOG_FLAGS = ("--column", "item", "--group-by", "user", "--order-by", "time", "--preset", "items")


def write_zipf_text(folder, files, tokens_each, words):
    """Word k has a share of about 1/k, and 40% of a row's tokens come from its topic's words."""
    folder.mkdir()
    random, names = (
        np.random.default_rng(0),
        pa.array([f"w{word}" for word in range(words)], pa.large_string()),
    )
    for number in range(files):
        ids = ((words + 1) ** random.random((tokens_each // ROW_TOKENS, ROW_TOKENS)) - 1).astype(np.int64)
        topics = random.integers(TOPICS, size=(len(ids), 1))
        topical = (random.random(ids.shape) < 0.4) & (ids >= TOPICS)
        ids = np.where(topical, np.minimum(ids // TOPICS * TOPICS + topics, words - 1), ids).ravel()
        rows = pa.LargeListArray.from_arrays(np.arange(0, len(ids) + 1, ROW_TOKENS), names.take(ids))
        lines = pc.binary_join(rows, pa.scalar(" ", names.type)).to_pylist()
        (folder / f"part-{number:02}.txt").write_text("\n".join([*lines, ""]))
    return sorted(folder.iterdir())


def zipf(random, count, size):
    """Ranks below `count`, each about as likely as 1 / (rank + 1)."""
    return np.exp(random.uniform(0, np.log(count + 1), size)).astype(np.int64) - 1


def write_log(folder, events):
    """Users and items are drawn apart, which gives the most distinct pairs."""
    random = np.random.default_rng(0)

    def draw(_top):
        return (zipf(random, count, EVENTS_A_FILE) for count in (events // EVENTS_A_USER, ITEMS))

    return _write_events(folder, events, draw)


def write_wide_log(folder, items):
    """A log in which every item occurs. As many events again follow Zipf's law, and a user has about four."""
    random = np.random.default_rng(0)

    def draw(top):
        user = random.integers(items // 2, size=EVENTS_A_FILE)
        item = zipf(random, items, EVENTS_A_FILE)
        item[::2] = np.arange(top // 2, (top + EVENTS_A_FILE) // 2)
        return user, item

    return _write_events(folder, 2 * items, draw)


def _write_events(folder, events, draw):
    folder.mkdir()
    for top in range(0, events, EVENTS_A_FILE):
        user, item = draw(top)
        when = 1_767_225_600_000 + 50 * np.arange(top, top + EVENTS_A_FILE)
        pq.write_table(pa.table({"user": user, "item": item, "time": when}), folder / f"{top}.parquet")
    return folder
