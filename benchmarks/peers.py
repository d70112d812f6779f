"""Train one peer on ready tokens: peers.py NAME TOKENS OUT.bin [KEY=VALUE...]. Prints its seconds."""

import os
import sys
import time

import numpy as np
from gensim.models import KeyedVectors, Word2Vec

DIM, MIN_COUNT = 100, 5


def gensim_peer(tokens, out, skip_gram, window=5, epochs=5):
    started = time.perf_counter()
    model = Word2Vec(
        corpus_file=tokens, sg=skip_gram, vector_size=DIM, min_count=MIN_COUNT,
        window=window, negative=5, epochs=epochs, workers=os.cpu_count(),
    )  # fmt: skip
    seconds = time.perf_counter() - started
    np.save(f"{out}.contexts.npy", model.syn1neg)
    return model.wv, seconds


def fasttext_peer(tokens, out):
    import fasttext

    started = time.perf_counter()
    model = fasttext.train_unsupervised(
        tokens, model="skipgram", dim=DIM, minCount=MIN_COUNT, thread=os.cpu_count(), verbose=0
    )
    seconds = time.perf_counter() - started
    model.save_model(f"{out}.whole")  # with its buckets, for unknown words
    words = [word for word in model.words if word != "</s>"]
    vectors = KeyedVectors(DIM)
    vectors.add_vectors(words, np.array([model[word] for word in words]))
    return vectors, seconds


def spark_peer(tokens, partitions, executors=0):
    started = time.perf_counter()
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.ml.feature import Word2Vec as SparkWord2Vec
    from pyspark.sql import SparkSession
    from pyspark.sql import functions as sql

    settings = {"spark.driver.memory": "8g", "spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"}
    settings["spark.executor.memory"] = "4g"
    master = f"local-cluster[{executors},1,4096]" if executors else "local[*]"
    spark = SparkSession.builder.master(master).config(map=settings).getOrCreate()
    rows = spark.read.text(tokens).select(sql.split("value", " ").alias("words"))
    model = SparkWord2Vec(
        inputCol="words", vectorSize=DIM, minCount=MIN_COUNT, numPartitions=partitions, seed=0
    ).fit(rows)
    seconds = time.perf_counter() - started
    counts = rows.select(sql.explode("words").alias("word")).groupBy("word").count()
    found = (
        model.getVectors()
        .join(counts, "word")
        .filter("word != ''")
        .orderBy(sql.desc("count"), "word")
        .collect()
    )
    vectors = KeyedVectors(DIM)
    vectors.add_vectors([row.word for row in found], np.array([row.vector for row in found]))
    spark.stop()
    return vectors, seconds


def main(name, tokens, out, *pairs):
    settings = {key: int(value) for key, value in (pair.split("=") for pair in pairs)}
    if name == "spark":
        vectors, seconds = spark_peer(tokens, **settings)
    elif name == "fasttext":
        vectors, seconds = fasttext_peer(tokens, out)
    else:
        vectors, seconds = gensim_peer(tokens, out, {"skip-gram": 1, "cbow": 0}[name], **settings)
    vectors.save_word2vec_format(out, binary=True)
    print(seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
