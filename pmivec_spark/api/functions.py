"""Training from Python. Each function uses the active Spark session, or starts and stops its own.

The functions share these arguments:

    data       a path, a list of paths, a list of token lists, or a table of Spark, pandas or Arrow
    out        the folder to write
    config     a TOML file of settings
    quiet      whether to show only warnings and errors
    settings   the command line's flags with underscores, such as `min_count=10`. They override `config`.
"""

from typing import Any

from pmivec_spark import config as configuration
from pmivec_spark.api.model import Model
from pmivec_spark.job import Data, Job
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.progress import Progress
from pmivec_spark.run import training_jobs
from pmivec_spark.storage.locations import PathLike


def train(
    data: Data, out: PathLike, *, config: PathLike | None = None, quiet: bool = False, **settings: Any
) -> Model:
    """Train on paths, token lists or a table, store the model in the folder `out`, and return it.

        model = pmivec.train("corpus/", "model", dim=200, min_count=10)

    Settings are the flags of `pmivec train`, with underscores. They override those of the TOML file `config`.
    """
    job = _make_job(config, quiet, settings)
    return _wrap(training_jobs.train(job, data, out))


def count(
    data: Data, out: PathLike, *, config: PathLike | None = None, quiet: bool = False, **settings: Any
) -> None:
    """Do the first half of `train`: store the vocabulary and the PMI table in `out`.

    `fit` can then try several settings on them without reading the data again.
    """
    job = _make_job(config, quiet, settings)
    training_jobs.count(job, data, out)


def fit(
    counts: PathLike, out: PathLike, *, config: PathLike | None = None, quiet: bool = False, **settings: Any
) -> Model:
    """Do the second half of `train`: fit a model to the tables that `count` or `train` left in `counts`."""
    job = _make_job(config, quiet, settings)
    return _wrap(training_jobs.fit(job, counts, out))


def fold_in(
    model: PathLike,
    data: Data,
    out: PathLike,
    *,
    config: PathLike | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Model:
    """Give vectors to the words of `data` that the stored `model` lacks, and store the result in `out`.

    The model's own vectors stay exactly as they are, so whatever was computed from them stays valid.
    """
    job = _make_job(config, quiet, settings)
    return _wrap(training_jobs.fold_in(job, model, data, out))


def _make_job(config: PathLike | None, quiet: bool, settings: dict[str, Any]) -> Job:
    return Job(configuration.given(config, settings), Progress(quiet), load=True)


def _wrap(stored: StoredModel | None) -> Model:
    assert stored is not None, "a job with `load` returns its model"
    return Model(stored)
