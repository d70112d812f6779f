"""From paths, folders and globs to the files that are read."""

import pytest

from pmivec_spark import InputError
from pmivec_spark.config import Settings
from pmivec_spark.read import files
from pmivec_spark.read.user_lists import tokenizer_of
from pmivec_spark.storage.locations import locate


def test_folders_globs_and_hidden_files(tmp_path):
    root = tmp_path / "in [1]"
    for name in ("a.txt", "deep/er/b.txt", "deep/c.parquet", "_notes.txt", "_SUCCESS", "model/manifest.json"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()

    def find(*paths):
        return files.find([f"{root}/{path}" for path in paths], Settings(), locate, locate(root / "model"))

    def names(*paths):
        return sorted(entry.location.name for entry in find(*paths).entries)

    assert names("", "a.txt") == ["a.txt", "b.txt", "c.parquet"]
    assert len(find("", "a.txt").hidden) == 1
    assert names("*.txt") == ["a.txt"]
    assert len(find("*.txt").hidden) == 1
    assert names("**/*.txt") == ["a.txt", "b.txt"]
    assert names("{a.txt,deep/*.parquet}", "_notes.txt") == ["_notes.txt", "a.txt", "c.parquet"]
    assert names("*.{txt,gz}") == ["a.txt"]
    (root / "latest").symlink_to(root / "deep")
    assert names("") == ["a.txt", "b.txt", "c.parquet"]


def test_a_name_in_braces_must_exist(tmp_path):
    (tmp_path / "day1.txt").touch()
    with pytest.raises(InputError, match=r"no file or folder at .*day2\.txt"):
        files.find([f"{tmp_path}/day{{1,2}}.txt"], Settings(), locate)


def test_a_file_that_changes_after_it_was_found_is_named_and_a_new_one_is_not(tmp_path):
    (tmp_path / "a.txt").write_text("one")
    inputs = files.find([str(tmp_path)], Settings(), locate)
    (tmp_path / "b.txt").write_text("new")
    inputs.check_unchanged()
    (tmp_path / "a.txt").write_text("other")
    with pytest.raises(InputError, match=r"a\.txt changed while it was being read"):
        inputs.check_unchanged()


def test_a_user_dictionary_as_people_save_it(tmp_path):
    path = tmp_path / "words.txt"
    path.write_text("\ufeff# mine\r\n云原生 30 n\r\n\r\n大模型\r\n", encoding="utf-8")
    tokenizer = tokenizer_of(Settings.of(tokenizer="chinese", user_dictionary=str(path)))
    assert tokenizer.user_words == (("云原生", 30), ("大模型", None))
