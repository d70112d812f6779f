"""The time of a whole `train` on a shop's log as Parquet, against the same rows as CSV."""

import re
import statistics

import pandas as pd
from measure import PMIVEC, Results, arguments, measure, same_counts, work_folder

import pmivec_spark as pmivec

FLAGS = (
    "--column",
    "StockCode",
    "--group-by",
    "CustomerID",
    "--order-by",
    "InvoiceDate",
    "--preset",
    "items",
)
TURNS = 3


def write_logs(invoices, work):
    """Write the lines that have a customer in both formats. Returns the files by format, and their rows."""
    types = {"InvoiceNo": str, "StockCode": str, "CustomerID": "Int64"}
    lines = pd.read_csv(invoices, dtype=types, parse_dates=["InvoiceDate"]).dropna(subset="CustomerID")
    logs = {"Parquet": work / "log.parquet", "CSV": work / "log.csv"}
    lines.to_parquet(logs["Parquet"], index=False)
    lines.to_csv(logs["CSV"], index=False)
    return logs, len(lines)


def tokens_seconds(run):
    return float(re.search(r"tokens: done in ([\d.]+) s", run.log)[1])


def main():
    options = arguments(__doc__).parse_args()
    work = work_folder(options)
    results = Results()
    logs, row_count = write_logs(options.shared / "items" / "retail.csv.gz", work)

    # The formats take turns, so that a machine whose speed drifts favours neither.
    runs = {name: [] for name in logs}
    for turn in range(TURNS):
        for name, log in logs.items():
            runs[name].append(measure(*PMIVEC, "train", log, *FLAGS, "--out", work / f"{name}-{turn}"))

    seconds = {}
    cpu_seconds = {}
    for name, turns in runs.items():
        seconds[name] = statistics.median(run.seconds for run in turns)
        cpu_seconds[name] = statistics.median(run.cpu_seconds for run in turns)
        results.add(f"{row_count:,} rows as {name}: seconds", seconds[name])
        results.add(f"{name}: CPU seconds", cpu_seconds[name])
        results.add(f"{name}: seconds in the tokens stage", statistics.median(map(tokens_seconds, turns)))
    results.add("Time, Parquet over CSV", seconds["Parquet"] / seconds["CSV"], at_most=1.1)
    results.add("CPU time, Parquet over CSV", cpu_seconds["Parquet"] / cpu_seconds["CSV"])
    models = [pmivec.load(work / f"{name}-0") for name in logs]
    results.add("The two have the same counts", same_counts(*models), at_least=True)


if __name__ == "__main__":
    main()
