"""What Databricks' serverless compute refuses. `tests/run/test_standalone.py` trains on a mock of it."""

from unittest import mock

import pytest
from helpers import made_model, store, write_parquet
from pyspark.errors import AnalysisException
from pyspark.sql.conf import RuntimeConfig

from pmivec_spark.spark.failures import explain
from pmivec_spark.spark.restrictions import unless_refused

REFUSAL = (
    "[NOT_SUPPORTED_WITH_SERVERLESS] REFRESH TABLE is not supported on serverless compute. SQLSTATE: 0A000"
)


def test_only_a_refusal_is_passed_over():
    with unless_refused():
        raise AnalysisException(REFUSAL)
    with pytest.raises(AnalysisException), unless_refused():
        raise AnalysisException("[TABLE_OR_VIEW_NOT_FOUND] There is no such table.")


def test_a_refusal_that_we_cannot_do_without_does_not_ask_for_a_retry():
    error = explain(AnalysisException(REFUSAL))
    assert error.exit_code == 2
    assert "REFRESH TABLE is not supported on serverless compute. Use a dedicated" in str(error)


def test_a_new_table_is_in_delta_where_settings_and_caches_are_refused(spark, cli, tmp_path):
    model = store(made_model(["cat"], [[1]]), tmp_path / "model")
    texts = write_parquet(tmp_path / "texts.parquet", text=["cat", "dog"])
    get_setting = RuntimeConfig.get

    def get_unless_hidden(self, name, *default):
        if name == "spark.sql.sources.default":
            raise AnalysisException(f"[CONFIG_NOT_AVAILABLE] Configuration {name} is not available.")
        return get_setting(self, name, *default)

    with (
        mock.patch.object(RuntimeConfig, "get", get_unless_hidden),
        mock.patch.object(type(spark.range(1)), "persist", side_effect=AnalysisException(REFUSAL)),
    ):
        assert "2 rows are in" in cli("embed-table", model, texts, "--out", "table:restricted").err
    assert spark.sql("DESCRIBE DETAIL restricted").first().format == "delta"
    spark.sql("DROP TABLE restricted")
