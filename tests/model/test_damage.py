import shutil

import numpy as np
import pytest
from helpers import made_model, store

import pmivec_spark as pmivec


def stored(path, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(2000, 50))
    return store(made_model([f"w{n}x{seed}" for n in range(2000)], vectors), path)


def one(folder, name):
    return min(folder.glob(f"*/{name}"))


def flip(file, place):
    (data := bytearray(file.read_bytes()))[place] ^= 1
    file.write_bytes(data)


def test_an_interrupted_copy_does_not_load(cli, tmp_path):
    data = (file := one(model := stored(tmp_path / "model"), "vectors.npy")).read_bytes()
    assert "is sound" in cli("verify", model).out
    file.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    assert "damaged" in cli.refuses("neighbors", model, "w1x0")


@pytest.mark.parametrize("name", ["vectors.npy", "words.parquet"])
def test_a_file_of_another_model_does_not_load(cli, tmp_path, name):
    shutil.copy(one(stored(tmp_path / "other", 1), name), one(model := stored(tmp_path / "model"), name))
    assert "damaged" in cli.refuses("info", model)


def test_verify_finds_one_wrong_bit(cli, tmp_path):
    flip(one(model := stored(tmp_path / "model"), "vectors.npy"), 10_000)
    assert "vectors.npy is damaged" in cli.refuses("verify", model)


@pytest.mark.parametrize("kept", [0, 10, 200])
def test_a_truncated_manifest_is_damaged(cli, tmp_path, kept):
    manifest = (model := stored(tmp_path / "model")) / "manifest.json"
    manifest.write_bytes(manifest.read_bytes()[:kept])
    assert "damaged" in cli.refuses("info", model)


def test_a_rerun_repairs_a_model(cli, topics, tmp_path):
    command = ("train", topics, "--out", model := tmp_path / "model", "--dim", 64, "--passes", 2)
    cli(*command)
    sound = np.array(pmivec.load(model).vectors)
    flip(one(model, "vectors.npy"), 700)
    assert "fit: skipped" not in cli(*command).err
    assert (pmivec.load(model).vectors == sound).all() and cli("verify", model, "--json").json["tables"]
    flip(one(model, "pmi/*.parquet"), 300)
    assert "pmi is damaged" in cli.refuses("verify", model)
    assert "counts: skipped" not in cli(*command).err
    cli("verify", model)
