"""What only a whole log can tell about its events: what its times mean, and which groups are giants.

Each batch gives a `LogSurvey`. From their sum the driver decides the `LogRules`, which the tasks apply.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pmivec_spark.config import Settings
from pmivec_spark.counting.chunks import Chunk, CountedPairs
from pmivec_spark.read.events import grouping
from pmivec_spark.read.events.giant_groups import GroupSizes, LargeGroups, find_giants, largest_groups
from pmivec_spark.read.events.grouping import Events
from pmivec_spark.read.events.logs import Log, cutoff_of, parse
from pmivec_spark.read.events.time_numbers import Kind
from pmivec_spark.read.events.timeline import Timeline, TimeSurvey, decide_timeline
from pmivec_spark.read.events.times import NUMBER, SECONDS_PER_DAY, Times
from pmivec_spark.read.formats.parsing import Rows
from pmivec_spark.read.notices import WARNING


@dataclass
class LogSurvey:
    event_count: int = 0
    # This has a survey for each place in --order-by.
    times: dict[int, TimeSurvey] = field(default_factory=dict)
    large_groups: LargeGroups = field(default_factory=LargeGroups)

    @classmethod
    def of(cls, log: Log) -> "LogSurvey":
        times = {place: TimeSurvey.of(column) for place, column in enumerate(log.order_columns())}
        return cls(log.event_count, times, log.large_groups)

    @classmethod
    def total(cls, surveys: Iterable["LogSurvey"]) -> "LogSurvey":
        total = cls()
        for survey in surveys:
            total.event_count += survey.event_count
            total.large_groups.add(survey.large_groups)
            for place, times in survey.times.items():
                total.times.setdefault(place, TimeSurvey()).add(times)
        return total


class LogRules(NamedTuple):
    # This has a timeline for each column of --order-by.
    timelines: list[Timeline]
    needs_times: bool
    # Whether the first column has the date and the second the time of day, and pauses are measured by both.
    joins_date_and_time: bool
    # This has each giant's hash, with the warning that names it.
    giants: dict[int, str]

    @classmethod
    def decide(
        cls,
        survey: LogSurvey,
        settings: Settings,
        count_groups: Callable[[], GroupSizes],
        guess: bool = False,
    ) -> "LogRules":
        """`count_groups` gives the `largest_groups` if needed. See `decide_calendar` for `guess`."""
        reading = settings.input
        surveys = [survey.times.get(place, TimeSurvey()) for place in range(len(reading.order_columns))]
        timelines = [decide_timeline(times, settings, place, guess) for place, times in enumerate(surveys)]
        joins_date_and_time = settings.needs_clock and len(surveys) > 1 and _has_no_dates(surveys[1])

        giants = {}
        large_groups = survey.large_groups
        if not reading.keep_giant_groups and large_groups.may_have_giant(survey.event_count):
            giants = find_giants(
                count_groups(), large_groups.names, survey.event_count, str(reading.group_by)
            )
        return cls(timelines, settings.needs_times, joins_date_and_time, giants)

    @property
    def placeholder_count(self) -> int:
        """How many events lack a time that they need, because their first column has a placeholder."""
        return self.timelines[0].placeholder_count if self.timelines and self.needs_times else 0

    def apply(self, log: Log) -> tuple[Events, Chunk]:
        """The batch's events with their complete times, and a chunk that counts those which were left out."""
        events, has_time = self._with_times(log)
        tally: Counter[str] = Counter()
        is_kept = np.ones(log.event_count, bool)
        if self.needs_times:
            tally["untimed_rows"] = int((~has_time).sum())
            is_kept &= has_time
        for group_hash, warning in self.giants.items():
            is_in_giant = is_kept & (events.group == np.uint64(group_hash))
            tally["giant_rows"] += int(is_in_giant.sum())
            tally[WARNING + warning] = 1
            is_kept &= ~is_in_giant
        return events if is_kept.all() else events.take(is_kept), CountedPairs.empty(tally=+tally)

    def _with_times(self, log: Log) -> tuple[Events, np.ndarray]:
        """The events, and a mask of those that have a value in each column of --order-by."""
        has_time = np.ones(log.event_count, bool)
        if not self.timelines:
            return log.events, has_time
        columns = []
        for timeline, times in zip(self.timelines, log.order_columns(), strict=True):
            complete, is_present = timeline.complete(times)
            columns.append(complete)
            has_time &= is_present

        first, *others = columns
        if self.joins_date_and_time:
            _add_times_of_day(first, log.order_columns()[1])
        keys = [key for times in others for key in (times.seconds, times.nanos)]
        tiebreaks = np.column_stack(keys) if keys else None
        return log.events._replace(seconds=first.seconds, nanos=first.nanos, tiebreaks=tiebreaks), has_time


def _has_no_dates(survey: TimeSurvey) -> bool:
    """A time of day alone, such as 14:30, was parsed as one on 1970-01-01."""
    return set(survey.kinds) == {Kind.PLACEHOLDER} and not survey.date_codes


def _add_times_of_day(dates: Times, times_of_day: Times) -> None:
    """This is done in place, and only for a date that has no time of day of its own."""
    rows = (dates.seconds % SECONDS_PER_DAY == 0) & (times_of_day.date_codes != NUMBER)
    dates.seconds[rows] += times_of_day.seconds[rows] % SECONDS_PER_DAY
    dates.nanos[rows] = times_of_day.nanos[rows]


def chunks_in_process(
    rows: Iterable[Rows], settings: Settings, shares: int = 1, guess: bool = False
) -> list[list[Chunk]]:
    """Group a log in this process, as `events_stage.chunks_of` does on Spark.

    The groups are divided into `shares`, and the result has the chunks of each share. See `decide_calendar`
    for `guess`.
    """
    chunks_by_share: list[list[Chunk]] = [[] for _ in range(shares)]
    logs = [parse(batch, source, settings) for batch, source in rows]
    if not logs:
        return chunks_by_share

    def count_groups() -> GroupSizes:
        return largest_groups(GroupSizes.of(log.events.group) for log in logs)

    rules = LogRules.decide(LogSurvey.total(map(LogSurvey.of, logs)), settings, count_groups, guess)
    parts = []
    for log in logs:
        events, dropped = rules.apply(log)
        parts.append(events)
        chunks_by_share[0] += [log.tally_chunk, dropped]

    for share, untrimmed in grouping.concatenate(parts).by_shard(shares):
        events, left_out = grouping.trim_long_groups(untrimmed, settings)
        if left_out is not None:
            chunks_by_share[share].append(left_out)
        chunks_by_share[share].append(grouping.to_chunk(events, settings, cutoff_of(settings)))
    return chunks_by_share
