"""Which of a model's reading settings apply to held-out files."""

import pytest
import samples
from samples import CSV, JSON, ROWS, TEXT, written

from pmivec_spark import InputError, config
from pmivec_spark.read import held_out_files

WEIGHTED = {"column": "cart", "weight_column": "n"}
LOG = {"column": "sku", "group_by": "user", "order_by": "time"}
CARTS = [["a", "b"]]
# Each case is the model's settings, a file, and the settings that should read it, apart from defaults.
CASES = {
    "same columns": (WEIGHTED, "a.parquet", samples.parquet(cart=CARTS, n=[2], text=["x"]), WEIGHTED),
    "no weights": (WEIGHTED, "a.parquet", samples.parquet(cart=CARTS, text=["x"]), {"column": "cart"}),
    "no weights in JSON": (WEIGHTED, "a.jsonl", b'{"Cart": ["a"]}', {"column": "cart"}),
    "no weights under a title": (WEIGHTED, "a.csv", b"Carts\nid;cart\n1;a b\n", {"column": "cart"}),
    "an archive": (WEIGHTED, "a.zip", samples.zipped({"a.csv": b"cart,n\na b,2\n"}), WEIGHTED),
    "plain text": (WEIGHTED, "a.txt", TEXT, {}),
    "a column of text": (WEIGHTED, "a.csv", CSV, {}),
    "the model's format": ({"input_format": "jsonl"}, "wiki_00", JSON, {"input_format": "jsonl"}),
    "text for a model of JSON": ({"input_format": "jsonl"}, "a.txt", TEXT, {}),
    "text for a model of Parquet": ({"input_format": "parquet"}, "a.txt", TEXT, {}),
    "Parquet for a model of text": ({"input_format": "text"}, "a.parquet", samples.parquet(text=ROWS), {}),
    "files for a model of a Delta table": ({"input_format": "delta"}, "a.jsonl", JSON, {}),
    "a log": (LOG, "a.csv", b"user,sku,time\n1,a,5\n", LOG),
    "sequences for a model of a log": (LOG, "a.txt", TEXT, {}),
    "text for a model of pairs": ({"pairs": True}, "a.txt", TEXT, {}),
}


def settings_for(folder, trained_with, **chosen):
    stored = config.resolve(trained_with).of_stage("input", "counts")
    return held_out_files.choose_settings([str(folder)], stored, chosen)


@pytest.mark.parametrize(("trained_with", "name", "content", "expected"), CASES.values(), ids=CASES)
def test_the_files_format_and_columns_decide(tmp_path, trained_with, name, content, expected):
    settings = settings_for(written(tmp_path, {name: content}), trained_with | {"window": 3})
    assert settings.input == config.Settings.of(**expected).input
    assert settings.counts.window == 3
    assert sum(len(batch) for batch, _ in held_out_files.read_rows([str(tmp_path)], settings)) > 0


def test_the_user_s_flags_override_the_model_s(tmp_path):
    written(tmp_path, {"a.parquet": samples.parquet(body=["a b"], n=[2], m=[3])})
    assert settings_for(tmp_path, WEIGHTED, column="body").input.weight_column == "n"
    assert settings_for(tmp_path, WEIGHTED, column="body", weight_column="m").input.weight_column == "m"
    assert not settings_for(tmp_path, LOG, column="body").input.is_event_log


@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", b"user,sku,when\n1,a,5\n"), ("a.jsonl", b'{"user": 1, "sku": "a"}')]
)
def test_a_missing_column_of_the_model_s_is_named(tmp_path, name, content):
    settings = settings_for(written(tmp_path, {name: content}), LOG)
    with pytest.raises(InputError, match="has no column 'time'"):
        list(held_out_files.read_rows([str(tmp_path)], settings))


def test_a_bad_row_is_reported_and_not_read_in_another_way(tmp_path):
    written(tmp_path, {"a.csv": b"cart,n\na b,many\n"})
    with pytest.raises(InputError, match="must hold numbers"):
        list(held_out_files.read_rows([str(tmp_path)], settings_for(tmp_path, WEIGHTED)))


def test_a_file_that_cannot_be_opened_is_named(tmp_path):
    (tmp_path / "a.txt").symlink_to(tmp_path / "gone")
    with pytest.raises(InputError, match=r"Cannot read .*a\.txt"):
        settings_for(tmp_path, {})
