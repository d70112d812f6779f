"""The settings with which `recommend-table` reads users' histories, which by default are the model's own."""

from collections.abc import Mapping
from typing import Any

from pmivec_spark import config
from pmivec_spark.config import Settings
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.read import id_spellings


def inherited_names(model: StoredModel, chosen: Mapping[str, Any]) -> list[str]:
    """The settings that are taken from the model unless the user chose them.

    --gap is never taken, since it would cut each history down to its last visit.
    """
    if _names_a_column_of_histories(model, chosen):
        return ["item_separator"]
    return [name for name in (*config.LOG_READING, "input_format") if name != "gap"]


def resolve_for_histories(
    model: StoredModel, chosen: Mapping[str, Any], values: Mapping[str, Any]
) -> Settings:
    """Finish the `values` that were chosen or inherited. Only a model of baskets can do without an order."""
    if _names_a_column_of_histories(model, chosen):
        settings = config.resolve({**values, "items": True})
    else:
        is_unordered = model.kind.is_unordered and not values.get("order_by")
        settings = config.resolve({**values, "baskets": is_unordered, "items": True})
    return id_spellings.spelled_like(settings, model.vocabulary["word"])


def by_customer(values: Mapping[str, Any], column: str) -> Settings:
    """The settings that make one sequence of all the events of each value in this column."""
    return config.resolve({**values, "group_by": column, "baskets": False, "gap": None})


def _names_a_column_of_histories(model: StoredModel, chosen: Mapping[str, Any]) -> bool:
    """Another --column with no --group-by means that the input is no log: each row has a whole history."""
    names_another_column = "column" in chosen and chosen["column"] != model.settings["column"]
    return names_another_column and "group_by" not in chosen
