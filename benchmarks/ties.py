"""The invoices by customer and date, where most events share their time: do the items' ids change a score?"""

import json

import numpy as np
import pandas as pd
from measure import PMIVEC, Results, arguments, measure, work_folder

LOG = ("--column", "item", "--group-by", "user", "--order-by", "time", "--preset", "items")


def scores(events, folder):
    folder.mkdir()
    events.to_csv(folder / "log.csv", index=False)
    measure(*PMIVEC, "train", folder / "log.csv", *LOG, "--hold-out-last", "--out", folder / "model")
    return json.loads(measure(*PMIVEC, "evaluate", folder / "model", "--json").output)["recommendations"]


def main():
    options = arguments(__doc__).parse_args()
    work, results, random = work_folder(options), Results(), np.random.default_rng(0)
    lines = pd.read_csv(options.shared / "items" / "retail.csv.gz", dtype=str).dropna(subset="CustomerID")
    events = pd.DataFrame(
        {"user": lines.CustomerID, "item": lines.StockCode, "time": lines.InvoiceDate.str[:10]}
    )

    ids = events.item.unique()
    renamed = events.assign(item=events.item.map(dict(zip(ids, random.permutation(ids), strict=True))))
    noise = events.assign(item=random.choice(ids, len(events)))
    logs = {"The shop's ids": events, "Ids renamed at random": renamed, "Items drawn at random": noise}
    for number, (name, log) in enumerate(logs.items()):
        found = scores(log, work / str(number))
        for ranker in ("recommend", "popularity"):
            results.add(
                f"{name}: {ranker}, HR@10 of {found['trials']:,} customers", round(found[ranker]["hr"], 4)
            )


if __name__ == "__main__":
    main()
