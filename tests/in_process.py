"""A stand-in for Spark that runs every task in the test's own process, one after another.

Stages see Spark only through a `Transport`, so whole commands run on this one with no JVM. Each task's
function is pickled and its data is packed into cells, as they are on a cluster. Whatever needs Spark SQL,
such as --where or a table, needs the `spark` fixture instead.
"""

import shutil
import tempfile
from contextlib import contextmanager
from functools import cache, partial
from types import SimpleNamespace
from unittest import mock

import pytest
from pyspark import TaskContext, cloudpickle

from pmivec_spark.spark.failures import explaining_failures
from pmivec_spark.spark.flows import Engine
from pmivec_spark.spark.resources import Resources
from pmivec_spark.spark.transports import share_in_cells
from pmivec_spark.storage.locations import locate

SLOTS = 2


def _run_task(work, number, partition):
    """The (shard, cell) pairs of one task. It gets its own copy of the function, as an executor would."""
    cells = partition()
    context = SimpleNamespace(partitionId=lambda: number)
    with mock.patch.object(TaskContext, "_taskContext", context):
        return list(cloudpickle.loads(work)(number, iter(cells)))


class InProcessTransport:
    """A dataset is a list with a function for each partition, which computes that partition's cells."""

    may_write = True
    can_join = True

    @property
    def spark(self):
        pytest.fail("This test needs Spark SQL. Give it the `spark` fixture.")

    def from_frame(self, frame):
        return self.spark

    def to_frame(self, dataset):
        return self.spark

    def resources(self):
        return Resources(f"local[{SLOTS}]", SLOTS)

    def task_counts(self):
        return 0, 0

    def locate(self, path):
        return locate(path)

    def common_folder(self, owner):
        folder = tempfile.mkdtemp(prefix="in-process-")
        owner.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder

    executor_folder = common_folder

    def share(self, value, owner):
        return share_in_cells(value, self.common_folder(owner))

    def seed(self, groups):
        return [group.copy for group in groups]

    def transform(self, dataset, work):
        pickled = cloudpickle.dumps(work)

        def compute(number):
            return [cell for _, cell in _run_task(pickled, number, dataset[number])]

        return [partial(compute, number) for number in range(len(dataset))]

    def union(self, datasets):
        return [partition for dataset in datasets for partition in dataset]

    def side_by_side(self, datasets):
        def compute(partitions):
            return [cell for partition in partitions for cell in partition()]

        return [partial(compute, partitions) for partitions in zip(*datasets, strict=True)]

    def shuffle(self, senders, shards, owner):
        senders = [(dataset, cloudpickle.dumps(work)) for dataset, work in senders]

        @cache
        def received():
            by_shard = [[] for _ in range(shards)]
            for dataset, work in senders:
                for number, partition in enumerate(dataset):
                    for shard, cell in _run_task(work, number, partition):
                        by_shard[shard].append(cell)
            return by_shard

        return [partial(lambda shard: received()[shard], shard) for shard in range(shards)]

    def cache(self, dataset, owner, now=True):
        return self.seed([partition() for partition in dataset])

    def collect(self, dataset, partitions=None):
        return [cell for number in partitions or range(len(dataset)) for cell in dataset[number]()]

    def stream(self, dataset):
        return (cell for partition in dataset for cell in partition())


@contextmanager
def running(launch=None, spark=None):
    """In place of `session.running`."""
    with (
        tempfile.TemporaryDirectory(prefix="in-process-") as disk,
        mock.patch.dict("os.environ", SPARK_LOCAL_DIRS=disk),
        explaining_failures(),
        Engine(InProcessTransport()) as engine,
    ):
        yield engine
