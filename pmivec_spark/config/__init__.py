"""Settings. A command calls `given`, then `inherit` if something is stored, and then `resolve`."""

from pmivec_spark.config.choosing import given
from pmivec_spark.config.data_kind import DataKind, SecondWeight
from pmivec_spark.config.inheriting import Fixed, completed, inherit
from pmivec_spark.config.resolving import resolve
from pmivec_spark.config.settings import (
    ALWAYS_IN_INPUT_KEY,
    FIELDS,
    FILE_READING,
    FILES,
    LISTS,
    LOG_READING,
    WEIGHT_RESOLUTION,
    Settings,
    Stage,
    flag,
    names_of,
)
from pmivec_spark.config.stages import (
    MAX_WORDS,
    CountSettings,
    FitSettings,
    InputSettings,
    RunSettings,
    SplitSettings,
    VocabularySettings,
    names_in_list,
    names_today,
    separator_name,
    separator_text,
)

__all__ = [
    "ALWAYS_IN_INPUT_KEY",
    "FIELDS",
    "FILES",
    "FILE_READING",
    "LISTS",
    "LOG_READING",
    "MAX_WORDS",
    "WEIGHT_RESOLUTION",
    "CountSettings",
    "DataKind",
    "FitSettings",
    "Fixed",
    "InputSettings",
    "RunSettings",
    "SecondWeight",
    "Settings",
    "SplitSettings",
    "Stage",
    "VocabularySettings",
    "completed",
    "flag",
    "given",
    "inherit",
    "names_in_list",
    "names_of",
    "names_today",
    "resolve",
    "separator_name",
    "separator_text",
]
