"""A nightly job on a folder of daily files, for the tests of a lake under a scheduler."""

import reference
from helpers import stored_weights, topic_rows, write_rows

import pmivec_spark as pmivec
from pmivec_spark.lake import Lake

FIT = {"dim": 6, "passes": 2, "min_count": 1}
FIT_FLAGS = ("--dim", 6, "--passes", 2, "--min-count", 1)
# Models this small and this briefly fitted move a lot, so these flags keep the gate to judging batches.
FLAGS = (*FIT_FLAGS, "--max-drift", 9, "--max-loss-rise", 9)
DEFAULT_WINDOW = 6


def date(day):
    return f"2026-01-{day:02}"


def dates(*days):
    return [date(day) for day in days]


def rows_of(*days):
    """The rows that arrive on these days."""
    return [row for day in days for row in topic_rows(150, day)]


def batch_names(summaries):
    return [summary["batch"] for summary in summaries]


def assert_counts(path, rows):
    """The current model's pair counts are exactly those of a plain count of the rows."""
    assert stored_weights(pmivec.load(path)) == reference.pair_weights(rows, DEFAULT_WINDOW)


class Job:
    """A lake, and a folder with a file of text for each day of January."""

    def __init__(self, cli, folder):
        self.cli = cli
        self.folder = folder
        self.pattern = folder / "days/{date}.txt"
        self.path = folder / "lake"
        self.lake = Lake(self.path)

    def file(self, day):
        return self.folder / f"days/{date(day)}.txt"

    def arrive(self, *days):
        for day in days:
            write_rows(self.file(day), rows_of(day))

    def run(self, *flags):
        said = self.cli.run("nightly", self.path, self.pattern, *FLAGS, *flags)
        assert said.code == said.json["exit_code"]
        return said

    def night(self, day, *flags):
        return self.run("--date", date(day), *flags)

    def backfill(self, first_day, last_day, *flags):
        return self.run("--from", date(first_day), "--to", date(last_day), *flags)

    def gaps(self):
        """Each gap's status, by its day of the month."""
        return {int(gap["date"][-2:]): gap["status"] for gap in self.lake.history()["gaps"]}

    def assert_counts(self, *days):
        assert_counts(self.path, rows_of(*days))
