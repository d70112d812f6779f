"""What a run says on standard error: bars on a terminal, plain lines in a log, and a summary."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from tqdm import tqdm

from pmivec_spark.errors import escape_controls

# The figures that count what a run left out, each with the words that the summary has for it.
DROPPED = {
    "empty_rows": "null or empty rows",
    "weightless_rows": "rows with a null or zero weight",
    "faint_rows": "rows whose weight rounds to 0",
    "bad_rows": "bad rows",
    "duplicate_rows": "rows equal to another",
    "blank_tokens": "null or empty items",
    "itemless_rows": "rows with no item",
    "groupless_rows": "rows with no group",
    "untimed_rows": "rows with nothing in the --order-by column",
    "giant_rows": "rows of a group that dwarfs all others",
    "surplus_events": "events' pairs, past --max-group",
    "huge_baskets": "baskets' pairs, past --max-basket",
    "huge_steps": "steps' pairs, with more items at one time than --max-basket",
    "held_out_items": "items held out for `evaluate`",
    "unknown_items": "events whose item the model lacks",
    "repeated_items": "items repeated in a basket or at one time",
    "self_pairs": "pairs of a word with itself",
    "held_out_rows": "rows held out for `evaluate`",
    "hidden_files": "files whose names start with _ or a dot",
    "uncommitted_files": "files that their writer did not commit",
    "rare_words": "words outside the vocabulary",
    "rare_tokens": "occurrences of those words",
}
_BAR_FORMAT = "{desc:<10} {bar} {n_fmt}/{total_fmt} {unit} [{elapsed}]"
_REDRAW_SECONDS = 0.5


def size_names(figures: Mapping[str, int]) -> dict[str, str]:
    """Name the figures that give the input's size. For items, tokens are events and words are items."""
    names = {name: name for name in ("rows", "groups", "tokens", "words", "phrases", "pairs")}
    if "items" in figures:
        names["tokens"] = "events"
        names["words"] = "items"
    return names


def _describe_figures(figures: Mapping[str, int], names: Mapping[str, str]) -> list[str]:
    """Write each named figure that is not zero as a phrase, such as "1,200 rows"."""
    return [f"{figures[figure]:,} {name}" for figure, name in names.items() if figures.get(figure)]


def _describe_rule(group_count: int) -> str:
    if not group_count:
        return "the default, since there were too few groups to fit it to"
    return f"fitted to {group_count:,} groups"


class Progress:
    """Reports a run's stages as they go, and records in `seconds` how long each one took."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet
        self.seconds: dict[str, float] = {}
        # Once Spark is running, the job replaces this with a function that gives (finished, all) tasks.
        self.task_counts: Callable[[], tuple[int, int]] = lambda: (0, 0)
        self._draws_bars = not quiet and sys.stderr.isatty()
        self._bar: Any = None
        self._run_started = time.perf_counter()
        self._pass_started = self._run_started

    def say(self, line: str) -> None:
        if not self.quiet:
            tqdm.write(escape_controls(line), file=sys.stderr)
            sys.stderr.flush()

    def warn(self, line: str) -> None:
        """Print a warning, even in a quiet run."""
        tqdm.write(f"warning: {escape_controls(line)}", file=sys.stderr)

    @contextmanager
    def stage(self, name: str, passes: bool = False) -> Iterator[None]:
        """Time a stage and draw its bar, which counts Spark's tasks or, with `passes`, the fit's passes."""
        started = time.perf_counter()
        self._pass_started = started
        unit = "passes" if passes else "tasks"
        self._bar = tqdm(
            desc=name, unit=unit, bar_format=_BAR_FORMAT, leave=False, disable=not self._draws_bars
        )
        ended = threading.Event()
        redrawer = threading.Thread(target=self._redraw_until, args=(ended, passes), daemon=True)
        with self._bar:
            redrawer.start()
            try:
                yield
            finally:
                ended.set()
                redrawer.join()

        elapsed = time.perf_counter() - started
        self.seconds[name] = round(self.seconds.get(name, 0) + elapsed, 2)
        self.say(f"{name}: done in {elapsed:.1f} s")

    def _redraw_until(self, ended: threading.Event, counts_passes: bool) -> None:
        while self._draws_bars and not ended.wait(_REDRAW_SECONDS):
            if not counts_passes:
                self._update_task_counts()
            self._bar.refresh()

    def _update_task_counts(self) -> None:
        # If Spark has died, the stage itself reports that.
        with suppress(Exception):
            finished, total = self.task_counts()
            if total:
                self._bar.n = finished
                self._bar.total = total

    def report_pass(self, number: int, end: int | None, loss: float, imbalance: float) -> None:
        """Report a finished pass. `end` is the number of the last pass, if that is known yet."""
        now = time.perf_counter()
        elapsed = now - self._pass_started
        self._pass_started = now
        self._bar.n = number
        self._bar.total = end
        self.say(f"pass {number}: loss {loss:.6f} ({elapsed:.1f} s, slowest task {imbalance:.2f}× the mean)")

    def summarize(self, headline: str, figures: Mapping[str, int]) -> None:
        """Print what the run read, what it left out, and where its time went."""
        names = size_names(figures)
        sizes = _describe_figures(figures, names)
        dropped = _describe_figures(figures, DROPPED)
        times = [f"{stage} {seconds:.1f} s" for stage, seconds in self.seconds.items()]
        times.append(f"in all {time.perf_counter() - self._run_started:.1f} s")

        self.say(headline)
        self.say(f"  input:   {', '.join(sizes) or 'nothing'}")
        self.say(f"  dropped: {'; '.join(dropped) or 'nothing'}")
        if figures.get("zero_vectors"):
            unpaired = f"{figures['zero_vectors']:,} {names['words']}"
            self.say(f"  note:    {unpaired} have no pair to go by, and a vector of zeros")
        if figures.get("new_items"):
            self.say(
                f"  note:    {figures['new_items']:,} new items have vectors from their attributes alone"
            )
        if figures.get("repeat_share"):
            share = f"{100 * figures['repeat_share']:.3g}%"
            self.say(f"  repeats: {share} of the events are of an item that their group had had before")
        if "rule_groups" in figures:
            self.say(f"  rule:    {_describe_rule(figures['rule_groups'])}")
        self.say(f"  time:    {', '.join(times)}")
