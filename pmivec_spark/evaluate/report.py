"""`pmivec report`: one self-contained HTML page that shows whether a model is good.

This module gathers what the page shows, report_plots.py draws its figures, and report.html lays them out.
"""

import base64
from importlib.resources import files
from pathlib import PurePath
from typing import Any

import numpy as np

from pmivec_spark.errors import InputError, require
from pmivec_spark.evaluate import evaluation, report_items, report_plots
from pmivec_spark.evaluate.held_out import load_held_out
from pmivec_spark.model import search
from pmivec_spark.model.evidence import PRIOR_DIVISOR
from pmivec_spark.model.export import write_whole
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.progress import DROPPED, size_names
from pmivec_spark.storage.locations import Location, locate
from pmivec_spark.text.chinese import installed_simplification
from pmivec_spark.text.tokenizers import Tokenizer

# The page's search box has this many numbers of the vectors: 30,000 words at 100 dimensions.
_SEARCH_NUMBERS = 3_000_000
# The page holds each unit vector as 16-bit integers, in which this stands for 1.
_INT16_ONE = 32767


def write_report(
    model: StoredModel,
    home: Location,
    out: str,
    held_out: list[str],
    chosen: dict[str, Any],
    lake_past: dict[str, Any],
) -> None:
    """Write the page about the model in `home` to `out`. `held_out` and `chosen` are as for `evaluate`.

    `lake_past` is what the page shows of the model's lake. It is empty for a model that is in no lake.
    """
    # A missing package or a bad target is refused before the slow work starts.
    jinja = require("jinja2", "report")
    plotly = require("plotly.offline", "report")
    target = locate(out)
    entry = target.entry()
    if entry and entry.is_folder:
        raise InputError(f"{target} is a folder. Name a file to write, such as report.html.")

    info = model.info()
    held_out_data = load_held_out(model, held_out, chosen)
    checks = evaluation.check_model(model, held_out_data)
    plots = report_plots.draw_all(
        model, checks, info["seconds"], held_out_data.counts, lake_past.get("versions", [])
    )

    source = files(__package__).joinpath("report.html").read_text("utf-8")
    template = jinja.Environment(autoescape=True).from_string(source)
    page = template.render(
        name=home.name,
        model=model,
        info=info,
        sizes=size_names(info["figures"]),
        dropped=DROPPED,
        checks=checks,
        held_out=evaluation.held_out_lines(checks["held_out"]) if held_out_data.counts else [],
        training=evaluation.training_lines(checks["training"]),
        settings=_settings_that_apply(model),
        plots=plots,
        index=_search_index(model),
        plotly=plotly.get_plotlyjs(),
        **report_items.page_values(model, checks),
        **lake_past,
    )
    write_whole(target, lambda file: file.write_text(page, encoding="utf-8"))


def _settings_that_apply(model: StoredModel) -> dict[str, Any]:
    """The settings without those that are off, or that mean nothing for the model's kind of data."""
    kind = model.kind
    idle = {"items", "core_words"} if len(model) <= model.settings["core_words"] else {"items"}
    if kind.has_items or kind.is_ready_pairs:
        idle |= {"tokenizer", "token_rules"}
    if not model.settings["phrases"]:
        idle.add("phrase_threshold")
    if model.tokenizer.name != "chinese":
        idle.add("simplify")
    if kind.is_unordered or kind.is_ready_pairs:
        idle |= {"window", "max_group"}
    if not kind.has_items:
        idle.add("max_group")
    if not (kind.is_unordered or model.settings["order_by"]):
        idle.add("max_basket")

    # A 0 turns these off, where for another setting it is a value like any other.
    idle |= {name for name in ("damp", "hold_out") if not model.settings[name]}
    if kind.has_items and not model.settings["spelling"]:
        idle.add("spelling")
    attributes = model.settings["attributes"]
    settings = (model.settings | {"attributes": PurePath(attributes).name if attributes else None}).items()
    return {
        name: value
        for name, value in settings
        if value is not None and value is not False and name not in idle
    }


def _search_index(model: StoredModel) -> dict[str, Any]:
    """What the page's script needs to find a typed word and its neighbours."""
    word_count = min(len(model), _SEARCH_NUMBERS // model.dim)
    unit_vectors = search.unit_vectors(np.asarray(model.vectors[:word_count]))
    integers = np.rint(unit_vectors * _INT16_ONE).astype("<i2")
    return {
        "words": model.words[:word_count],
        "labels": None if model.labels is None else model.labels[:word_count].to_pylist(),
        "dim": model.dim,
        "evidence": model.evidence[:word_count].astype(np.int64).tolist(),
        "priorDivisor": PRIOR_DIVISOR,
        "vectors": base64.b64encode(integers.tobytes()).decode(),
        "lower": model.tokenizer.name in ("unicode", "chinese"),
        "simplified": _simplified_characters(model.tokenizer),
    }


def _simplified_characters(tokenizer: Tokenizer) -> dict[str, str]:
    """The Simplified form of each Traditional Chinese character that the tokenizer folds."""
    if not tokenizer.simplify:
        return {}
    return (tokenizer.simplification or installed_simplification()).as_dict()
