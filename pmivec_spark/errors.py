"""The errors that users see. Each message is one line that names the cause and the cure."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class PmivecError(Exception):
    """A run that could not be finished."""

    exit_code = 1


class InputError(PmivecError, ValueError):
    """A mistake in the input, the settings or the query."""

    exit_code = 2


class UnknownWordError(InputError, KeyError):
    """A query word that the model does not have."""

    def __str__(self) -> str:  # KeyError would put the message in quotes
        return str(self.args[0])


class DivergedError(PmivecError):
    """A fit whose numbers stopped being finite."""


class BusyError(PmivecError):
    """Another run is writing to the same place. Trying again later is safe."""


class GateError(PmivecError):
    """A lake's new model was not published, because it looked wrong."""


def did_you_mean(name: str, known: Iterable[str], most: int = 1) -> str:
    near = get_close_matches(name, list(known), n=most)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""


def require(module: str, extra: str) -> ModuleType:
    """Import a package that comes with one of our extras."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the package {module.partition('.')[0]}. Install pmivec's '{extra}' extra: "
            f"pip install '.[{extra}]' in the checkout."
        ) from error
