"""The commands that show whether a model is good. They start no JVM."""

from typing import Any

from .. import config
from .arguments import Options, show
from .queries import add_guess, query, stored_of


def register(commands: Any) -> None:
    summary = "test a model's PMI on held-out data, and score it on similarity and analogy sets"
    example = "wordsim353.tsv analogies.txt --held-out more.txt"
    evaluate = add_guess(query(commands, "evaluate", _evaluate, summary, example))
    evaluate.add_argument(
        "sets", nargs="*", metavar="SET", help="similarity or analogy files, or folders of them"
    )
    report = query(commands, "report", _report, "write a page about a model", "--out report.html", json=False)
    report.add_argument("--out", required=True, metavar="FILE.html")
    for parser in (evaluate, report):
        parser.add_argument(
            "--held-out",
            nargs="+",
            metavar="INPUT",
            help="data that the model was not trained on (default: the rows that --hold-out set aside)",
        )
        for flag, what in (("--column", "text or items"), ("--weight-column", "weights")):
            parser.add_argument(flag, metavar="NAME", help=f"of the held-out {what} (default: the model's)")


def _columns(options: Options) -> dict[str, Any]:
    return config.given(None, {"column": options.column, "weight_column": options.weight_column})


def _evaluate(options: Options) -> None:
    from ..model import evaluation

    result = evaluation.evaluate(stored_of(options), options.sets, options.held_out or [], _columns(options))
    rows = evaluation.held_out_lines(result["held_out"]) if "held_out" in result else []
    rows += evaluation.set_lines(result)
    rows += evaluation.training_lines(result["training"]) if "training" in result else []
    width = max(len(row.name) for row in rows)
    lines = [f"{name:<{width}}  {'  n/a' if x is None else f'{x:.3f}'}  {note}" for name, x, note in rows]
    if verdict := result.get("verdict"):
        lines = [f"On held-out data: {verdict['grade']}", *(f"  {x}" for x in verdict["advice"]), "", *lines]
    show(options, result, lines)


def _report(options: Options) -> None:
    from ..model.report import write_report
    from ..storage.locations import locate

    name = locate(options.model).name
    write_report(stored_of(options), name, options.out, options.held_out or [], _columns(options))
