import pytest
from helpers import ROOT

from pmivec_spark import config
from pmivec_spark.config import Settings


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
