"""One self-contained HTML page that shows whether a model is good."""

import base64
import html
from importlib.resources import files
from typing import Any

import numpy as np

from pmivec_spark.arrays import dots
from pmivec_spark.errors import InputError, require
from pmivec_spark.evaluate import evaluation, holdout_cases, pmi_checks
from pmivec_spark.evaluate.held_out import held_out_of
from pmivec_spark.model import search
from pmivec_spark.model.export import write_whole
from pmivec_spark.model.stored import StoredModel
from pmivec_spark.progress import DROPPED, size_names
from pmivec_spark.storage.locations import Location, locate

SEARCH_NUMBERS = 3_000_000  # of the vectors that the page carries: 30,000 words at 100 dimensions
MAP_WORDS = 1200
_LABELS_ACROSS_AND_DOWN = (16, 42)
_FEW_WORDS = 30  # too few for t-SNE, and few enough to label all
_POINTS = 4000
_BLUE, _RED = "#2b6cb0", "#c53030"


def write_report(
    model: StoredModel,
    home: Location,
    out: str,
    held_out: list[str],
    chosen: dict[str, Any],
    lake_past: dict[str, Any],
) -> None:
    """`lake_past` is what the page shows of the model's lake. It is empty for a single model."""
    jinja, offline = require("jinja2", "report"), require("plotly.offline", "report")
    target = locate(out)
    if (entry := target.entry()) and entry.is_folder:
        raise InputError(f"{target} is a folder. Name a file to write, such as report.html.")
    info, held = model.info(), held_out_of(model, held_out, chosen)
    checks = evaluation.checks(model, held)
    plots = {
        "loss": _loss(model), "times": _times(info["seconds"]), "map": _map(model),
        "z": _normalizers(pmi_checks.normalizers(model)),
        "norms": _norms(model, dots(model.vectors, model.vectors)),
    }  # fmt: skip
    for key, counts in (("pmi", model.training_counts()), ("held", held.counts)):
        if counts and (pairs := pmi_checks.well_counted_pairs(model, counts))[2]:
            plots[key] = _agreement(*pairs[:2])
    if len(versions := lake_past.get("versions", [])) > 1:
        for name, title in (("loss", "loss"), ("drift", "drift (1 − mean cosine)")):
            plots[f"nightly-{name}"] = _figure(
                "version", title, _nights(versions, name), yaxis_rangemode="tozero"
            )
    template = jinja.Environment(autoescape=True).from_string(
        files(__package__).joinpath("report.html").read_text("utf-8")
    )
    page = template.render(
        name=home.name,
        **lake_past,
        model=model,
        info=info,
        dropped=DROPPED,
        checks=checks,
        held_out=evaluation.held_out_lines(checks["held_out"]) if held.counts else [],
        rankers=holdout_cases.RANKERS,
        sizes=size_names(info["figures"]),
        training=evaluation.training_lines(checks["training"]),
        plots={key: plot.to_plotly_json() for key, plot in plots.items()},
        index=_search_index(model),
        plotly=offline.get_plotlyjs(),
    )
    write_whole(target, lambda file: file.write_text(page, encoding="utf-8"))


def _nights(versions: list[Any], name: str) -> dict[str, Any]:
    dates = [version.date or version.published[:10] for version in versions]
    places = {
        "x": [version.number for version in versions],
        "y": [getattr(version, name) for version in versions],
    }
    return {"type": "scatter", "mode": "lines+markers", "line": {"color": _BLUE}, "text": dates, **places}


def _figure(x: str, y: str, *traces: dict[str, Any], **layout: Any) -> Any:
    figure = require("plotly.graph_objects", "report").Figure(list(traces))
    margin = {"l": 55, "r": 15, "t": 10, "b": 45}
    figure.update_layout(
        template="simple_white", margin=margin, showlegend=False, xaxis_title=x, yaxis_title=y
    )
    return figure.update_layout(**layout)


def _points(x: np.ndarray, y: np.ndarray, **more: Any) -> dict[str, Any]:
    marker = {"color": _BLUE, "size": 4, "opacity": 0.35}
    rounded = {"x": x.astype(float).round(3).tolist(), "y": y.astype(float).round(3).tolist()}
    return {"type": "scatter", "mode": "markers", "marker": marker, **rounded, **more}


