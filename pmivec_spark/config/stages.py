"""Every setting, once: its type, default, range and help, in a record for the stage that it affects."""

import re
from dataclasses import dataclass, field
from typing import Any

from pmivec_spark.errors import InputError

MAX_WORDS = 2**26
_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}

_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}


def _setting(default: Any, kind: type, help: str, allowed: tuple[Any, ...] = ()) -> Any:
    """`allowed` is the choices of a string, or the lowest and highest value of a number."""
    return field(default=default, metadata={"kind": kind, "help": help, "allowed": allowed})


@dataclass(frozen=True)
class InputSettings:
    """Which rows and columns are read, and how an event log's rows are grouped."""

    input_format: str | None = _setting(
        None,
        str,
        "how to read the input (default: by file name)",
        ("text", "parquet", "jsonl", "csv", "delta"),
    )
    column: str | None = _setting(None, str, "the column of text, of arrays, or of an event's item")
    weight_column: str | None = _setting(None, str, "a column of numbers: how much each row or event counts")
    where: str | None = _setting(None, str, "a condition in Spark SQL: only rows that meet it are read")
    encoding: str | None = _setting(None, str, "of text, JSON and CSV files, such as cp1252 (default: UTF-8)")
    separator: str | None = _setting(
        None, str, "between a CSV file's fields, such as :: or tab (default: what its first line shows)"
    )
    column_names: str | None = _setting(
        None, str, "names (A,B,C) for the columns of a CSV file with no header"
    )
    unquoted: bool = _setting(False, bool, "a quote in a CSV or TSV file is a character like any other")
    item_separator: str | None = _setting(
        None, str, "between the items of a row of text, such as , or tab (default: space)"
    )
    null_ids: str | None = _setting(
        None, str, "the ids (A,B) that mean no item or no group (default: NULL, None, NaN and the like)"
    )
    id_spelling: str | None = _setting(
        None,
        str,
        "whether 501.0 is the id 501, 501 is 501.0, or they differ (default: 501, unless ids are like 1.10)",
        ("integer", "float", "decimal", "exact"),
    )
    skip_bad_rows: bool = _setting(False, bool, "drop and count the rows that cannot be read")
    dedupe: bool = _setting(False, bool, "equal rows count once")
    pairs: bool = _setting(False, bool, "the input is ready pair counts, in columns a, b and count")
    max_basket: int = _setting(5000, int, "most distinct items in one basket, or at one time", (2, 100_000))
    source_version: int | None = _setting(
        None, int, "a Delta table's version, or an Iceberg snapshot (default: the latest)", (0, 2**63 - 1)
    )
    group_by: str | None = _setting(
        None, str, "each row is an event, and these columns (A or A,B) name its user or basket"
    )
    order_by: str | None = _setting(None, str, "the columns (A or A,B) of an event's time or number")
    gap: str | None = _setting(None, str, "a longer pause, such as 30m, starts a new group")
    date_order: str | None = _setting(
        None, str, "of dates such as 03/04/2026 (default: the only one that fits)", ("dmy", "mdy", "ymd")
    )
    time_unit: str | None = _setting(
        None,
        str,
        "of the numbers in --order-by; days are a spreadsheet's (default: what a Unix time's size shows)",
        ("days", "s", "ms", "us", "ns"),
    )
    time_zone: str | None = _setting(
        None, str, "the zone, such as America/Chicago, to which an ambiguous name such as CST belongs"
    )
    keep_giant_groups: bool = _setting(False, bool, "train on a group that dwarfs all the others")
    label: str | None = _setting(None, str, "the column of a name for each event's item")
    max_group: int = _setting(
        50_000, int, "of a longer sequence of items, only this many last ones make pairs", (2, 10**7)
    )

    @property
    def is_event_log(self) -> bool:
        """Whether each row is one event, so that rows must be grouped into sequences or baskets."""
        return bool(self.group_by)

    @property
    def rows_are_independent(self) -> bool:
        """Whether a row's counts can be added or taken back alone. An event's depend on its whole group."""
        return not self.is_event_log

    @property
    def group_columns(self) -> list[str]:
        return names_in_list(self.group_by)

    @property
    def order_columns(self) -> list[str]:
        return names_in_list(self.order_by)

    @property
    def pause(self) -> float | None:
        """--gap in seconds or, if it has no unit, in the numbers of --order-by."""
        if not self.gap:
            return None
        match = re.fullmatch(r"\s*(\d{1,18}(?:\.\d+)?)\s*([a-z]*)\s*", self.gap.lower())
        if match is None or match[2] not in ("", *_SECONDS_PER_UNIT):
            raise InputError(f"--gap must be a time such as 90s, 30m, 2h or 7d, not {self.gap!r}.")
        number, unit = match.groups()
        return float(number) * _SECONDS_PER_UNIT.get(unit, 1)

    @property
    def where_varies(self) -> bool:
        """Whether --where may choose other rows another day: it has a call or a subquery, or names today."""
        function_call = r"\b(?!(in|and|or|not)\b)\w+\s*\("
        subquery_or_clock = r"\b(select|current_\w+)\b"
        relative_date = r"'\s*(now|today|yesterday|tomorrow)"
        varying = "|".join([function_call, subquery_or_clock, relative_date])
        return bool(re.search(varying, self.where or "", re.IGNORECASE))


def names_in_list(value: str | None) -> list[str]:
    """The names in a setting such as "user, day"."""
    return [name.strip() for name in value.split(",")] if value else []


