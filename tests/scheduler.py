"""A nightly job on a folder of daily files, for the tests of a lake under a scheduler."""

import reference
from helpers import stored_weights, topic_rows, write_rows

import pmivec_spark as pmivec
from pmivec_spark.lake import Lake

FIT = {"dim": 6, "passes": 2, "min_count": 1}
FLAGS = ("--dim", 6, "--passes", 2, "--min-count", 1, "--max-drift", 9, "--max-loss-rise", 9)


def date(number):
    return f"2026-01-{number:02}"


class Job:
    """A lake, and a folder with a file of text for each day."""

    def __init__(self, cli, folder):
        self.cli, self.folder, self.path = cli, folder, folder / "lake"
        self.lake = Lake(self.path)

    def file(self, number):
        return self.folder / f"days/{date(number)}.txt"

    def arrive(self, *numbers):
        for number in numbers:
            write_rows(self.file(number), topic_rows(150, number))

    def night(self, number, *flags):
        said = self.cli.run(
            "nightly", self.path, self.folder / "days/{date}.txt", "--date", date(number), *FLAGS, *flags
        )
        assert said.code == said.json["exit_code"]
        return said

    def gaps(self):
        return {int(gap["date"][-2:]): gap["status"] for gap in self.lake.history()["gaps"]}

    def assert_counts(self, *numbers):
        rows = [row for number in numbers for row in topic_rows(150, number)]
        assert stored_weights(pmivec.load(self.path)) == reference.pair_weights(rows, 6)
