"""Training on files as they come. `test_executors.py` runs `check_all` on separate executors."""

import re

import pytest
import reference
import samples
from helpers import stored_weights
from samples import ROWS, written

import pmivec_spark as pmivec

FIT = {"dim": 2, "passes": 1, "min_count": 1, "spelling": 0}
TOKENS = [row.split() for row in ROWS]
# Each case is some settings and the files that they read. On Spark the first case has Hadoop's codecs too.
READ_ON_SPARK = [({}, samples.READ[0][1] | samples.ONLY_ON_SPARK), *samples.READ[1:]]
CASE_NAMES = [next(iter(settings), "plain") for settings, _ in samples.READ]


def train_on(folder, files, **settings):
    return pmivec.train(written(folder / "in", files), folder / "model", **FIT, **settings)


def check_read(folder, settings, files):
    """Every file holds `ROWS` and, where bad rows are skipped, one of those."""
    model = train_on(folder, files, **settings)
    assert stored_weights(model) == reference.pair_weights(TOKENS * len(files), 6)
    bad_row_count = len(files) if "skip_bad_rows" in settings else 0
    assert model.info()["figures"].get("bad_rows", 0) == bad_row_count


def check_words(folder):
    content = "".join(f"{text}\n" for text, _ in samples.WORDS).encode()
    model = train_on(folder, {"a.txt": content})
    assert stored_weights(model) == reference.pair_weights([words.split() for _, words in samples.WORDS], 6)
    assert all(word in model for word in ("İZMİR", "Won’t", "ﬁle", "C++"))


def check_refused(folder, name, content, message):
    with pytest.raises(pmivec.InputError, match=message):
        train_on(folder, {name: content})


def check_dedupe(folder):
    files = {"a.txt": samples.UNTIDY, "b.txt": samples.FOOTER.encode() + b"\r\n"}
    model = train_on(folder, files, dedupe=True)
    assert model.counts[model.words.index("phone")] == 1
    assert model.info()["figures"]["duplicate_rows"] == 30


def check_all(folder):
    for number, (settings, files) in enumerate(READ_ON_SPARK):
        check_read(folder / f"read{number}", settings, files)
    for number, case in enumerate(samples.REFUSED):
        check_refused(folder / f"refused{number}", *case)
    check_words(folder / "words")
    check_dedupe(folder / "dedupe")


@pytest.mark.parametrize(("settings", "files"), samples.READ, ids=CASE_NAMES)
def test_files_that_tasks_open_are_counted_rightly(tmp_path, settings, files):
    check_read(tmp_path, settings, files)


@pytest.mark.parametrize("route", ["local", "cluster"], indirect=True)
@pytest.mark.parametrize(("settings", "files"), READ_ON_SPARK, ids=CASE_NAMES)
def test_files_are_counted_rightly_on_spark(spark, route, tmp_path, settings, files):
    check_read(tmp_path, settings, files)


def test_words_are_counted_rightly(tmp_path):
    check_words(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"), samples.REFUSED, ids=[case[0] for case in samples.REFUSED]
)
def test_refusals(tmp_path, name, content, message):
    check_refused(tmp_path, name, content, message)


@pytest.mark.parametrize("route", ["cluster"], indirect=True)
def test_a_bad_line_that_spark_cut_is_shown(route, tmp_path):
    check_refused(tmp_path, "a.txt", samples.LATIN, r"a\.txt has bytes that are not UTF-8: 'd\?j\? vu'")


def test_markup_and_a_footer_are_warned_of_and_dedupe_cures_one(cli, tmp_path):
    said = cli("count", written(tmp_path / "in", {"a.txt": samples.UNTIDY}), "--out", tmp_path / "counts")
    assert "<doc id=" in said.err
    assert re.search(f"{samples.FOOTER}.*--dedupe", said.err)
    check_dedupe(tmp_path)


def test_a_field_of_a_dataframe_s_struct(spark, tmp_path):
    frame = spark.createDataFrame([((row,),) for row in ROWS], "doc struct<body: string>")
    model = pmivec.train(frame, tmp_path / "model", column="doc.body", **FIT)
    assert stored_weights(model) == reference.pair_weights(TOKENS, 6)


def test_a_model_keeps_its_rules(tmp_path):
    folder = written(tmp_path / "in", {"a.txt": b"i won't go", "b.txt": b"i can't go"})
    pmivec.train(folder / "a.txt", tmp_path / "old", token_rules=1, **FIT)
    model = pmivec.fold_in(tmp_path / "old", folder / "b.txt", tmp_path / "new", min_count=1)
    assert model.words[-1] == "can"
    assert model.tokenize("Won't") == ["won", "t"]
