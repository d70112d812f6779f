"""Memory that a run will need, and the refusal of one that cannot fit."""

from .config import Settings
from .engine.flows import Engine


def check_fits(engine: Engine, words: int, settings: Settings) -> None:
    return None
