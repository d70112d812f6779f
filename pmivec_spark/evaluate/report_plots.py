"""The report's figures, as JSON for Plotly. Plotly and scikit-learn come with the `report` extra."""

import html
from typing import Any
from unicodedata import east_asian_width

import numpy as np

from pmivec_spark.errors import require
from pmivec_spark.evaluate import pmi_checks
from pmivec_spark.evaluate.calibration import Band, band_name
from pmivec_spark.model import search
from pmivec_spark.model.pair_counts import PairCounts
from pmivec_spark.model.pmi_queries import importances
from pmivec_spark.model.stored import StoredModel

# Plotly is optional, so its `Figure` cannot be named here. A trace is one series of a figure.
Figure = Any
Trace = dict[str, Any]

_BLUE = "#2b6cb0"
_RED = "#c53030"
_MOST_POINTS = 4000
_MAP_WORDS = 1200
# A map of this many words is too small for t-SNE, and small enough to name every word.
_FEW_WORDS = 30
# This many letters fit across the map, and this many lines down it.
_LETTERS_ACROSS_AND_LINES_DOWN = (120, 42)
# A name on the map is cut to this many letters.
_LONGEST_NAME = 24


def draw_all(
    model: StoredModel,
    checks: dict[str, Any],
    seconds: dict[str, float],
    held_out: PairCounts | None,
    lake_versions: list[Any],
) -> dict[str, Any]:
    """Every figure that there is data for, by the id of its place in report.html."""
    figures = {
        "loss": _plot_loss(model.record.losses),
        "times": _plot_stage_times(seconds),
        "map": _plot_map(model),
        "z": _plot_normalizers(model),
        "norms": _plot_importance(model),
        "pmi": _plot_agreement(model, model.training_counts()),
        "held": _plot_agreement(model, held_out),
        "calibration": _plot_calibration(checks["held_out"]["calibration"] if held_out else []),
        "nightly-loss": _plot_versions(lake_versions, "loss", "loss"),
        "nightly-drift": _plot_versions(lake_versions, "drift", "drift (1 − mean cosine)"),
    }
    return {place: figure.to_plotly_json() for place, figure in figures.items() if figure is not None}


def _plot_loss(losses: list[float]) -> Figure:
    passes = list(range(1, len(losses) + 1))
    return _figure("pass", "weighted mean error", [_line(passes, losses)])


def _plot_stage_times(seconds: dict[str, float]) -> Figure:
    bars = {"type": "bar", "x": list(seconds), "y": list(seconds.values()), "marker": {"color": _BLUE}}
    return _figure("", "seconds", [bars])


def _plot_versions(versions: list[Any], field: str, title: str) -> Figure | None:
    """One figure of each of a lake's versions, if it has several."""
    if len(versions) < 2:
        return None
    numbers = [version.number for version in versions]
    values = [getattr(version, field) for version in versions]
    dates = [version.date or version.published[:10] for version in versions]
    return _figure("version", title, [_line(numbers, values, text=dates)], yaxis_rangemode="tozero")


def _plot_agreement(model: StoredModel, counts: PairCounts | None) -> Figure | None:
    """Predicted against counted PMI, if there are well-counted pairs."""
    if counts is None:
        return None
    pairs, total = counts.sample(pmi_checks.WELL_COUNTED)
    if total < pmi_checks.LEAST_PAIRS:
        return None
    predicted = pmi_checks.predicted_pmi(model, pairs.a, pairs.b)
    counted = counts.pmi(pairs)

    shown = np.random.default_rng(0).permutation(len(counted))[:_MOST_POINTS]
    ends = [float(counted.min()), float(counted.max())]
    diagonal = {"type": "scatter", "x": ends, "y": ends, "mode": "lines", "line": {"color": _RED, "width": 1}}
    return _figure("counted PMI", "predicted PMI", [_points(counted[shown], predicted[shown]), diagonal])


def _plot_calibration(bands: list[Band]) -> Figure | None:
    bands = [band for band in bands if band["ratio"] is not None]
    if not bands:
        return None
    curve = _line([band_name(band) for band in bands], [band["ratio"] for band in bands])
    layout = {"xaxis_type": "category", "xaxis_tickangle": -30, "yaxis_rangemode": "tozero"}
    figure = _figure("predicted PMI", "counted over predicted", [curve], **layout)
    return figure.add_hline(1, line={"color": _RED, "width": 1}, opacity=1)


def _plot_normalizers(model: StoredModel) -> Figure:
    histogram = {
        "type": "histogram",
        "x": np.minimum(pmi_checks.normalizers(model), 4).round(3).tolist(),
        "xbins": {"start": 0, "end": 4.05, "size": 0.05},
        "marker": {"color": _BLUE},
    }
    figure = _figure("Z (4 stands for 4 or more)", "sampled", [histogram], xaxis_range=[0, 4.1])
    return figure.add_vline(1, line={"color": _RED, "width": 1}, opacity=1)


