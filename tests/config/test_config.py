import pytest
from helpers import ROOT

from pmivec_spark import config
from pmivec_spark.config import DataKind, Settings
from pmivec_spark.errors import InputError


def test_a_flag_beats_the_file_which_beats_the_preset(tmp_path):
    (path := tmp_path / "c.toml").write_text(
        '\ufeffPreset = "Reference"\r\nmin-count = 2\r\ndim = 7\r\n', encoding="utf-8"
    )
    settings = config.resolve(config.given(path, {"dim": 9, "seed": None}))
    assert (
        settings.fit.dim,
        settings.vocabulary.min_count,
        settings.counts.window,
        settings.weight_unit,
    ) == (9, 2, 10, 1)


@pytest.mark.parametrize("path", sorted((ROOT / "conf").glob("*.toml")), ids=lambda path: path.name)
def test_the_ready_settings_are_valid(path):
    assert config.resolve(config.given(path, {})) != Settings()


@pytest.mark.parametrize(("chosen", "kind", "second_weight"), [
    ({}, DataKind.TEXT, None),
    ({"baskets": True}, DataKind.WORD_SETS, None),
    ({"pairs": True}, DataKind.WORD_PAIRS, None),
    ({"preset": "items"}, DataKind.SEQUENCES, "forward"),
    ({"group_by": "user", "order_by": "time"}, DataKind.SEQUENCES, "forward"),
    ({"group_by": "invoice", "baskets": True}, DataKind.BASKETS, "undamped"),
    ({"preset": "items", "pairs": True}, DataKind.ITEM_PAIRS, "forward"),
])  # fmt: skip
def test_the_flags_decide_the_kind_of_data(chosen, kind, second_weight):
    settings = config.resolve(config.given(None, chosen))
    assert settings.kind is kind
    assert settings.kind.second_weight_kind == second_weight


def test_a_stored_default_gives_way_to_the_user_s_choice():
    stored = {"column": "item", "where": "price > 0", "window": 3}
    values = config.inherit({"column": "sku"}, stored, defaults=["column", "where", "gap"])
    assert values == {"column": "sku", "where": "price > 0"}


def test_a_fixed_setting_may_be_repeated_but_not_changed():
    fixed = config.Fixed(["window", "damp"], "The lake was made", "Leave it out.")
    stored = {"window": 3, "damp": 100}
    assert config.inherit({"window": 3}, stored, fixed=fixed) == stored
    with pytest.raises(InputError, match=r"^The lake was made with --window 3, not 5\. Leave it out\.$"):
        config.inherit({"window": 5}, stored, fixed=fixed)


def test_a_setting_that_is_newer_than_what_was_stored_has_its_first_value():
    assert config.inherit({}, {}, defaults=["token_rules"]) == {"token_rules": 1}


def test_a_delta_table_s_format_is_not_inherited():
    assert config.inherit({}, {"input_format": "delta"}, defaults=["input_format"]) == {}
    assert config.inherit({}, {"input_format": "csv"}, defaults=["input_format"]) == {"input_format": "csv"}
