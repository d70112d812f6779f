"""The two ways of preparing an evaluation that need Spark: training on a log, and fetching held-out rows."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pmivec_spark.job import Job
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.read import held_out_files
from pmivec_spark.run.fetching import fetch_rows
from pmivec_spark.run.training_jobs import retrained


@contextmanager
def train_on_log(job: Job, model: StoredModel, log: list[str], customer: str | None) -> Iterator[StoredModel]:
    """Train a temporary model like this one, with the end of the log held out.

    With a column of `customer`s, its cases are theirs, whatever the groups that it was trained on.
    """
    with tempfile.TemporaryDirectory(prefix="pmivec-") as folder:
        yield retrained(job, model, log, f"file://{folder}/model", customer)


@contextmanager
def fetch_held_out(job: Job, model: StoredModel, inputs: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Give a temporary file of the held-out rows, and the settings that name its columns."""
    settings = held_out_files.settings_for_spark(model.settings, job.chosen)
    # A sample's size is only estimated, so half the limit is asked for.
    with fetch_rows(job, settings, inputs, held_out_files.MAX_BYTES // 2) as rows:
        if rows.share < 1:
            job.progress.warn(f"The held-out data is large, so {rows.share:.1%} of its rows were drawn.")
        yield rows.path, held_out_files.layout_of(rows.settings)
