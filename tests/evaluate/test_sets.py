"""Similarity and analogy sets are read as people save them, or refused if they are unclear."""

import pytest

from pmivec_spark import InputError
from pmivec_spark.evaluate.sets import read_set


def read(tmp_path, content):
    (tmp_path / "set.txt").write_bytes(content.encode())
    return read_set(tmp_path / "set.txt")


@pytest.mark.parametrize("content", [
    "tiger\tcat\t7.35\nnull\tnan\t2\n",
    "\ufefftiger  cat 7.35\r\n\r\nnull nan 2",
    '# scores\nWord 1,Word 2,Human (mean)\n"tiger","cat",7.35\n,,\nnull, nan, 2\n',
    "My word set 2026\n\nword1;word2;score\ntiger;cat;7,35;\nnull;nan;2;\n",
    "word1\tword2\tPOS\tSimLex999\tconc(w1)\ntiger\tcat\tN\t7.35\t4.1\nnull\tnan\tN\t2\t1\n",
    ",word1,word2,similarity\n0,tiger,cat,7.35\n1,null,nan,2\n",
    "score,word1,word2\n7.35,tiger,cat\n2,null,nan\n",
])  # fmt: skip
def test_similarity_sets_as_people_save_them(tmp_path, content):
    labelled = read(tmp_path, content)
    assert labelled.rows == [["tiger", "cat"], ["null", "nan"]]
    assert labelled.scores == [7.35, 2]
    assert labelled.skipped == []


@pytest.mark.parametrize("content", [
    ": capitals\nAthens Greece Oslo Norway\n: plurals\ncat cats dog dogs\n",
    "\ufeffword1,word2,word3,target\r\nAthens,Greece,Oslo,Norway\r\n: plurals,,,\r\ncat,cats,dog,dogs\r\n",
])  # fmt: skip
def test_analogy_sets_as_people_save_them(tmp_path, content):
    labelled = read(tmp_path, content)
    assert labelled.rows == [["Athens", "Greece", "Oslo", "Norway"], ["cat", "cats", "dog", "dogs"]]
    assert labelled.scores is None


def test_lines_of_another_shape_are_counted(tmp_path):
    assert read(tmp_path, "a b 1\nc d 2\ne f\ng h 3\n").skipped == [3]
    assert read(tmp_path, "x,y,n/a\nc,d,2\ng,h,3\nTotal,,5\n").skipped == [1, 4]


@pytest.mark.parametrize(("content", "message"), [
    ("tiger,cat,7,35\ndog,cat,6,5\n", "not clear which column"),
    ("This is running text, and it is no set at all.\n", "not an evaluation set"),
    ("", "not an evaluation set"),
])  # fmt: skip
def test_an_unclear_file_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
