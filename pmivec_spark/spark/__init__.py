"""Spark as the stages see it: sessions, flows of arrays, files and failures.

Flows and cells
---------------
A stage is numpy code that works on large arrays, and Spark only schedules it, moves the arrays, and runs
lost tasks again. If Spark saw a row for every pair of words, it would spend all its time on the rows. So:

* A *flow* (`flows.py`) is a lazy, partitioned stream of Python objects, like an RDD. Each object is large,
  such as a chunk of tokens or a block of the PMI matrix. Stages use flows, and nothing else of Spark's.
* A *cell* (`cells.py`) is a binary value in which an object travels through Spark. It holds either a
  fragment of the object's bytes, or the name of a file that has the object's arrays. The JVM copies cells
  and never looks inside one.
* A *transport* (`transports.py`) moves cells: in RDDs on classic Spark, and in DataFrames on Spark Connect.

What crosses the network
------------------------
    map, flat_map, pipe   nothing, since consecutive steps run in one Python task
    keep, pin             nothing, since the results stay on the executor that computed them
    shuffle, regroup      each object once, from its sender's executor to its shard's
    parallelize           small objects, from the driver to the tasks
    share                 one value, from the driver to each executor once
    collect, stream       each object once, from its executor to the driver
    total                 each partition's sum, by way of other executors if there are many

In local mode all the tasks see the driver's disk. There the arrays are written to files, and only cells
that name those files pass through the JVM.

The other modules
-----------------
    session, conf, jars, preflight   starting Spark, and checking that its executors can run our code
    java, class_archive, daemon      finding Java, and making a JVM and its Python workers start sooner
    resources, sizing                how many tasks can run at once, and how many a stage has
    worker, packaging                preparing an executor's Python, and shipping our code to it
    hadoop, file_statuses            files, through Spark's own connectors and credentials
    parquet_io, writing              reading and writing our own Parquet tables
    file_parts                       writing one large file from many tasks
    catalog, delta                   users' tables
    failures, causes                 turning Spark's stack traces into one line
    compat                           every name of Spark's that is private or differs between versions
"""
