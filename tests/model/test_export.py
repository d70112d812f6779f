"""Other programs read our exports, and find the same words and vectors in them."""

import json
from urllib.parse import unquote

import numpy as np
import pyarrow.parquet as pq
import pytest
from gensim.models import KeyedVectors
from helpers import made_model, store
from random_model import SIGNS, VECTORS, WORDS, store_random_model

import pmivec_spark as pmivec


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return store_random_model(tmp_path_factory.mktemp("made") / "model")


def assert_same_answer(ours, theirs):
    assert [word for word, _ in ours] == [word for word, _ in theirs]
    assert dict(ours) == pytest.approx(dict(theirs), abs=1e-5)


@pytest.mark.parametrize("flags", [[], ["--binary"]], ids=["text", "binary"])
def test_gensim_loads_the_exports_and_agrees_on_neighbors_and_analogies(cli, path, tmp_path, flags):
    cli("export", path, tmp_path / "out", *flags)
    gensim = KeyedVectors.load_word2vec_format(tmp_path / "out", binary="--binary" in flags)
    assert gensim.index_to_key == WORDS
    assert (gensim.vectors == VECTORS).all()

    model = pmivec.load(path)
    assert_same_answer(model.neighbors("nan", plain=True), gensim.most_similar("nan"))
    assert_same_answer(
        model.analogy("the", "null", "word3", plain=True), gensim.most_similar(["null", "word3"], ["the"])
    )
    plus = ["the", "nan", "word1"]
    assert_same_answer(model.combine(plus, ["null"], plain=True), gensim.most_similar(plus, ["null"]))


def test_the_parquet_export_has_the_signs_too(cli, path, tmp_path):
    cli("export", path, tmp_path / "v.parquet")
    table = pq.read_table(tmp_path / "v.parquet")
    assert table["word"].to_pylist() == WORDS
    assert table["vector"].to_pylist() == VECTORS.tolist()
    assert json.loads(table.schema.metadata[b"signs"]) == SIGNS


def test_python_exports_by_the_file_s_name_too(path, tmp_path):
    pmivec.load(path).export(tmp_path / "v.Parquet")
    assert pq.read_table(tmp_path / "v.Parquet")["word"].to_pylist() == WORDS


def test_the_glove_export_has_no_header(cli, path, tmp_path):
    cli("export", path, tmp_path / "glove.txt", "--format", "glove")
    gensim = KeyedVectors.load_word2vec_format(tmp_path / "glove.txt", no_header=True)
    assert (gensim[WORDS] == VECTORS).all()


def test_the_projector_s_export_is_a_folder_of_two_files(cli, path, tmp_path):
    folder = tmp_path / "projector"
    cli("export", path, folder, "--format", "projector")
    assert (np.loadtxt(folder / "vectors.tsv", np.float32, delimiter="\t") == VECTORS).all()
    metadata = (folder / "metadata.tsv").read_text().splitlines()
    assert [line.split("\t")[0] for line in metadata] == ["word", *WORDS]


def test_a_key_that_a_format_cannot_hold_is_refused_with_a_way_out(cli, tmp_path):
    keys = ["red shoe", "red%20shoe", "two\nlines"]
    path = store(made_model(keys, np.eye(3), tokenizer="none"), tmp_path / "model")
    file = tmp_path / "v.txt"
    assert "'red shoe'. Use --format parquet, or --escape" in cli.refuses("export", path, file)
    assert not file.exists()

    cli("export", path, file, "--escape")
    escaped_keys = KeyedVectors.load_word2vec_format(file).index_to_key
    assert [unquote(key) for key in escaped_keys] == keys
