"""Judging the input by its tally: refusing what cannot be trained on, and warning of what looks misread.

A *tally* is a `Counter` that travels with each chunk, and that the driver adds up. Most keys name a figure,
such as "rows" or "empty_rows". The others are *notes*: a prefix from `notices.py`, and then any text.
"""

from collections import Counter
from collections.abc import Iterator

from pmivec_spark.config import CountSettings, InputSettings, Settings
from pmivec_spark.errors import InputError, NoInputError
from pmivec_spark.progress import Progress
from pmivec_spark.read.ids import refuse_mixed_spellings
from pmivec_spark.read.input_checks import CLAUSE_PATTERNS
from pmivec_spark.read.notices import CHECKED, COMPLAINT, MARKUP, PREFIXES, REPEATED, SKIPPED, WARNING

# For each prefix, this has the count of each text that followed it.
Notes = dict[str, dict[str, int]]

_BAD_ROWS_SHOWN = 3
# The sum of all weights must stay clear of the end of int64.
_MAX_TOTAL_WEIGHT = 2**62
# If no row was usable, the first of these figures that is not 0 gives the reason.
_WHY_EMPTY = {
    "bad_rows": "is bad or empty",
    "faint_rows": "has a weight under 0.0005, which rounds to 0, or is empty",
    "groupless_rows": "lacks an item, a group or a time",
    "untimed_rows": "lacks an item, a group or a time",
    "itemless_rows": "lacks an item",
    "self_pairs": "pairs a word with itself, or is empty",
    "weightless_rows": "has a weight of 0 or null, or is empty",
}
_CURES_FOR_EMPTY = {
    "bad_rows": "Check --input-format and --encoding",
    "faint_rows": "Multiply the weights by a constant",
}
_EVENTS_WITHOUT_PAIRS = ("untimed_rows", "groupless_rows", "itemless_rows", "surplus_events")


def pop_notes(tally: Counter[str]) -> Notes:
    """Remove the notes from a tally, so that only figures are left, and return them."""
    notes: Notes = {}
    for prefix in PREFIXES:
        keys = sorted(key for key in tally if key.startswith(prefix))
        notes[prefix] = {key.removeprefix(prefix): tally.pop(key) for key in keys}
    return notes


def check_tally(tally: Counter[str], settings: Settings, progress: Progress) -> None:
    """Refuse input that holds nothing or too much, and warn of input that looks misread.

    This removes the tally's notes.
    """
    notes = pop_notes(tally)
    for warning in _warnings(tally, notes, settings.input):
        progress.warn(warning)

    refuse_mixed_spellings(notes)

    # A complaint is a reader's own account of why its rows are empty.
    complaint = next(iter(notes[COMPLAINT]), None)
    if _is_empty(tally):
        error_type = InputError if tally["rows"] else NoInputError
        raise error_type(complaint or _explain_empty(tally))
    if complaint:
        progress.warn(f"Rows were skipped as empty: {complaint}")

    if tally["weight_bound"] >= _MAX_TOTAL_WEIGHT:
        raise InputError("The weights add up to more than 64-bit counts can hold. Divide them by a constant.")
    language = _unsegmented_language(tally, notes)
    if language:
        _report_unsegmented(language, settings.counts, progress)


def explain_lone_items(tally: Counter[str], settings: Settings) -> str | None:
    """Why a log's groups make no pair, if that is because each has a single item."""
    has_huge_groups = tally["huge_baskets"] or tally["huge_steps"]
    if not (tally["groups"] and tally["tokens"]) or tally["pair_events"] or has_huge_groups:
        return None
    reading = settings.input
    if reading.where:
        cure = (
            "--where tests each row alone, and some exports give an order's status only on its first row. "
            "Fill that column in on every row, or leave out --where."
        )
    elif reading.gap:
        cure = "Lengthen --gap, or check that --group-by names what an order's or a user's rows share."
    elif settings.split.holds_out:
        cure = "Hold less out, or check that --group-by names what an order's or a user's rows share."
    elif tally["groupless_rows"] or tally["untimed_rows"] or tally["weightless_rows"]:
        cure = "Other rows lack a group, a time or a weight. Fill those columns in on every row."
    else:
        cure = "Check that --group-by names what an order's or a user's rows share, and --column their items."
    return f"Every group has one item left, so there are no pairs. {cure}"