def separator_text(name: str) -> str:
    """The characters that --separator or --item-separator names, as `::`, `tab` or `\\x01` do."""
    text = _NAMED_SEPARATORS.get(name.lower(), name)
    return re.sub(r"\\x([0-9a-fA-F]{2})", lambda escape: chr(int(escape[1], 16)), text)


def separator_name(text: str) -> str:
    """How a user can type a separator. This is the inverse of `separator_text`."""
    names = {"\t": "tab", " ": "space"}
    return names.get(text) or re.sub("[\0-\x1f]", lambda control: f"\\x{ord(control[0]):02x}", text)


def names_today(where: str | None) -> bool:
    """Whether a filter asks for the date or the time, and so chooses other rows each day."""
    clock_name = r"\b(current_(date|timestamp)|curdate|localtimestamp)\b"
    clock_call = r"\b(now|unix_timestamp)\s*\(\s*\)"
    relative_date = r"'\s*(now|today|yesterday|tomorrow)\s*'"
    today = "|".join([clock_name, clock_call, relative_date])
    return bool(re.search(today, where or "", re.IGNORECASE))


@dataclass(frozen=True)
class CountSettings:
    """What a token is and which pairs count. Counts add up only if these are the same."""

    tokenizer: str = _setting(
        "unicode", str, "how text is split into words", ("unicode", "whitespace", "chinese")
    )
    token_rules: int = _setting(
        3, int, "the version of the rules for words; 1 and 2 are those of earlier releases", (1, 3)
    )
    phrases: bool = _setting(False, bool, "adjacent words with a high PMI become one key")
    phrase_threshold: float = _setting(0.4, float, "the least normalised PMI of a phrase", (0, 1))
    phrase_list: str | None = _setting(None, str, "a file of phrases, one a line, that become keys")
    user_dictionary: str | None = _setting(
        None, str, "a file of words, one a line, that the chinese tokenizer keeps whole"
    )
    simplify: bool = _setting(True, bool, "the chinese tokenizer folds Traditional into Simplified")
    window: int = _setting(6, int, "the greatest distance between the words of a pair", (1, 100))
    flat_window: bool = _setting(False, bool, "far pairs in the window count as much as near ones")
    baskets: bool = _setting(False, bool, "rows are unordered: each pair of items counts once")
    damp: int = _setting(
        0, int, "the pairs of a row longer than N weigh N over its length; 0 is off", (0, 10**6)
    )
    # This one has no flag. --preset items and --group-by set it, and counts and lakes remember it.
    items: bool = _setting(False, bool, "")

    @property
    def has_phrases(self) -> bool:
        return self.phrases or bool(self.phrase_list)


@dataclass(frozen=True)
class SplitSettings:
    """What is kept from training, for `evaluate` to test on."""

    hold_out: float = _setting(
        0.0, float, "the share of rows to keep from training, for evaluate and report", (0, 0.5)
    )
    hold_out_last: bool = _setting(
        False, bool, "keep each sequence's last step, or one item of each basket, from training"
    )
    hold_out_after: str | None = _setting(None, str, "keep the events after this date from training")

    @property
    def holds_out(self) -> bool:
        return bool(self.hold_out or self.hold_out_last or self.hold_out_after)


@dataclass(frozen=True)
class VocabularySettings:
    """Which words get a vector."""

    min_count: int = _setting(5, int, "leave out words seen fewer times", (1, 2**62))
    max_vocab: int | None = _setting(
        None, int, "keep only this many of the most frequent words", (2, MAX_WORDS)
    )


@dataclass(frozen=True)
class FitSettings:
    """The loss and its solver. The symbols are those of docs/model.md."""

    dim: int = _setting(100, int, "the length of a vector", (1, 2048))
    passes: int | None = _setting(None, int, "passes of the fit (default: to convergence)", (1, 10_000))
    seed: int = _setting(0, int, "the seed of the starting vectors", (0, 2**64 - 1))
    form: str = _setting("plain", str, "signed gives each dimension a sign", ("plain", "signed"))
    preset: str | None = _setting(
        None,
        str,
        "items: for clicks and purchases; reference: Su Jianlin's own recipe",
        ("items", "reference"),
    )
    weight_power: float = _setting(0.75, float, "α: a pair weighs its count to this power", (0, 1))
    smoothing: float = _setting(0.004, float, "s: added to counted and expected counts", (0, 100))
    unseen_pmi: float = _setting(-1.0, float, "t₀: the target of a pair never seen", (-10, 10))
    ridge: float = _setting(0.009, float, "λ: the penalty on a vector's length", (0, 10))
    spelling: float = _setting(
        1.0, float, "how strongly the forms of a word inform each other; 0 is off", (0, 100)
    )
    weighting: str = _setting(
        "rarity", str, "of the words in a text's vector; plain is their bare sum", ("rarity", "plain")
    )
    attributes: str | None = _setting(
        None, str, "a table of the items' categories, brands or names, for new items' vectors; or off"
    )
    core_words: int = _setting(
        90_000, int, "words whose vectors go to every task; rarer ones go only where needed", (2, MAX_WORDS)
    )


@dataclass(frozen=True)
class RunSettings:
    """Where and how the work runs. These are not stored."""

    partitions: int | None = _setting(
        None, int, "partitions of the pairs (default: by their number)", (1, 65_535)
    )
    master: str | None = _setting(None, str, "Spark's master (default: spark-submit's, else local[*])")
    kernel: str | None = _setting(
        None, str, "the solver's inner loop (default: compiled, if installed)", ("numpy", "compiled")
    )
