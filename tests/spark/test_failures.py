"""Spark's failures become one line, with the exit code that tells a scheduler whether to try again."""

import pytest
from py4j.protocol import Py4JError, Py4JJavaError
from pyspark.sql import functions as sql

from pmivec_spark.errors import PmivecError
from pmivec_spark.spark.causes import causes_of
from pmivec_spark.spark.failures import explain, explaining_failures

TASK = "Lost task 0.3 in stage 1.0 (TID 7) (10.0.0.5 executor 2): "
READING = "Encountered error while reading file s3a://b/a.parquet. \nCaused by: "
# Each case has a printed trace, the exit code, and a part of the line that the user sees.
PRINTED_FAILURES = [
    (TASK + "pmivec_spark.errors.InputError: Row 3 is bad.\n", 2, "Row 3 is bad."),
    (TASK + "ModuleNotFoundError: No module named 'scipy'", 2, "Executor 2 on 10.0.0.5 lacks the Python package scipy"),
    (TASK + "[PYTHON_VERSION_MISMATCH] Python in worker has different version: 3.12 than that in driver: 3.11,", 2, "has Python 3.12, and the driver has 3.11"),
    (TASK + 'java.io.IOException: Cannot run program "/opt/python": error=2', 2, "cannot run the Python at /opt/python"),
    (TASK + "java.io.IOException: No space left on device", 1, "A disk is full"),
    (TASK + "java.lang.OutOfMemoryError: Java heap space", 1, "Spark ran out of memory"),
    ("Py4JJavaError\n: org.X.OuterException: outer\n\tat a.b\nCaused by: java.net.ConnectException: refused\n\tat c.d", 1, "Spark failed: refused."),
    (READING + "java.net.SocketException: Connection reset", 1, "may pass"),
    (READING + "java.net.UnknownHostException: b.example", 1, "may pass"),
    (READING + "java.io.IOException: GET failed (Status Code: 503)", 1, "may pass"),
    (READING + "java.lang.RuntimeException: not Parquet\n\tat SocketException.x", 2, "Repair the file"),
    ("(org.apache.spark.SparkClassNotFoundException) [DATA_SOURCE_NOT_FOUND] Failed to find the data source: delta.", 2, "has no Delta Lake"),
    ("[DATA_SOURCE_NOT_FOUND] Failed to find the data source: other.", 1, "Spark failed"),
    ("[DELTA_CONFIGURE_SPARK_SESSION_WITH_EXTENSION_AND_CATALOG] This Delta operation requires", 2, "has no Delta Lake"),
    ("[CAST_INVALID_INPUT] The value '1.x' cannot be cast. Use try_cast.", 2, "input: The value '1.x' cannot be cast. Correct --where."),
    ("[PARQUET_TYPE_ILLEGAL] Illegal Parquet type: INT64. SQLSTATE: 42846", 2, "INT64. Cast that column, or drop it."),
    ('(org.apache.hadoop.fs.UnsupportedFileSystemException) No FileSystem for scheme "gs"', 2, "Add its connector"),
    ("(java.lang.RuntimeException) java.lang.ClassNotFoundException: Class org.apache.hadoop.fs.s3a.S3AFileSystem not found", 2, "Add its connector"),
]  # fmt: skip


@pytest.mark.parametrize(("trace", "exit_code", "expected"), PRINTED_FAILURES)
def test_a_failure_that_comes_only_as_text_becomes_one_line(trace, exit_code, expected):
    error = explain(Py4JError(trace))
    assert error.exit_code == exit_code
    assert expected in str(error)
    assert "\n" not in str(error)


def explained_failure_of(action):
    with pytest.raises(PmivecError) as caught, explaining_failures():
        action()
    return caught.value


def test_a_java_exception_gives_its_chain_of_classes(spark):
    java = spark.sparkContext._jvm.java
    failure = java.io.IOException("outer", java.net.SocketException("inner"))
    with pytest.raises(Py4JJavaError) as caught:
        java.util.concurrent.CompletableFuture.failedFuture(failure).get()

    classes = [cause.java_class for cause in causes_of(caught.value) if cause.java_class]
    assert classes == [
        "java.util.concurrent.ExecutionException",
        "java.io.IOException",
        "java.net.SocketException",
    ]


def test_a_file_system_without_a_connector_is_named(spark):
    error = explained_failure_of(lambda: spark.read.text("nosuch:///a.txt"))
    assert error.exit_code == 2
    assert 'Spark cannot open this kind of path: No FileSystem for scheme "nosuch".' in str(error)


def test_a_cast_that_fails_in_a_task_blames_the_filter(spark):
    from pmivec_spark.spark.conf import temporary_settings

    with temporary_settings(spark, {"spark.sql.ansi.enabled": "true"}):
        words = spark.range(1).select(sql.concat(sql.lit("x"), "id").alias("word"))
        error = explained_failure_of(lambda: words.where("cast(word as int) > 0").collect())
    assert error.exit_code == 2
    assert str(error).startswith("Spark cannot read the input: The value 'x0' ")
    assert str(error).endswith("is malformed. Correct --where.")


def test_a_damaged_file_is_named(spark, tmp_path):
    file = tmp_path / "a.parquet"
    file.write_bytes(b"This is not a Parquet file.")
    error = explained_failure_of(lambda: spark.read.parquet(str(file)))
    assert error.exit_code == 2
    assert f"{file}: " in str(error)
    assert str(error).endswith("Repair the file or leave it out.")
