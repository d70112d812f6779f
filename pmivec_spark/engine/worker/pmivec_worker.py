"""Spark's Python daemon for the local sessions that we start, made to fork workers that are ready.

It stands outside the package's import path because it must run before anything imports pyspark.
"""

import gc
import importlib.util
import sys

if __name__ == "__main__":
    # Spark puts zipped sources first on the path, and Python compiles those anew in every process.
    zipped = list(sys.path)
    sys.path[:] = [entry for entry in zipped if not entry.endswith((".zip", ".jar"))]
    if importlib.util.find_spec("pyspark") is None:
        sys.path[:] = zipped

    import pyspark.daemon
    import pyspark.worker

    import pmivec_spark.kernels.folding
    import pmivec_spark.kernels.vocabulary  # noqa: F401

    gc.freeze()  # Spark collects garbage after each task; the imports need not be searched again
    pyspark.daemon.manager()
