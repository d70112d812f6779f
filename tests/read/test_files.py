"""Files as they come, on Spark. `test_executors.py` runs `check_all` on separate executors."""

import re

import pytest
import reference
import samples
from helpers import stored_weights
from samples import ROWS, written

import pmivec_spark as pmivec

FIT = {"dim": 2, "passes": 1, "min_count": 1, "spelling": 0}


def check_read(folder, settings, files):
    model = pmivec.train(written(folder / "in", files), folder / "model", **FIT, **settings)
    assert stored_weights(model) == reference.pair_weights([row.split() for row in ROWS] * len(files), 6)
    assert model.info()["figures"].get("bad_rows", 0) == len(files) * ("skip_bad_rows" in settings)


def check_words(folder):
    text = "".join(f"{text}\n" for text, _ in samples.WORDS).encode()
    model = pmivec.train(written(folder / "in", {"a.txt": text}), folder / "model", **FIT)
    assert stored_weights(model) == reference.pair_weights([words.split() for _, words in samples.WORDS], 6)
    assert all(word in model for word in ("İZMİR", "Won’t", "ﬁle", "C++"))


def check_refused(folder, name, content, message):
    with pytest.raises(pmivec.InputError, match=message):
        pmivec.train(written(folder / "in", {name: content}), folder / "model", **FIT)


def check_dedupe(folder):
    files = {"a.txt": samples.UNTIDY, "b.txt": samples.FOOTER.encode() + b"\r\n"}
    model = pmivec.train(written(folder / "in", files), folder / "model", dedupe=True, **FIT)
    assert model.counts[model.words.index("phone")] == 1 and model.info()["figures"]["duplicate_rows"] == 30


def check_all(folder):
    for number, (settings, files) in enumerate(READ):
        check_read(folder / f"read{number}", settings, files)
    for number, case in enumerate(samples.REFUSED):
        check_refused(folder / f"refused{number}", *case)
    check_words(folder / "words")
    check_dedupe(folder / "dedupe")


READ = [({}, samples.READ[0][1] | samples.ONLY_ON_SPARK), *samples.READ[1:]]


@pytest.mark.parametrize("route", ["local", "cluster"], indirect=True)
@pytest.mark.parametrize(("settings", "files"), READ, ids=lambda each: next(iter(each), "plain"))
def test_files_are_counted_rightly(spark, route, tmp_path, settings, files):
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
    assert "<doc id=" in said.err and re.search(f"{samples.FOOTER}.*--dedupe", said.err)
    check_dedupe(tmp_path)


def test_a_field_of_a_dataframe_s_struct(spark, tmp_path):
    frame = spark.createDataFrame([((row,),) for row in ROWS], "doc struct<body: string>")
    model = pmivec.train(frame, tmp_path / "model", column="doc.body", **FIT)
    assert stored_weights(model) == reference.pair_weights([row.split() for row in ROWS], 6)


def test_a_model_keeps_its_rules(tmp_path):
    files = written(tmp_path / "in", {"a.txt": b"i won't go", "b.txt": b"i can't go"})
    pmivec.train(files / "a.txt", tmp_path / "old", token_rules=1, **FIT)
    model = pmivec.fold_in(tmp_path / "old", files / "b.txt", tmp_path / "new", min_count=1)
    assert model.words[-1] == "can" and model.tokenize("Won't") == ["won", "t"]
