"""The tables that `pmivec history` prints, made from the summary that `Lake.history` returns."""

import datetime
from typing import Any

Row = dict[str, Any]


def history_lines(history: dict[str, Any]) -> list[str]:
    lines = _batch_table(history["batches"])
    if history["gaps"]:
        lines += ["", *_gap_table(history["gaps"])]
    if history["erased"]:
        lines += ["", f"Erased: {', '.join(history['erased'])}"]
    lines += ["", *_version_table(history["versions"], history["current"])]
    if history["half_life_days"]:
        lines += ["", f"Batches fade, with a half-life of {history['half_life_days']:g} days."]
    if history["gated"]:
        lines += ["", *_gated_table(history["gated"])]
    if history["candidate"]:
        lines.append("The last of those left a model: see it with --candidate.")
    return lines


def _batch_table(batches: list[Row]) -> list[str]:
    lines = [f"{'batch':<24}{'rows':>14}{'tokens':>16}"]
    for batch in batches:
        line = "{batch:<24}{rows:>14,}{tokens:>16,}".format(**batch)
        if batch["follows"]:
            line += "  follows {table}, at version {version}".format(**batch["follows"])
        lines.append(line)
    return lines


def _gap_table(gaps: list[Row]) -> list[str]:
    """Consecutive days that have the same status share a line."""
    runs: list[list[Row]] = []
    for gap in gaps:
        if runs and _continues(runs[-1][-1], gap):
            runs[-1].append(gap)
        else:
            runs.append([gap])

    lines = [f"{'gap':<27}why"]
    for run in runs:
        span = run[0]["batch"]
        if len(run) > 1:
            span += f" to {run[-1]['batch']}"
        lines.append(f"{span:<26} {run[0]['status']}")
    return lines


def _continues(previous: Row, gap: Row) -> bool:
    distance = datetime.date.fromisoformat(gap["date"]) - datetime.date.fromisoformat(previous["date"])
    return distance.days == 1 and gap["status"] == previous["status"]


def _version_table(versions: list[Row], current: int | None) -> list[str]:
    lines = [f"{'version':<9}{'published':<27}{'batches':>7}{'words':>12}{'loss':>9}{'drift':>9}"]
    for version in versions:
        drift = "" if version["drift"] is None else f"{version['drift']:.4f}"
        line = "{version:<9}{published:<27}{batches:>7,}{words:>12,}{loss:>9.4f}".format(**version)
        line += f"{drift:>9}"
        if version["version"] == current:
            line += "  current"
        elif version["vacuumed"]:
            line += "  vacuumed"
        lines.append(line)
    return lines


def _gated_table(nights: list[Row]) -> list[str]:
    lines = [f"{'gated':<27}{'night':<12}why"]
    lines += [f"{night['time']:<27}{night['date'] or '':<12}{night['reason']}" for night in nights]
    return lines
