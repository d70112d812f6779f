"""Generated text: Zipf frequencies, and a topic for each row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ROW_TOKENS, TOPICS = 50, 200


def write_zipf_text(folder, files, tokens_each, words, floor=0):
    """Word k has a share of about 1/k, and 40% of a row's tokens come from its topic's words.

    With `floor`, every word is also put that many times into rows of its topic.
    """
    folder.mkdir()
    random, names = (
        np.random.default_rng(0),
        pa.array([f"w{word}" for word in range(words)], pa.large_string()),
    )
    extra = np.array_split(random.permutation(np.repeat(np.arange(words), floor)), files)
    for number in range(files):
        ids = ((words + 1) ** random.random((tokens_each // ROW_TOKENS, ROW_TOKENS)) - 1).astype(np.int64)
        topics = random.integers(TOPICS, size=(len(ids), 1))
        if floor:  # both sorted by topic, and spread evenly
            placed = extra[number][np.argsort(extra[number] % TOPICS, kind="stable")]
            topics = np.sort(topics, axis=0)
        topical = (random.random(ids.shape) < 0.4) & (ids >= TOPICS)
        ids = np.where(topical, np.minimum(ids // TOPICS * TOPICS + topics, words - 1), ids).ravel()
        if floor:
            ids[np.linspace(0, len(ids) - 1, len(placed)).astype(int)] = placed
        rows = pa.LargeListArray.from_arrays(np.arange(0, len(ids) + 1, ROW_TOKENS), names.take(ids))
        lines = pc.binary_join(rows, pa.scalar(" ", names.type)).to_pylist()
        (folder / f"part-{number:02}.txt").write_text("\n".join([*lines, ""]))
    return sorted(folder.iterdir())