def _is_empty(tally: Counter[str]) -> bool:
    return not tally["tokens"] and not tally["pair_events"]


def _explain_empty(tally: Counter[str]) -> str:
    if tally["held_out_items"]:
        return "Every event comes after --hold-out-after. Give a later date."
    reason = next((figure for figure in _WHY_EMPTY if tally[figure]), "")
    cure = _CURES_FOR_EMPTY.get(reason, "Check the path and --column")
    if not tally["rows"]:
        return f"The input is empty: it has no rows. {cure}."
    fault = _WHY_EMPTY.get(reason, "is null or empty")
    return f"The input is empty: each of its {tally['rows']:,} rows {fault}. {cure}."


def _unsegmented_language(tally: Counter[str], notes: Notes) -> str | None:
    """The first language whose whole clauses make up over 5% of the tokens."""
    for language in CLAUSE_PATTERNS:
        if notes[CHECKED].get(language, 0) > tally["tokens"] / 20:
            return language
    return None


def _report_unsegmented(language: str, settings: CountSettings, progress: Progress) -> None:
    """The default tokenizer refuses such text. A user who chose another is only warned."""
    if language == "Chinese":
        cure = "Use --tokenizer chinese"
    else:
        cure = "Segment it first, as with MeCab or ICU, so that spaces part its words"
    message = f"This looks like {language} text, and whole clauses are taken for words. {cure}."
    if settings.tokenizer == "unicode" and settings.token_rules > 1:
        raise InputError(f"{message} --token-rules 1 trains on it as it is.")
    progress.warn(message)


def _warnings(tally: Counter[str], notes: Notes, settings: InputSettings) -> Iterator[str]:
    yield from notes[WARNING]
    for description in list(notes[SKIPPED])[:_BAD_ROWS_SHOWN]:
        yield f"Skipped a bad row. {description}."
    yield from _markup_warning(notes)
    if not settings.dedupe:
        yield from _repeated_row_warning(notes)

    faint_rows = tally["faint_rows"]
    if faint_rows and not _is_empty(tally):
        yield f"{faint_rows:,} weights under 0.0005 round to 0. Multiply the weights by a constant."
    events_without_pairs = sum(tally[figure] for figure in _EVENTS_WITHOUT_PAIRS)
    if tally["groups"] and events_without_pairs > tally["rows"] / 2:
        cure = "The summary says why; check the columns and --max-group."
        yield f"Over half of the events make no pairs. {cure}"


def _markup_warning(notes: Notes) -> Iterator[str]:
    """Warn if over 1% of the sampled rows have markup."""
    sampled_rows = notes[CHECKED].get("rows", 0)
    markup_rows = notes[CHECKED].get("markup", 0)
    if sampled_rows > 0 and markup_rows > sampled_rows / 100:
        share = markup_rows / sampled_rows
        example = max(notes[MARKUP], key=len)
        yield f"About {share:.0%} of the rows have markup, which becomes words: {example!r}. Strip it first."


def _repeated_row_warning(notes: Notes) -> Iterator[str]:
    """Warn if one row, such as a footer, makes up 5% of the sampled rows and was seen at least five times."""
    sampled_rows = notes[CHECKED].get("rows", 0)
    if sampled_rows <= 0 or not notes[REPEATED]:
        return
    [(row, count)] = Counter(notes[REPEATED]).most_common(1)
    if count >= max(sampled_rows / 20, 5):
        yield f"About {count / sampled_rows:.0%} of the rows are {row!r}. --dedupe counts equal rows once."
