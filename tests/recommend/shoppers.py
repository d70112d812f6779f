"""A generated grocer's log, which is large enough for the rule to be fitted to it.

There are 10 aisles of 20 items, such as a3-07. Each customer shops in one aisle, has three staples there, and
comes on ten days. A visit has each staple with a chance of 0.6, and one other item of the aisle.
"""

import datetime as dt

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FLAGS = {"column": "item", "group_by": "user", "order_by": "time", "preset": "items"}
FIT = {"dim": 12}
STAPLE_CHANCE = 0.6
FIRST_DAY = dt.datetime(2026, 1, 1)


def item_of(aisle, shelf):
    return f"a{aisle}-{shelf:02}"


def visits_of(user):
    """The customer's staples, and the items of each visit."""
    random = np.random.default_rng(user)
    staples = [item_of(user % 10, shelf) for shelf in random.choice(20, 3, replace=False)]
    visits = []
    for _ in range(10):
        items = {item for item in staples if random.random() < STAPLE_CHANCE}
        visits.append(sorted(items | {item_of(user % 10, random.integers(20))}))
    return staples, visits


def items_of(visits):
    return [item for visit in visits for item in visit]


def events_of(users):
    """A customer comes every ninth day, and has an invoice for each visit."""
    return [
        {
            "user": user,
            "invoice": f"{user}-{number}",
            "item": item,
            "time": FIRST_DAY + dt.timedelta(days=9 * number + user % 9),
        }
        for user in users
        for number, visit in enumerate(visits_of(user)[1])
        for item in visit
    ]


def write(path, rows):
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


def products(shelves=range(22)):
    """The items on the shelves 20 and 21 were never sold."""
    return [
        {"item": item_of(aisle, shelf), "aisle": f"Aisle {aisle}", "name": f"Thing {shelf} of kind{aisle}"}
        for aisle in range(10)
        for shelf in shelves
    ]
