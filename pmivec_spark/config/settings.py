"""A run's settings: one record for each stage.

Users, flags and stored files name settings flatly, as in `dim=100`. The code says `settings.fit.dim`.
"""

import re
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, Literal, get_args

from pmivec_spark.config.data_kind import DataKind
from pmivec_spark.config.stages import (
    CountSettings,
    FitSettings,
    InputSettings,
    RunSettings,
    SplitSettings,
    VocabularySettings,
    separator_text,
)

Stage = Literal["input", "counts", "split", "vocabulary", "fit", "run"]
STAGES: tuple[Stage, ...] = get_args(Stage)

# Row weights and ready pair counts are stored as whole thousandths, so that they add exactly.
WEIGHT_RESOLUTION = 1000
# A model or a lake keeps the content of these files, so their paths may change.
FILES = ("user_dictionary", "phrase_list")
# A lake stores a key of each batch's input. Any other setting is in it only if it was given, so that a new
# setting changes no stored key.
ALWAYS_IN_INPUT_KEY = (
    *("input_format", "column", "weight_column", "where", "encoding", "skip_bad_rows", "dedupe", "pairs"),
    *("max_basket", "source_version", "group_by", "order_by", "gap", "date_order", "label", "max_group"),
)
# Each of these is a list, with commas between its parts.
LISTS = ("group_by", "order_by", "column_names", "null_ids")
# These say how a file's bytes become rows, apart from its format.
FILE_READING = ("encoding", "separator", "column_names", "unquoted", "skip_bad_rows")
# These say how a log is read, apart from its format and its filter.
LOG_READING = (
    *("column", "group_by", "item_separator", "null_ids", "id_spelling", "keep_giant_groups"),
    *("order_by", "gap", "date_order", "time_unit", "time_zone"),
    *FILE_READING,
)


@dataclass(frozen=True)
class Settings:
    """The stages' records, and what follows from several of them together."""

    input: InputSettings = field(default_factory=InputSettings)
    counts: CountSettings = field(default_factory=CountSettings)
    split: SplitSettings = field(default_factory=SplitSettings)
    vocabulary: VocabularySettings = field(default_factory=VocabularySettings)
    fit: FitSettings = field(default_factory=FitSettings)
    run: RunSettings = field(default_factory=RunSettings)

    @classmethod
    def of(cls, **values: Any) -> "Settings":
        """The defaults with these flat values, unchecked. A user's values go through `resolve`."""
        return cls().changed(**values)

    def changed(self, **values: Any) -> "Settings":
        """A copy with these flat values, each in its stage's record."""
        settings = self
        for name, value in values.items():
            stage = _STAGE_OF[name]
            record = replace(getattr(settings, stage), **{name: value})
            settings = replace(settings, **{stage: record})
        return settings

    def of_stage(self, *stages: Stage) -> dict[str, Any]:
        """The stages' values by their flat names, which is how they are stored."""
        return {name: getattr(getattr(self, _STAGE_OF[name]), name) for name in names_of(*stages)}

    @property
    def kind(self) -> DataKind:
        return DataKind.of(self.counts.items, self.counts.baskets, self.input.pairs)

    @property
    def names_columns(self) -> bool:
        """Whether any column is asked for by name, so that the input cannot be plain text."""
        reading = self.input
        return bool(reading.column or reading.weight_column or reading.pairs or reading.is_event_log)

    @property
    def item_separator(self) -> str | None:
        """The characters between the items of a row of text, if the user named any."""
        return separator_text(self.input.item_separator) if self.input.item_separator else None

    @property
    def needs_times(self) -> bool:
        """Whether an event is of no use without its time. Baskets need it only to be cut or split by it."""
        return bool(not self.kind.is_unordered or self.input.gap or self.split.hold_out_after)

    @property
    def needs_clock(self) -> bool:
        """Whether the numbers of --order-by must be taken as times."""
        gap_has_unit = re.search("[a-zA-Z]", self.input.gap or "")
        split_is_a_date = re.search(r"\d[^\d.]|\..*\.", self.split.hold_out_after or "")
        return bool(gap_has_unit or split_is_a_date or self.input.time_unit)

    @property
    def resolution(self) -> int:
        """The stored integer count of a word that occurs once."""
        has_fractions = self.kind.is_ready_pairs or self.input.weight_column or self.counts.damp
        return WEIGHT_RESOLUTION if has_fractions else 1

    @property
    def weight_unit(self) -> int:
        """The stored integer weight of a pair whose count is 1."""
        if self.kind.is_ready_pairs or self.kind.is_unordered or self.counts.flat_window:
            return self.resolution
        # In a sloped window the nearest pair weighs `window` and the farthest weighs 1.
        return self.resolution * self.counts.window


_DEFAULTS = Settings()
_STAGE_OF: dict[str, Stage] = {
    setting.name: stage for stage in STAGES for setting in fields(getattr(_DEFAULTS, stage))
}
FIELDS: dict[str, Field[Any]] = {
    setting.name: setting for stage in STAGES for setting in fields(getattr(_DEFAULTS, stage))
}


def names_of(*stages: Stage) -> list[str]:
    return [name for name, stage in _STAGE_OF.items() if stage in stages]


def flag(name: str) -> str:
    """How the command line spells a setting."""
    return "--preset items" if name == "items" else "--" + name.replace("_", "-")
