"""The shop's invoices as a lake of months: what the gate stops, and what fading is worth."""

import shutil
import sys
from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa
from lake import one_session
from measure import Results, arguments, work_folder

import pmivec_spark as pmivec
from pmivec_spark.api.model import stored_in
from pmivec_spark.evaluate.holdout_cases import score_cases
from pmivec_spark.lake import GateError, Lake
from pmivec_spark.read.holding_out import single_item_cases

LOG = {"column": "StockCode", "group_by": "InvoiceNo", "baskets": True, "preset": "items"}
LAKES = {"--keep 2": {"keep": 2}, "every month": {}, "--half-life 30d": {"half_life": "30d"}}
SPOILED_MONTHS = (1, 2, 5, 8, 10, 11)


def spoiled(month, codes):
    swapped = dict(zip(codes, np.random.default_rng(0).permutation(codes), strict=True))
    return {
        "cut to 3 rows": month[:3],
        "cut to a tenth": month[: len(month) // 10],
        "cut to a third": month[: len(month) // 3],
        "with every row twice": pd.concat([month, month]),
        "with every invoice twice": pd.concat([month, month.assign(InvoiceNo="again " + month.InvoiceNo)]),
        "with new ids": month.assign(StockCode="new " + month.StockCode),
        "with ids swapped": month.assign(StockCode=month.StockCode.map(swapped)),
    }


def passes(path, rows, date, **settings):
    rows.to_parquet(file := path.parent / "month.parquet", index=False)
    try:
        return Lake(path, quiet=True).nightly(file, date, **LOG, **settings)["status"] == "published"
    except GateError as error:
        print(error, file=sys.stderr)
        return False


def hit_rate(path, month):
    random = np.random.default_rng(1)
    baskets = [
        random.permutation(own).tolist()
        for own in month.groupby("InvoiceNo").StockCode.unique()
        if len(own) > 1
    ]
    cases = single_item_cases(pa.array(row[:-1] for row in baskets), pa.array(row[-1] for row in baskets))
    return score_cases(stored_in(pmivec.load(path)), cases)["recommend"]["hr"]


def main():
    work, results = work_folder(options := arguments(__doc__).parse_args()), Results()
    lines = pd.read_csv(options.shared / "items" / "retail.csv.gz", dtype=str)
    months = [
        (f"{name}-01", own[["InvoiceNo", "StockCode"]])
        for name, own in lines.groupby(lines.InvoiceDate.str[:7])
    ]
    through = defaultdict(list)
    with one_session():
        for number, (name, settings) in enumerate(LAKES.items()):
            path, gated, rates = work / f"lake{number}", 0, []
            for place, (date, month) in enumerate(months):
                rates += [hit_rate(path, month)] if place else []
                if "keep" in settings and place in SPOILED_MONTHS:
                    for kind, rows in spoiled(month, lines.StockCode.unique()).items():
                        copy = shutil.copytree(path, work / "copy")
                        through[kind].append(passes(copy, rows, date, **settings))
                        shutil.rmtree(copy)
                gated += not passes(path, month, date, **settings)
            print(
                *Lake(path).history()["measures"],
                *Lake(path).history()["versions"],
                rates,
                dict(through),
                sep="\n",
                file=sys.stderr,
            )
            results.add(f"{name}: clean months gated, of {len(months)}", gated, at_most=0)
            results.add(f"{name}: next month's HR@10, the mean of {len(rates)}", float(np.mean(rates)))
    for kind, own in through.items():
        results.add(f"Months {kind} that got through, of {len(own)}", sum(own), at_most=0)


if __name__ == "__main__":
    main()
