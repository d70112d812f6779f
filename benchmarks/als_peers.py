"""Train an ALS peer on a generated log: als_peers.py implicit LOG, or als_peers.py spark LOG MOST_SECONDS.

Each reads the Parquet files, sums each user's events on an item, and fits. It prints its seconds from its
start to its trained model, without the saving. Spark's is stopped after MOST_SECONDS, and then prints that
number.
"""

import os
import sys
import threading
import time

FACTORS = 100


def implicit_als(log, _started):
    import numpy as np
    import pyarrow.parquet as pq
    from implicit.als import AlternatingLeastSquares
    from scipy import sparse
    from threadpoolctl import threadpool_limits

    events = pq.read_table(log, columns=["user", "item"])
    # Numbering the ids that occur spares the peer solving rows for all the others.
    users, items = (
        column.combine_chunks().dictionary_encode().indices.to_numpy() for column in events.columns
    )
    matrix = sparse.csr_matrix((np.ones(len(users), np.float32), (users, items)))
    # The library asks for this, since it runs its own threads.
    with threadpool_limits(1, "blas"):
        AlternatingLeastSquares(FACTORS, iterations=15, random_state=0).fit(matrix, show_progress=False)


def spark_als(log, started, most_seconds):
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.ml.recommendation import ALS
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.memory": "2g",
        "spark.driver.host": "127.0.0.1",
        "spark.executor.memory": "4g",
        "spark.sql.shuffle.partitions": "4",
        "spark.ui.enabled": "false",
    }
    spark = SparkSession.builder.master("local-cluster[2,1,4096]").config(map=settings).getOrCreate()
    ratings = spark.read.parquet(log).groupBy("user", "item").count()
    als = ALS(rank=FACTORS, maxIter=10, implicitPrefs=True, ratingCol="count", seed=0)

    fitting = threading.Thread(target=als.fit, args=[ratings], daemon=True)
    threading.excepthook = lambda failure: os._exit(1) if not is_stopping.is_set() else None
    is_stopping = threading.Event()
    fitting.start()
    fitting.join(float(most_seconds) - (time.perf_counter() - started))
    seconds = float(most_seconds) if fitting.is_alive() else time.perf_counter() - started
    is_stopping.set()
    spark.stop()
    return seconds


def main(name, log, *settings):
    started = time.perf_counter()
    seconds = {"implicit": implicit_als, "spark": spark_als}[name](log, started, *settings)
    print(seconds or time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
