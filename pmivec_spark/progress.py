"""What a run says on standard error: bars on a terminal, plain lines in a log, and a summary."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from tqdm import tqdm

from pmivec_spark.errors import escaped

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


def size_names(figures: Mapping[str, int]) -> dict[str, str]:
    names = {name: name for name in ("rows", "groups", "tokens", "words", "phrases", "pairs")}
    return names | ({"tokens": "events", "words": "items"} if "items" in figures else {})


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self.quiet, self.bars = quiet, not quiet and sys.stderr.isatty()
        self.seconds: dict[str, float] = {}
        self.task_counts: Callable[[], tuple[int, int]] = lambda: (0, 0)
        self._bar: Any = None
        self._started = self._pass_started = time.perf_counter()

    def say(self, line: str) -> None:
        if not self.quiet:
            tqdm.write(escaped(line), file=sys.stderr)
            sys.stderr.flush()

    def warn(self, line: str) -> None:
        tqdm.write(f"warning: {escaped(line)}", file=sys.stderr)

    @contextmanager
    def stage(self, name: str, passes: bool = False) -> Iterator[None]:
        """The bar counts Spark's tasks, or the calls of `passed`."""
        started = self._pass_started = time.perf_counter()
        ended = threading.Event()
        layout = "{desc:<10} {bar} {n_fmt}/{total_fmt} {unit} [{elapsed}]"
        unit = "passes" if passes else "tasks"
        with tqdm(desc=name, unit=unit, bar_format=layout, leave=False, disable=not self.bars) as self._bar:
            watcher = threading.Thread(target=self._watch, args=(ended, passes), daemon=True)
            watcher.start()
            try:
                yield
            finally:
                ended.set()
                watcher.join()
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - started, 2)
        self.say(f"{name}: done in {time.perf_counter() - started:.1f} s")

    def _watch(self, ended: threading.Event, passes: bool) -> None:
        while self.bars and not ended.wait(0.5):
            with suppress(Exception):  # the stage itself reports a dead Spark
                done, tasks = (0, 0) if passes else self.task_counts()
                if tasks:
                    self._bar.n, self._bar.total = done, tasks
            self._bar.refresh()

    def passed(self, number: int, end: int | None, loss: float, imbalance: float) -> None:
        now = time.perf_counter()
        took, self._pass_started = now - self._pass_started, now
        self._bar.n, self._bar.total = number, end
        self.say(f"pass {number}: loss {loss:.6f} ({took:.1f} s, slowest task {imbalance:.2f}× the mean)")

    def summarize(self, headline: str, figures: Mapping[str, int]) -> None:
        sizes = [
            f"{figures[name]:,} {what}" for name, what in size_names(figures).items() if figures.get(name)
        ]
        dropped = [f"{figures[name]:,} {what}" for name, what in DROPPED.items() if figures.get(name)]
        times = [f"{name} {seconds:.1f} s" for name, seconds in self.seconds.items()]
        self.say(headline)
        self.say(f"  input:   {', '.join(sizes) or 'nothing'}")
        self.say(f"  dropped: {'; '.join(dropped) or 'nothing'}")
        if figures.get("zero_vectors"):
            lone = f"{figures['zero_vectors']:,} {size_names(figures)['words']}"
            self.say(f"  note:    {lone} have no pair to go by, and a vector of zeros")
        self.say(f"  time:    {', '.join([*times, f'in all {time.perf_counter() - self._started:.1f} s'])}")
