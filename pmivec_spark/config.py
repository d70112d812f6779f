"""Every setting once: its type, default, range and help, and the stage whose result it changes."""

import re
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from os import PathLike, fspath
from pathlib import Path
from typing import Any, ClassVar

from .errors import InputError, did_you_mean

MAX_WORDS = 2**26
# Row weights and ready pair counts are stored as whole thousandths, so that they add exactly.
WEIGHT_RESOLUTION = 1000
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _setting(stage: str, default: Any, kind: type, help: str, allowed: tuple[Any, ...] = ()) -> Any:
    """`allowed` is the choices of a string, or the lowest and highest value of a number."""
    return field(default=default, metadata={"stage": stage, "kind": kind, "help": help, "allowed": allowed})


@dataclass(frozen=True)
class Settings:
    input_format: str | None = _setting(
        "input",
        None,
        str,
        "how to read the input (default: by file name)",
        ("text", "parquet", "jsonl", "csv", "delta"),
    )
    column: str | None = _setting("input", None, str, "the column of text, of arrays, or of an event's item")
    weight_column: str | None = _setting("input", None, str, "a column of numbers: how often each row counts")
    where: str | None = _setting(
        "input", None, str, "a condition in Spark SQL: only rows that meet it are read"
    )
    encoding: str | None = _setting(
        "input", None, str, "of text, JSON and CSV files, such as cp1252 (default: UTF-8)"
    )
    skip_bad_rows: bool = _setting("input", False, bool, "drop and count the rows that cannot be read")
    dedupe: bool = _setting("input", False, bool, "equal rows count once")
    pairs: bool = _setting("input", False, bool, "the input is ready pair counts, in columns a, b and count")
    max_basket: int = _setting(
        "input", 5000, int, "most distinct items in one basket, or at one time", (2, 100_000)
    )
    source_version: int | None = _setting(
        "input",
        None,
        int,
        "a Delta table's version, or an Iceberg snapshot (default: the latest)",
        (0, 2**63 - 1),
    )

    group_by: str | None = _setting(
        "input", None, str, "each row is an event, and these columns (A or A,B) name its user or basket"
    )
    order_by: str | None = _setting("input", None, str, "the column of an event's time or number")
    gap: str | None = _setting("input", None, str, "a longer pause, such as 30m, starts a new group")
    date_order: str | None = _setting(
        "input",
        None,
        str,
        "of dates such as 03/04/2026 (default: the only one that fits)",
        ("dmy", "mdy", "ymd"),
    )
    label: str | None = _setting("input", None, str, "the column of a name for each event's item")
    max_group: int = _setting(
        "input", 50_000, int, "of a longer sequence of items, only this many last ones make pairs", (2, 10**7)
    )

    tokenizer: str = _setting(
        "counts", "unicode", str, "how text is split into words", ("unicode", "whitespace", "chinese")
    )
    token_rules: int = _setting(
        "counts", 2, int, "2 is Unicode's; 1 cuts at every sign, as the first release did", (1, 2)
    )
    phrases: bool = _setting("counts", False, bool, "adjacent words with a high PMI become one key")
    phrase_threshold: float = _setting("counts", 0.4, float, "the least normalised PMI of a phrase", (0, 1))
    phrase_list: str | None = _setting("counts", None, str, "a file of phrases, one a line, that become keys")
    user_dictionary: str | None = _setting(
        "counts", None, str, "a file of words, one a line, that the chinese tokenizer keeps whole"
    )
    simplify: bool = _setting("counts", True, bool, "the chinese tokenizer folds Traditional into Simplified")
    window: int = _setting("counts", 6, int, "the greatest distance between the words of a pair", (1, 100))
    flat_window: bool = _setting("counts", False, bool, "far pairs in the window count as much as near ones")
    baskets: bool = _setting("counts", False, bool, "rows are unordered: each pair of items counts once")
    damp: int = _setting(
        "counts", 0, int, "the pairs of a row longer than N weigh N over its length; 0 is off", (0, 10**6)
    )
    # It has no flag. --preset items and --group-by set it, and counts and lakes remember it.
    items: bool = _setting("counts", False, bool, "")

    hold_out: float = _setting(
        "split", 0.0, float, "the share of rows to keep from training, for evaluate and report", (0, 0.5)
    )
    hold_out_last: bool = _setting(
        "split", False, bool, "keep each sequence's last step, or one item of each basket, from training"
    )
    hold_out_after: str | None = _setting("split", None, str, "keep the events after this date from training")

    min_count: int = _setting("vocabulary", 5, int, "leave out words seen fewer times", (1, 2**62))
    max_vocab: int | None = _setting(
        "vocabulary", None, int, "keep only this many of the most frequent words", (2, MAX_WORDS)
    )

    dim: int = _setting("fit", 100, int, "the length of a vector", (1, 2048))
    passes: int | None = _setting(
        "fit", None, int, "passes of the fit (default: to convergence)", (1, 10_000)
    )
    seed: int = _setting("fit", 0, int, "the seed of the starting vectors", (0, 2**64 - 1))
    form: str = _setting("fit", "plain", str, "signed gives each dimension a sign", ("plain", "signed"))
    preset: str | None = _setting(
        "fit",
        None,
        str,
        "items: for clicks and purchases; reference: Su Jianlin's own recipe",
        ("items", "reference"),
    )
    weight_power: float = _setting("fit", 0.8, float, "α: a pair weighs its count to this power", (0, 1))
    smoothing: float = _setting("fit", 0.004, float, "s: added to counted and expected counts", (0, 100))
    unseen_pmi: float = _setting("fit", -0.8, float, "t₀: the target of a pair never seen", (-10, 10))
    ridge: float = _setting("fit", 0.009, float, "λ: the penalty on a vector's length", (0, 10))
    spelling: float = _setting(
        "fit",
        1.0,
        float,
        "how strongly the forms of a word inform each other; 0 is off",
        (0, 100),
    )
    core_words: int = _setting(
        "fit", 150_000, int, "words fitted together; rarer ones are added to these in rounds", (2, MAX_WORDS)
    )

    partitions: int | None = _setting(
        "run", None, int, "partitions of the pairs (default: by their number)", (1, 65_535)
    )
    master: str | None = _setting("run", None, str, "Spark's master (default: spark-submit's, else local[*])")
    kernel: str | None = _setting(
        "run", None, str, "the solver's inner loop (default: compiled, if installed)", ("numpy", "compiled")
    )

    def of_stage(self, *stages: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names_of(*stages)}

    @property
    def where_varies(self) -> bool:
        """Whether `where` may choose other rows another day: it has a call or a subquery, or names today."""
        varying = (
            r"\b(?!(in|and|or|not)\b)\w+\s*\(|\b(select|current_\w+)\b|'\s*(now|today|yesterday|tomorrow)"
        )
        return bool(re.search(varying, self.where or "", re.IGNORECASE))

    @property
    def group_columns(self) -> list[str]:
        return [name.strip() for name in self.group_by.split(",")] if self.group_by else []

    @property
    def pause(self) -> float | None:
        """--gap in seconds; or, if it has no unit, in the numbers of --order-by."""
        found = re.fullmatch(r"\s*(\d{1,18}(?:\.\d+)?)\s*([a-z]*)\s*", (self.gap or "").lower())
        if self.gap and not (found and found[2] in ("", *_SECONDS)):
            raise InputError(f"--gap must be a time such as 90s, 30m, 2h or 7d, not {self.gap!r}.")
        return found and float(found[1]) * _SECONDS.get(found[2], 1)

    @property
    def needs_clock(self) -> bool:
        """Whether the numbers of --order-by must be taken as times."""
        return bool(
            re.search("[a-zA-Z]", self.gap or "") or re.search(r"\d[^\d.]|\..*\.", self.hold_out_after or "")
        )

    @property
    def has_phrases(self) -> bool:
        return self.phrases or bool(self.phrase_list)

    @property
    def holds_out(self) -> bool:
        return bool(self.hold_out or self.hold_out_last or self.hold_out_after)

    @property
    def detail(self) -> str | None:
        """What the counts of items keep beside a pair's weight: see `kernels/counting/pairs.py`."""
        return None if not self.items else "undamped" if self.baskets else "forward"

    @property
    def resolution(self) -> int:
        return WEIGHT_RESOLUTION if self.pairs or self.weight_column or self.damp else 1

    @property
    def weight_unit(self) -> int:
        """The stored integer weight of a pair whose count is 1."""
        sloped = not (self.pairs or self.baskets or self.flat_window)
        return self.resolution * (self.window if sloped else 1)