def _labels(model: StoredModel, rows: np.ndarray) -> list[str]:
    names = model.labels_at(rows)  # plotly reads tags in a label
    return [html.escape(name or model.words[row], quote=False) for row, name in zip(rows, names, strict=True)]


def _loss(model: StoredModel) -> Any:
    passes = list(range(1, len(model.record.losses) + 1))
    line = {
        "type": "scatter",
        "x": passes,
        "y": model.record.losses,
        "mode": "lines+markers",
        "line": {"color": _BLUE},
    }
    return _figure("pass", "weighted mean squared error", line)


def _times(seconds: dict[str, float]) -> Any:
    bars = {"type": "bar", "x": list(seconds), "y": list(seconds.values()), "marker": {"color": _BLUE}}
    return _figure("", "seconds", bars)


def _agreement(predicted: np.ndarray, counted: np.ndarray) -> Any:
    some = np.random.default_rng(0).permutation(len(counted))[:_POINTS]
    ends = [float(counted.min()), float(counted.max())]
    diagonal = {"type": "scatter", "x": ends, "y": ends, "mode": "lines", "line": {"color": _RED, "width": 1}}
    return _figure("counted PMI", "predicted PMI", _points(counted[some], predicted[some]), diagonal)


def _normalizers(z: np.ndarray) -> Any:
    bins = {"start": 0, "end": 4.05, "size": 0.05}
    bars = {
        "type": "histogram",
        "x": np.minimum(z, 4).round(3).tolist(),
        "xbins": bins,
        "marker": {"color": _BLUE},
    }
    figure = _figure("Z (4 stands for 4 or more)", "sampled", bars, xaxis_range=[0, 4.1])
    return figure.add_vline(1, line={"color": _RED, "width": 1}, opacity=1)


def _norms(model: StoredModel, importance: np.ndarray) -> Any:
    rows = np.unique(np.geomspace(1, len(model), _POINTS).astype(np.int64) - 1)
    points = _points(
        np.maximum(model.counts[rows], 1), importance[rows], text=_labels(model, rows), hoverinfo="text"
    )
    return _figure("times seen", "importance (squared length)", points, xaxis_type="log")


def _map(model: StoredModel) -> Any:
    rows = pmi_checks.frequent_words(model, MAP_WORDS)
    unit = search.unit(model.vectors[rows])
    if len(rows) > _FEW_WORDS and model.dim > 2 and np.ptp(unit, axis=0).any():
        places = require("sklearn.manifold", "report").TSNE(perplexity=20, random_state=0).fit_transform(unit)
    else:
        places = np.pad(unit @ np.linalg.svd(unit, full_matrices=False)[2][:2].T, ((0, 0), (0, 1)))[:, :2]
    # Frequent words are labelled first, and each label keeps the room around it free.
    room = (places - places.min(axis=0)) / (np.ptp(places, axis=0) + 1e-9) * _LABELS_ACROSS_AND_DOWN
    room[:, 0] /= 1 if model.labels is None else 3.5  # a label is longer than a word
    free, named = np.ones(len(rows), bool), []
    while free.any():
        named.append(int(free.argmax()))
        free &= (np.abs(room - room[named[-1]]) >= 1).any(axis=1)
    if len(rows) <= _FEW_WORDS:
        named = list(range(len(rows)))
    dots = _points(*places.T, text=_labels(model, rows), hoverinfo="text")
    words = _points(*places[named].T, text=_labels(model, rows[named]), mode="text", hoverinfo="skip")
    return _figure("", "", dots, words, xaxis_visible=False, yaxis_visible=False, margin={"l": 5, "b": 5})


def _search_index(model: StoredModel) -> dict[str, Any]:
    size = min(len(model), SEARCH_NUMBERS // model.dim)
    unit = np.rint(search.unit(np.asarray(model.vectors[:size])) * 32767).astype("<i2")
    han = [chr(code) for code in range(0x4E00, 0xA000)] if model.tokenizer.simplify else []
    folded = zip(han, model.tokenizer.normalize("\n".join(han)).split("\n"), strict=False)
    return {
        "words": model.words[:size],
        "labels": None if model.labels is None else model.labels[:size].to_pylist(),
        "dim": model.dim,
        "vectors": base64.b64encode(unit.tobytes()).decode(),
        "lower": model.tokenizer.name in ("unicode", "chinese"),
        "simplified": {traditional: simple for traditional, simple in folded if traditional != simple},
    }
