"""From the tally of what was read to refusals and warnings."""

from collections import Counter

from pmivec_spark.config import Settings
from pmivec_spark.errors import InputError, NoInputError
from pmivec_spark.progress import Progress
from pmivec_spark.read.input_checks import CLAUSES
from pmivec_spark.read.notices import COMPLAINT, DOUBT, LOOKED, MARKUP, PREFIXES, REPEATED, SKIPPED

_MOST_SHOWN = 3
_WHY_EMPTY = {
    "bad_rows": "is bad or empty",
    "faint_rows": "has a weight under 0.0005, which rounds to 0, or is empty",
    "groupless_rows": "lacks an item, a group or a time",
    "untimed_rows": "lacks an item, a group or a time",
    "self_pairs": "pairs a word with itself, or is empty",
    "weightless_rows": "has a weight of 0 or null, or is empty",
}


def texts_taken(tally: Counter[str]) -> dict[str, dict[str, int]]:
    """Takes the keys that are text out of the tally, and gives them by their prefix."""
    return {
        prefix: {key.removeprefix(prefix): tally.pop(key) for key in sorted(tally) if key.startswith(prefix)}
        for prefix in PREFIXES
    }


def check_tally(tally: Counter[str], settings: Settings, progress: Progress) -> None:
    """Refuse input that holds nothing or too much, and warn of input that looks misread."""
    texts = texts_taken(tally)
    for warning in _warnings(tally, texts, settings):
        progress.warn(warning)
    complaint = next(iter(texts[COMPLAINT]), None)
    if not tally["tokens"] and not tally["pair_events"]:
        raise (InputError if tally["rows"] else NoInputError)(complaint or _why_empty(tally))
    if complaint:
        progress.warn(f"Rows were skipped as empty: {complaint}")
    if tally["weight_bound"] >= 2**62:
        raise InputError("The weights add up to more than 64-bit counts can hold. Divide them by a constant.")
    clauses = {language: texts[LOOKED].get(language, 0) for language in CLAUSES}
    for language in [language for language, count in clauses.items() if count > tally["tokens"] / 20][:1]:
        cure = "Segment it first, as with MeCab or ICU, so that spaces part its words"
        cure = "Use --tokenizer chinese" if language == "Chinese" else cure
        message = f"This looks like {language} text, and whole clauses are taken for words. {cure}"
        if settings.counts.tokenizer == "unicode" and settings.counts.token_rules > 1:
            raise InputError(f"{message}. --token-rules 1 trains on it as it is.")
        progress.warn(f"{message}.")


def _why_empty(tally: Counter[str]) -> str:
    if tally["held_out_items"]:
        return "Every event comes after --hold-out-after. Give a later date."
    key = next(filter(tally.get, _WHY_EMPTY), "")
    rows = f"each of its {tally['rows']:,} rows {_WHY_EMPTY.get(key, 'is null or empty')}"
    cures = {
        "faint_rows": "Multiply the weights by a constant",
        "bad_rows": "Check --input-format and --encoding",
    }
    cure = cures.get(key, "Check the path and --column")
    return f"The input is empty: {rows if tally['rows'] else 'it has no rows'}. {cure}."


def _warnings(tally: Counter[str], texts: dict[str, dict[str, int]], settings: Settings) -> list[str]:
    found = [*texts[DOUBT], *(f"Skipped a bad row. {each}." for each in list(texts[SKIPPED])[:_MOST_SHOWN])]
    looked, marked = (max(texts[LOOKED].get(what, 0), 0) for what in ("rows", "markup"))
    if looked and marked > looked / 100:
        example = max(texts[MARKUP], key=len)
        share = f"About {marked / looked:.0%} of the rows"
        found.append(f"{share} have markup, which becomes words: {example!r}. Strip it first.")
    for row, count in Counter(texts[REPEATED]).most_common(1) if not settings.input.dedupe else ():
        if looked and count >= max(looked / 20, 5):
            found.append(
                f"About {count / looked:.0%} of the rows are {row!r}. --dedupe counts equal rows once."
            )
    if tally["faint_rows"] and tally["tokens"] + tally["pair_events"]:
        found.append(
            f"{tally['faint_rows']:,} weights under 0.0005 round to 0. Multiply the weights by a constant."
        )
    lost = sum(tally[what] for what in ("untimed_rows", "groupless_rows", "itemless_rows", "surplus_events"))
    if tally["groups"] and lost > tally["rows"] / 2:
        found.append(
            "Over half of the events make no pairs. The summary says why; check the columns and --max-group."
        )
    return found
