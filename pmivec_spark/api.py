"""Training from Python. Each function uses the active Spark session, or starts and stops its own.

Settings are the command line's, with underscores: `min_count=10`. They override the `config` file.
"""

from typing import Any, cast

from . import config as configuration
from .jobs import Data, Job, Path
from .model.queries import Model
from .progress import Progress


def _job(config: Path | None, quiet: bool, settings: dict[str, Any]) -> Job:
    return Job(configuration.given(config, settings), Progress(quiet), load=True)


def train(
    data: Data, out: Path, *, config: Path | None = None, quiet: bool = False, **settings: Any
) -> Model:
    """Train on a DataFrame, a path or a list of paths, and store the model in the folder `out`."""
    return cast(Model, _job(config, quiet, settings).train(data, out))


def count(data: Data, out: Path, *, config: Path | None = None, quiet: bool = False, **settings: Any) -> None:
    """The first half of `train`: store the vocabulary and the PMI table in `out`, for `fit`."""
    _job(config, quiet, settings).train(data, out, then_fit=False)


def fit(
    counts: Path, out: Path, *, config: Path | None = None, quiet: bool = False, **settings: Any
) -> Model:
    """The second half of `train`: fit a model to the tables in the folder `counts`."""
    return cast(Model, _job(config, quiet, settings).fit(counts, out))


def fold_in(
    model: Path, data: Data, out: Path, *, config: Path | None = None, quiet: bool = False, **settings: Any
) -> Model:
    """Store in `out` the model with vectors for the new words of `data`. Its own vectors stay as they are."""
    return cast(Model, _job(config, quiet, settings).fold_in(model, data, out))
