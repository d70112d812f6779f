"""Training from Python. Each function uses the active Spark session, or starts and stops its own.

Settings are the command line's, with underscores: `min_count=10`. They override the `config` file.
"""

from typing import Any

from pmivec_spark import config as configuration
from pmivec_spark.api.model import Model
from pmivec_spark.job import Data, Job
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.progress import Progress
from pmivec_spark.run import training_jobs
from pmivec_spark.storage.locations import PathLike


def _model(stored: StoredModel | None) -> Model:
    assert stored is not None
    return Model(stored)


def _job(config: PathLike | None, quiet: bool, settings: dict[str, Any]) -> Job:
    return Job(configuration.given(config, settings), Progress(quiet), load=True)


def train(
    data: Data, out: PathLike, *, config: PathLike | None = None, quiet: bool = False, **settings: Any
) -> Model:
    """Train on a DataFrame, a path or a list of paths, and store the model in the folder `out`."""
    return _model(training_jobs.train(_job(config, quiet, settings), data, out))


def count(
    data: Data, out: PathLike, *, config: PathLike | None = None, quiet: bool = False, **settings: Any
) -> None:
    """The first half of `train`: store the vocabulary and the PMI table in `out`, for `fit`."""
    training_jobs.count(_job(config, quiet, settings), data, out)


def fit(
    counts: PathLike, out: PathLike, *, config: PathLike | None = None, quiet: bool = False, **settings: Any
) -> Model:
    """The second half of `train`: fit a model to the tables in the folder `counts`."""
    return _model(training_jobs.fit(_job(config, quiet, settings), counts, out))


def fold_in(
    model: PathLike,
    data: Data,
    out: PathLike,
    *,
    config: PathLike | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Model:
    """Store in `out` the model with vectors for the new words of `data`. Its own vectors stay as they are."""
    return _model(training_jobs.fold_in(_job(config, quiet, settings), model, data, out))
