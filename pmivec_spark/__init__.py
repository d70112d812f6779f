"""Word vectors whose inner product is pointwise mutual information: PMI(a, b) = ⟨v_a, v_b⟩.

The names in `__all__`, and those of `pmivec_spark.ml` and `pmivec_spark.lake`, are the public
interface. Every other module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pmivec_spark.errors import InputError, PmivecError, UnknownWordError
from pmivec_spark.version import __version__

if TYPE_CHECKING:
    from pmivec_spark.api.functions import count, fit, fold_in, train
    from pmivec_spark.api.model import Model, load

__all__ = [
    "InputError",
    "Model",
    "PmivecError",
    "UnknownWordError",
    "__version__",
    "count",
    "fit",
    "fold_in",
    "load",
    "train",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that reading a model never pays for importing Spark.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = ".api.model" if name in ("load", "Model") else ".api.functions"
    return getattr(import_module(home, __name__), name)
