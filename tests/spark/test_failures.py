import pytest

from pmivec_spark.spark.failures import explain

TASK = "Lost task 0.3 in stage 1.0 (TID 7) (10.0.0.5 executor 2): "


@pytest.mark.parametrize(("text", "code", "message"), [
    (TASK + "ModuleNotFoundError: No module named 'scipy'", 2, "Executor 2 on 10.0.0.5 lacks the Python package scipy"),
    (TASK + "[PYTHON_VERSION_MISMATCH] Python in worker has different version: 3.12 than that in driver: 3.11,", 2, "has Python 3.12, and the driver has 3.11"),
    (TASK + "java.io.IOException: No space left on device", 1, "A disk is full"),
    ("Py4JJavaError\n: org.X.OuterException: outer\n\tat a.b\nCaused by: java.net.ConnectException: refused\n\tat c.d", 1, "Spark failed: refused."),
    ("Encountered error while reading file s3a://b/a.parquet. \nCaused by: java.net.SocketException: Connection reset", 1, "may pass"),
    ("Encountered error while reading file s3a://b/a.parquet. \nCaused by: java.lang.RuntimeException: not Parquet\n\tat SocketException.x", 2, "Repair the file"),
])  # fmt: skip
def test_spark_s_failures_become_one_line(text, code, message):
    error = explain(text)
    assert error.exit_code == code and message in str(error) and "\n" not in str(error)
