"""The event log that the tests of items share.

Each of 400 users climbs one of four ladders of 12 items, such as SKU-A00 to SKU-A11, a rung or two at a
time. So the next item is nearly certain, and no pair joins two ladders.
"""

import datetime as dt

import numpy as np

from pmivec_spark.api.model import stored_in

FIT = {"dim": 8, "passes": 6}
LOG = {
    "column": "sku",
    "group_by": "user",
    "order_by": "time",
    "label": "name",
    "preset": "items",
    "window": 3,
}
LOG_FLAGS = [word for name, value in LOG.items() for word in (f"--{name.replace('_', '-')}", value)]


def _climb():
    random = np.random.default_rng(0)
    starts = random.integers(12, size=(400, 1))
    strides = random.choice([1, 1, 1, 2], (400, 5))
    rungs = (starts + strides.cumsum(axis=1)) % 12
    return [[f"SKU-{'ABCD'[user % 4]}{rung:02}" for rung in row] for user, row in enumerate(rungs)]


def _shuffled_events(histories):
    """User n starts n hours into 2026, and takes a step a minute. Only the odd users' prices are above 0."""
    events = [
        {
            "user": f"{user:04}",
            "sku": sku,
            "time": dt.datetime(2026, 1, 1) + dt.timedelta(hours=user, minutes=step),
            "name": f"<b>Rung</b> {sku[-3:]}",
            "price": 0.5 if user % 2 else 0.0,
        }
        for user, history in enumerate(histories)
        for step, sku in enumerate(history)
    ]
    order = np.random.default_rng(0).permutation(len(events))
    return [events[place] for place in order]


HISTORIES = _climb()
EVENTS = _shuffled_events(HISTORIES)


def write_log(path, events=EVENTS):
    """Write the events as a spreadsheet would: with a title, semicolons, and a last row that has no user."""
    rows = ["{user};{sku};{time:%d/%m/%Y %H:%M};{name};{price:g}".format(**event) for event in events]
    lines = ["\ufeffOrders", "User;SKU;Time;Name;Price", *rows, ";SKU-A00;;;"]
    path.write_text("\r\n".join(lines), encoding="utf-8")
    return path


def stored_item_weights(model):
    """The model's PMI table as {(a, b): (weight, second weight)}, with each pair in both orders."""
    weights = {}
    for row in stored_in(model).pmi_table().to_table().to_pylist():
        a = model.words[row["a"]]
        b = model.words[row["b"]]
        if "undamped" in row:
            weights[a, b] = weights[b, a] = row["weight"], row["undamped"]
        else:
            weights[a, b] = row["weight"], row["forward"]
            weights[b, a] = row["weight"], row["weight"] - row["forward"]
    return weights
