"""Training from Python. Each function uses the active Spark session, or starts and stops its own.

Settings are the command line's, with underscores: `min_count=10`. They override the `config` file.
"""

from typing import Any

from . import config as configuration
from .model.queries import Model
from .model.stored import StoredModel
from .progress import Progress
from .run import tables, training
from .run.job import Data, Job
from .storage.locations import PathLike


def _model(stored: StoredModel | None) -> Model:
    assert stored is not None
    return Model(stored)


def _job(config: PathLike | None, quiet: bool, settings: dict[str, Any]) -> Job:
    return Job(configuration.given(config, settings), Progress(quiet), load=True)


def train(
    data: Data, out: PathLike, *, config: PathLike | None = None, quiet: bool = False, **settings: Any
) -> Model:
    """Train on a DataFrame, a path or a list of paths, and store the model in the folder `out`."""
    return _model(training.train(_job(config, quiet, settings), data, out))


def count(
    data: Data, out: PathLike, *, config: PathLike | None = None, quiet: bool = False, **settings: Any
) -> None:
    """The first half of `train`: store the vocabulary and the PMI table in `out`, for `fit`."""
    training.count(_job(config, quiet, settings), data, out)


def fit(
    counts: PathLike, out: PathLike, *, config: PathLike | None = None, quiet: bool = False, **settings: Any
) -> Model:
    """The second half of `train`: fit a model to the tables in the folder `counts`."""
    return _model(training.fit(_job(config, quiet, settings), counts, out))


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
    return _model(training.fold_in(_job(config, quiet, settings), model, data, out))


def export_table(model: StoredModel, name: str) -> None:
    """For `Model.export`."""
    tables.export_table(Job({}, Progress(quiet=True)), model, None, name)
