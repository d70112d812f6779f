"""On a standalone cluster with S3: the English corpus, from a shared folder and with workers killed."""

import os
import sys
import threading
import time

from measure import (
    HERE,
    PMIVEC,
    Results,
    arguments,
    measure,
    same_counts,
    smallest_cosine,
    work_folder,
)

import pmivec_spark as pmivec
from pmivec_spark.spark import jars
from pmivec_spark.spark.conf import JVM_OPTIONS
from pmivec_spark.storage.locations import locate

sys.path += [str(HERE.parent / "tests")]
from standalone import Cluster

SHIPPED = ("--properties-file", HERE.parent / "conf" / "standalone.conf")


def submit(cluster, *arguments, on_line=lambda line, process: None, options=SHIPPED):
    def echo(line, process):
        print(line, end="", file=sys.stderr, flush=True)
        on_line(line, process)

    started = time.perf_counter()
    if cluster.submit("train.py", *arguments, options=options, on_line=echo)[0]:
        raise SystemExit("The job failed.")
    return time.perf_counter() - started


def with_workers_killed(cluster, corpus, work, results):
    for file in corpus.iterdir():
        with locate(f"s3a://pmivec/enwiki/{file.name}").writing() as path:
            path.write_bytes(file.read_bytes())

    shipped = submit(cluster, corpus, "--out", work / "submitted")
    results.add("Seconds under spark-submit from a shared folder, with the environment shipped", shipped)
    python = ("--conf", f"spark.pyspark.python={sys.executable}")
    jvm = ("--conf", f"spark.driver.defaultJavaOptions={JVM_OPTIONS}")
    installed = submit(cluster, corpus, "--out", work / "installed", options=(*python, *jvm))
    results.add("The same with pmivec installed on the executors", installed)

    def kill(line, _):
        if line.startswith(("vocabulary: done", "pass 6:")):
            cluster.kill_worker()
        if line.startswith("vocabulary: done"):
            threading.Thread(target=cluster.start_workers, args=[2]).start()

    seconds = submit(cluster, "s3a://pmivec/enwiki", "--out", "s3a://pmivec/model", on_line=kill)
    results.add(
        "Seconds in local mode", measure(*PMIVEC, "train", corpus, "--out", work / "local-model").seconds
    )
    model, local = pmivec.load("s3a://pmivec/model"), pmivec.load(work / "local-model")
    results.add("Seconds, with a worker killed while counting and one while fitting", seconds)
    results.add("Counts identical to local mode's", int(same_counts(model, local)), 1)
    results.add("Smallest cosine with local mode's vectors", smallest_cosine(model, local), 0.999)


def main():
    options = arguments(__doc__).parse_args()
    work, results = work_folder(options), Results()
    cluster = Cluster(work, jars.fetch(jars.coordinates(delta=False, s3=True), {}))
    del cluster.environment["JAVA_TOOL_OPTIONS"]  # so that the JVMs have the options that a user's would
    try:
        starting = cluster.start("master"), cluster.start("s3")
        measure(*PMIVEC, "package", "--out", work / "dist")
        for healthy in starting:
            healthy()
        cluster.start_workers(2)
        cluster.make_bucket()
        os.environ |= cluster.s3_environment
        with_workers_killed(cluster, options.shared / "corpora" / "enwiki", work, results)
    finally:
        cluster.stop()


if __name__ == "__main__":
    main()
