"""Two months of the shop's invoices under a scheduler, with all that goes wrong with a daily file."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
from measure import PMIVEC, Results, arguments, work_folder

import pmivec_spark as pmivec
from pmivec_spark.api.model import stored_in

FLAGS = (
    *("--keep", "45", "--half-life", "30d", "--column", "StockCode", "--group-by", "InvoiceNo"),
    *("--baskets", "--label", "Description", "--preset", "items", "--quiet"),
)
DAYS = [str(day.date()) for day in pd.date_range("2011-10-01", "2011-11-30")]
LATE, LATE_ARRIVES = "2011-10-11", "2011-10-13"
SENT_TWICE, ITS_ORIGINAL = "2011-10-19", "2011-10-18"
TRUNCATED = "2011-10-26"
ROLLED_BACK = "2011-11-03"
ERASED, ERASED_ON = "2011-11-10", "2011-11-15"


def run(*command):
    """The exit code, and the JSON that was printed."""
    done = subprocess.run([*PMIVEC, *map(str, command)], stdout=subprocess.PIPE, text=True)
    print(*command[:1], done.returncode, done.stdout.strip(), file=sys.stderr)
    return done.returncode, json.loads(done.stdout)


def deliver(day, files, folder):
    """Put in the folder what has come by this day's night."""
    if day == LATE_ARRIVES:
        (folder / f"{LATE}.csv").write_text(files[LATE])
    if day in files and day != LATE:
        text = files[ITS_ORIGINAL if day == SENT_TWICE else day]
        cut = text.index("\n", len(text) // 2) + 12 if day == TRUNCATED else None
        (folder / f"{day}.csv").write_text(text[:cut])


def expected(day, files, allow_empty):
    if day not in files or day == LATE:
        return (0, "empty") if allow_empty else (2, "bad input")
    return {SENT_TWICE: (3, "gated"), TRUNCATED: (2, "bad input")}.get(day, (0, "published"))


def schedule(lake, folder, files, flags):
    """Run every night, and a person's rollback and erasure. Returns whether each outcome was right."""

    def night(day):
        code, summary = run("nightly", lake, folder / "{date}.csv", "--date", day, *flags)
        return (code, summary["status"]), summary

    right = []
    for day in DAYS:
        deliver(day, files, folder)
        outcome, summary = night(day)
        came_late = [each["batch"] for each in summary.get("late", [])]
        right.append(
            outcome == expected(day, files, "--allow-empty" in flags)
            and summary["exit_code"] == outcome[0]
            and came_late == ([LATE] if day == LATE_ARRIVES else [])
        )
        if day == ROLLED_BACK:
            rollback = run("rollback", lake, "--to", summary["refresh"]["version"] - 1, "--json")[1]
            right.append(rollback["newer_batches"] == [day] and night(day)[0] == (0, "unchanged"))
            run("expire", lake, "--batch", day, "--json")
        if day == ERASED_ON:
            run("erase", lake, "--batch", ERASED, "--json")
            right.append(night(ERASED)[1]["ingest"]["status"] == "erased")
    return right


def counts_of(lake):
    model = pmivec.load(lake)
    table = stored_in(model).pmi_table().to_table().sort_by([("b", "ascending"), ("a", "ascending")])
    weights = np.array([table["weight"], table["undamped"]]) / model.info()["tables"]["weight_unit"]
    return model.words, table.select(["a", "b"]), weights


def main():
    parser = arguments(__doc__)
    parser.add_argument("--allow-empty", action="store_true", help="give the nights that flag")
    parser.add_argument("--master", default="local[*]")
    options = parser.parse_args()
    work, results = work_folder(options), Results()
    flags = (*FLAGS, "--master", options.master, *["--allow-empty"] * options.allow_empty)

    lines = pd.read_csv(options.shared / "items" / "retail.csv.gz", dtype=str)
    by_day = lines.groupby(lines.InvoiceDate.str[:10])
    files = {day: rows.to_csv(index=False) for day, rows in by_day if day in DAYS}
    for folder in ("invoices", "good"):
        (work / folder).mkdir()
    right = schedule(work / "lake", work / "invoices", files, flags)
    results.add(f"Wrong exit codes or summaries, of {len(right)}", right.count(False), at_most=0)

    for day in files.keys() - {SENT_TWICE, TRUNCATED, ROLLED_BACK, ERASED}:
        (work / "good" / f"{day}.csv").write_text(files[day])
    run("nightly", work / "new", work / "good" / "{date}.csv", "--from", DAYS[0], "--to", DAYS[-1], *flags)
    (words, pairs, weights), (new_words, new_pairs, new_weights) = map(
        counts_of, (work / "lake", work / "new")
    )
    same = words == new_words and pairs.equals(new_pairs)
    results.add(
        f"The same {len(words):,} items and {len(pairs):,} pairs as a new lake", int(same), at_least=1
    )
    if same:
        difference = float(np.abs(weights / new_weights - 1).max())
        results.add("Largest relative difference of a faded count", difference, at_most=1e-6)


if __name__ == "__main__":
    main()
