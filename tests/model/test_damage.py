"""A damaged model is refused when it is opened, or else by `verify`, and training again repairs it."""

import json
import shutil

import numpy as np
import pytest
from helpers import made_model, store

import pmivec_spark as pmivec


def store_large_model(folder, seed):
    """Its vectors are larger than the samples that opening a model checks."""
    words = [f"w{n}x{seed}" for n in range(2000)]
    vectors = np.random.default_rng(seed).normal(size=(2000, 50))
    return store(made_model(words, vectors), folder)


@pytest.fixture
def model(tmp_path):
    return store_large_model(tmp_path / "model", seed=0)


def file_in(model, pattern):
    return min(model.glob(f"*/{pattern}"))


def flip_a_bit(file, place):
    data = bytearray(file.read_bytes())
    data[place] ^= 1
    file.write_bytes(data)


def test_an_interrupted_copy_does_not_load(cli, model):
    assert "is sound" in cli("verify", model).out
    file = file_in(model, "vectors.npy")
    data = file.read_bytes()
    file.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    assert "damaged" in cli.refuses("neighbors", model, "w1x0")


def test_truncated_or_pickled_vectors_do_not_load(cli, model):
    file = file_in(model, "vectors.npy")
    file.write_bytes(file.read_bytes()[:-8])
    assert "damaged" in cli.refuses("neighbors", model, "w1x0")
    np.save(file, np.array([{}], object))
    assert "damaged" in cli.refuses("neighbors", model, "w1x0")


@pytest.mark.parametrize("name", ["vectors.npy", "words.parquet"])
def test_a_file_of_another_model_does_not_load(cli, model, tmp_path, name):
    other = store_large_model(tmp_path / "other", seed=1)
    shutil.copy(file_in(other, name), file_in(model, name))
    assert "damaged" in cli.refuses("info", model)


def test_verify_finds_one_wrong_bit(cli, model):
    flip_a_bit(file_in(model, "vectors.npy"), 10_000)
    assert "vectors.npy is damaged" in cli.refuses("verify", model)


@pytest.mark.parametrize("length", [0, 10, 200])
def test_a_truncated_manifest_is_damaged(cli, model, length):
    manifest = model / "manifest.json"
    manifest.write_bytes(manifest.read_bytes()[:length])
    assert "damaged" in cli.refuses("info", model)


def test_a_model_of_a_newer_format_is_refused(cli, model):
    manifest = model / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    assert "Upgrade pmivec" in cli.refuses("neighbors", model, "w1x0")


def test_a_rerun_repairs_a_model(cli, topics, tmp_path):
    model = tmp_path / "model"
    train = ("train", topics, "--out", model, "--dim", 64, "--passes", 2)
    cli(*train)
    sound_vectors = np.array(pmivec.load(model).vectors)

    flip_a_bit(file_in(model, "vectors.npy"), 700)
    assert "fit: skipped" not in cli(*train).err
    assert (pmivec.load(model).vectors == sound_vectors).all()
    assert cli("verify", model, "--json").json["tables"]

    flip_a_bit(file_in(model, "pmi/*.parquet"), 300)
    assert "pmi is damaged" in cli.refuses("verify", model)
    assert "counts: skipped" not in cli(*train).err
    cli("verify", model)