FIELDS: dict[str, Field[Any]] = {f.name: f for f in fields(Settings)}
REFERENCE = {
    "window": 10, "flat_window": True, "min_count": 25, "dim": 128,
    "weight_power": 0.75, "smoothing": 0.0, "ridge": 0.0001, "spelling": 0.0,
}  # fmt: skip
FOR_ITEMS = {"items": True, "min_count": 1, "spelling": 0.0, "ridge": 0.003}
ITEM_PRESET = {"tokenizer": "whitespace", "window": 10, "damp": 100}
BASKET_PRESET = {"tokenizer": "whitespace", "damp": 3}
EVENT_DAMP = 100
# Files whose content a model or a lake keeps, so that their paths may change.
FILES = ("user_dictionary", "phrase_list")
_NEEDS = {
    "order_by": "group_by", "label": "group_by", "gap": "order_by", "date_order": "order_by",
    "hold_out_after": "order_by",
}  # fmt: skip


# The settings that say how an event log is read, apart from its format and its filter.
LOG_READING = ("column", "group_by", "order_by", "gap", "date_order", "encoding", "skip_bad_rows")


def names_of(*stages: str) -> list[str]:
    return [name for name, f in FIELDS.items() if f.metadata["stage"] in stages]


def names_today(where: str | None) -> bool:
    """Whether a filter asks for the date or the time, and so chooses other rows each day."""
    now = r"\b(current_(date|timestamp)|curdate|localtimestamp)\b|\b(now|unix_timestamp)\s*\(\s*\)"
    return bool(re.search(now + r"|'\s*(now|today|yesterday|tomorrow)\s*'", where or "", re.IGNORECASE))


