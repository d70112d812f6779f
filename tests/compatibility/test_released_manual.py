"""Whatever a released manual told its readers to type still works.

`record.py` took the examples and the flags from the manual at the release's commit.
"""

import manual_runner
import pyarrow.parquet as pq
import pytest
from manual_pages import released_manuals

import pmivec_spark as pmivec

MANUALS = released_manuals()
PAGES = {
    f"{release}/{page}": examples
    for release, manual in MANUALS.items()
    for page, examples in manual.examples.items()
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    manual_runner.write_inputs(folder)
    return folder


def test_the_released_manual_is_recorded():
    assert list(MANUALS) == ["b3eb0c4"]


@pytest.mark.parametrize("release", MANUALS)
def test_every_flag_that_it_names_still_exists(release):
    assert not manual_runner.flags_that_no_command_takes(MANUALS[release].flags)


@pytest.mark.parametrize("page", PAGES)
def test_its_examples_that_need_no_spark_still_run(page, inputs, tmp_path, cli, monkeypatch):
    manual_runner.run_page(PAGES[page], inputs, tmp_path / page, cli, monkeypatch)
    if page == "b3eb0c4/lake.md":
        # Its two nights, its refresh and its erasure each publish a version.
        assert pmivec.load("lake").version == 4


def test_its_examples_that_need_spark_still_run(spark, inputs, tmp_path, cli, monkeypatch):
    manual_runner.create_catalog_tables(spark)
    for page, examples in PAGES.items():
        if any(map(manual_runner.is_slow, examples)):
            manual_runner.run_page(examples, inputs, tmp_path / page, cli, monkeypatch, slow=True)
    recommendations = pq.read_table(tmp_path / "b3eb0c4/items.md/for-customers")
    assert recommendations.num_rows == manual_runner.CUSTOMERS * 5
