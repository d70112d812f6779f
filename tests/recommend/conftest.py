"""The logs of ladders.py and shoppers.py, and the folders of their models. No test may change them."""

import pytest
import shoppers
from ladders import FIT, LOG, write_log

import pmivec_spark as pmivec


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    return write_log(tmp_path_factory.mktemp("ladders") / "log.csv")


@pytest.fixture(scope="session")
def clicks(log):
    """A model that takes each user's events as a sequence."""
    pmivec.train(log, log.parent / "clicks", **LOG, **FIT)
    return log.parent / "clicks"


@pytest.fixture(scope="session")
def shop(log):
    """A model that takes each user's events as a basket."""
    pmivec.train(log, log.parent / "shop", **LOG, **FIT, baskets=True)
    return log.parent / "shop"


@pytest.fixture(scope="session")
def groceries(tmp_path_factory):
    return shoppers.write(tmp_path_factory.mktemp("shoppers") / "log.parquet", shoppers.events_of(range(800)))


@pytest.fixture(scope="session")
def grocer(groceries):
    """A model whose rule was fitted."""
    pmivec.train(groceries, groceries.parent / "grocer", **shoppers.FLAGS, **shoppers.FIT)
    return groceries.parent / "grocer"