def flag(name: str) -> str:
    return "--preset items" if name == "items" else "--" + name.replace("_", "-")


def at_first(*stages: str) -> dict[str, Any]:
    """What held for a model or a lake that was stored before a setting existed."""
    return Settings(token_rules=1).of_stage(*stages)


def given(config: str | PathLike[str] | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that the user chose, checked: arguments over the config file over the preset."""
    chosen = _checked(_read(Path(config))) if config else {}
    chosen |= _checked(overrides)
    presets: dict[str, dict[str, Any]] = {"reference": REFERENCE, "items": {"items": True}}
    return presets.get(chosen.get("preset", ""), {}) | chosen


def resolve(chosen: Mapping[str, Any]) -> Settings:
    implied: dict[str, Any] = {}
    if chosen.get("items", bool(chosen.get("group_by"))):
        implied = FOR_ITEMS | ({"damp": EVENT_DAMP} if chosen.get("group_by") else {})
        if chosen.get("preset") == "items":
            implied |= BASKET_PRESET if chosen.get("baskets") else ITEM_PRESET
    settings = Settings(**implied | dict(chosen))
    if settings.user_dictionary and settings.tokenizer != "chinese":
        raise InputError("--user-dictionary is for Chinese text. Add --tokenizer chinese.")
    for name in ("column", "weight_column", "baskets", "hold_out", "hold_out_last", "group_by"):
        if settings.pairs and getattr(settings, name):
            raise InputError(f"--pairs reads the columns a, b and count. Leave out {flag(name)}.")
    _check_events(settings)
    for name in ("pairs", "baskets", "items"):
        if settings.has_phrases and getattr(settings, name):
            raise InputError(f"Phrases are for text. Leave out --phrases and --phrase-list, or {flag(name)}.")
    try:
        "".encode(settings.encoding or "utf-8")
    except LookupError as error:
        raise InputError(
            f"There is no --encoding {settings.encoding!r}. Name one such as cp1252 or utf-16."
        ) from error
    return settings


def _check_events(settings: Settings) -> None:
    for name, needed in _NEEDS.items():
        if getattr(settings, name) and not getattr(settings, needed):
            raise InputError(f"{flag(name)} is for a log with a row for each event. Add {flag(needed)}.")
    if settings.group_by and not (settings.order_by or settings.baskets):
        raise InputError("A cluster reads rows in no order. With --group-by, add --order-by or --baskets.")
    if settings.group_by and settings.weight_column:
        raise InputError("--weight-column weighs a whole row of items, not an event. Leave it out.")
    if settings.group_by and settings.dedupe:
        raise InputError("--dedupe is for whole rows of text or items, and not for events. Leave it out.")
    if settings.pause == 0:
        raise InputError("--gap must be more than 0. To make a group of each time, add it to --group-by.")
    if sum(map(bool, (settings.hold_out, settings.hold_out_last, settings.hold_out_after))) > 1:
        raise InputError("Give only one of --hold-out, --hold-out-last and --hold-out-after.")
    if settings.hold_out_last and not settings.items:
        raise InputError("--hold-out-last is for items. Add --preset items.")


def check_same(chosen: Mapping[str, Any], stored: Mapping[str, Any], whose: str, cure: str) -> None:
    for name, value in chosen.items():
        if name in stored and value != stored[name]:
            was = (
                "without --preset items"
                if name == "items"
                else f"with {flag(name)} {stored[name]}, not {value}"
            )
            raise InputError(f"{whose} {was}. {cure}")


def _read(path: Path) -> dict[str, Any]:
    import tomli

    try:
        table = tomli.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the config file {path}: {error.strerror}. Check --config.") from error
    except ValueError as error:
        raise InputError(f"{path} is not UTF-8 TOML: {error}. Write lines like: dim = 100") from error
    for name, value in table.items():
        if isinstance(value, dict):
            raise InputError(f"{path} has a section [{name}]. Put every setting at the top level.")
    return {name.lower().replace("-", "_"): value for name, value in table.items()}


def _checked(values: Mapping[str, Any]) -> dict[str, Any]:
    for name in values:
        if name == "items":
            raise InputError("There is no setting 'items'. Set preset to items.")
        if name not in FIELDS:
            hint = did_you_mean(name, FIELDS) or " `pmivec train --help` lists them."
            raise InputError(f"There is no setting {name!r}.{hint}")
    return {name: _checked_value(name, value) for name, value in values.items() if value is not None}


def _checked_value(name: str, value: Any) -> Any:
    kind, allowed = FIELDS[name].metadata["kind"], FIELDS[name].metadata["allowed"]
    if isinstance(value, PathLike):
        value = fspath(value)
    if name == "group_by" and isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    if name in ("gap", "hold_out_after"):  # perhaps a number, a date or a timedelta
        value = f"{value.total_seconds():f}s" if hasattr(value, "total_seconds") else str(value)
    if kind is bool:
        valid, wanted = isinstance(value, bool), "true or false"
    elif kind is str and allowed:
        value = value.lower() if isinstance(value, str) else value
        valid, wanted = value in allowed, "one of " + ", ".join(allowed)
    elif kind is str:
        valid, wanted = isinstance(value, str) and value.strip() != "", "a name"
    else:
        low, high = allowed
        number = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
        valid = number and low <= value <= high
        wanted = f"a {'whole ' if kind is int else ''}number from {low:,} to {high:,}"
    if not valid:
        raise InputError(f"{flag(name)} ({name}) must be {wanted}, not {value!r}.")
    return kind(value)


@dataclass(frozen=True)
class Gate:
    """How far a lake's new model may differ from its current one and still be published.

    A limit that is given holds as it is. One that is None starts at its default, and may be widened.
    """

    DEFAULT_DRIFT: ClassVar[float] = 0.25
    DEFAULT_LOSS_RISE: ClassVar[float] = 0.5

    max_drift: float | None = None
    max_loss_rise: float | None = None
    force: bool = False

    def __post_init__(self) -> None:
        if not all(limit is None or limit >= 0 for limit in (self.max_drift, self.max_loss_rise)):
            raise InputError("--max-drift and --max-loss-rise must be numbers from 0 up.")


@dataclass(frozen=True)
class Retention:
    """What vacuuming a lake leaves: the last models, and the data that left in the last hours."""

    versions: int = 7
    hours: int = 168

    def __post_init__(self) -> None:
        if not (
            isinstance(self.versions, int)
            and isinstance(self.hours, int)
            and self.versions >= 1
            and self.hours >= 0
        ):
            raise InputError("--keep-versions must be a whole number from 1 up, and --hours one from 0 up.")