def _plot_importance(model: StoredModel) -> Figure:
    # The rows are spaced evenly on a log scale, as the axis is, so that rare words do not swamp the plot.
    rows = np.unique(np.geomspace(1, len(model), _MOST_POINTS).astype(np.int64) - 1)
    counts = np.maximum(model.counts[rows], 1)
    importance = importances(model)[rows]
    points = _points(counts, importance, text=_names(model, rows), hoverinfo="text")
    return _figure("times seen", "importance", [points], xaxis_type="log")


def _plot_map(model: StoredModel) -> Figure:
    """A dot for each frequent word, near those with near vectors, and as many of their names as fit."""
    rows = pmi_checks.frequent_words(model, _MAP_WORDS)
    positions = _project_to_plane(search.unit_vectors(model.vectors[rows]))
    short_names = _names(model, rows, _LONGEST_NAME)
    named = _choose_named_points(positions, np.array([_width_of(name) for name in short_names]))

    x, y = positions.T
    points = _points(x, y, text=_names(model, rows), hoverinfo="text")
    names = _points(
        x[named], y[named], text=[short_names[point] for point in named], mode="text", hoverinfo="skip"
    )
    # A name is centred on its dot, so those at the sides need room beyond them.
    room = np.ptp(x) * _LONGEST_NAME * 0.8 / _LETTERS_ACROSS_AND_LINES_DOWN[0] or 1
    x_axis = {"visible": False, "range": [float(x.min() - room), float(x.max() + room)]}
    return _figure("", "", [points, names], xaxis=x_axis, yaxis_visible=False, margin={"l": 5, "b": 5})


def _project_to_plane(vectors: np.ndarray) -> np.ndarray:
    """An x and a y for each vector: by t-SNE, or where that cannot work, along the two main directions."""
    word_count, dim = vectors.shape
    vectors_differ = np.ptp(vectors, axis=0).any()
    if word_count > _FEW_WORDS and dim > 2 and vectors_differ:
        manifold = require("sklearn.manifold", "report")
        return manifold.TSNE(perplexity=20, random_state=0).fit_transform(vectors)

    _, _, directions = np.linalg.svd(vectors, full_matrices=False)
    positions = vectors @ directions[:2].T
    missing_axes = 2 - positions.shape[1]  # one word, or one dimension, gives only one direction
    return np.pad(positions, ((0, 0), (0, missing_axes)))


def _choose_named_points(positions: np.ndarray, widths: np.ndarray) -> list[int]:
    """The points whose names are written. Frequent words go first, and each keeps the room around it free."""
    if len(positions) <= _FEW_WORDS:
        return list(range(len(positions)))

    # On this scale, a letter is 1 wide and 1 high.
    shares = (positions - positions.min(axis=0)) / (np.ptp(positions, axis=0) + 1e-9)
    x, y = (shares * _LETTERS_ACROSS_AND_LINES_DOWN).T

    named = []
    has_room = np.ones(len(positions), bool)
    while has_room.any():
        point = int(has_room.argmax())
        named.append(point)
        has_room &= (np.abs(x - x[point]) >= (widths + widths[point]) / 2 + 1) | (np.abs(y - y[point]) >= 1)
    return named


def _width_of(name: str) -> float:
    """A name's width in small letters. Capitals are wider, and Chinese characters wider still."""
    return sum(2 if east_asian_width(letter) == "W" else 1.25 if letter.isupper() else 1 for letter in name)


def _names(model: StoredModel, rows: np.ndarray, longest: int | None = None) -> list[str]:
    """Each row's label, or else its word. They are escaped, because Plotly reads tags in a text."""
    labels = model.labels_at(rows)
    names = [label or model.words[row] for row, label in zip(rows, labels, strict=True)]
    if longest:
        names = [name if len(name) <= longest else name[: longest - 1].rstrip() + "…" for name in names]
    return [html.escape(name, quote=False) for name in names]


def _figure(x_title: str, y_title: str, traces: list[Trace], **layout: Any) -> Figure:
    figure = require("plotly.graph_objects", "report").Figure(traces)
    figure.update_layout(
        template="simple_white",
        margin={"l": 55, "r": 15, "t": 10, "b": 45},
        showlegend=False,
        xaxis_title=x_title,
        yaxis_title=y_title,
    )
    return figure.update_layout(**layout)


def _line(x: list[Any], y: list[Any], **options: Any) -> Trace:
    return {"type": "scatter", "x": x, "y": y, "mode": "lines+markers", "line": {"color": _BLUE}, **options}


def _points(x: np.ndarray, y: np.ndarray, **options: Any) -> Trace:
    """A scatter of dots. Their places are rounded, to keep the page small."""
    return {
        "type": "scatter",
        "x": x.astype(float).round(3).tolist(),
        "y": y.astype(float).round(3).tolist(),
        "mode": "markers",
        "marker": {"color": _BLUE, "size": 4, "opacity": 0.35},
        **options,
    }
