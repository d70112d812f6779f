"""What the commands that read a model share: the MODEL argument, opening it, and showing items' labels.

Here and in those commands, the package is imported inside functions, so that `pmivec --help` loads no numpy.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pmivec_spark.cli.arguments import Options, Parser, add_candidate, add_json, command

if TYPE_CHECKING:
    from pmivec_spark.api.model import Model
    from pmivec_spark.model.stored import StoredModel


def add_model_command(
    commands: Any, name: str, run: Callable[[Options], Any], summary: str, example: str, json: bool = True
) -> Parser:
    """Add a command whose first argument is a model. `example` is what follows that argument."""
    parser = command(commands, name, run, summary, f"model {example}")
    parser.add_argument("model", metavar="MODEL", help="a model's folder, or a lake")
    parser.add_argument("--version", type=int, metavar="N", help="an earlier version of a lake's model")
    add_candidate(parser, "version")
    if json:
        add_json(parser)
    return parser


def add_guess(parser: Parser) -> Parser:
    parser.add_argument(
        "--guess", action="store_true", help="give an unknown word a vector from its spelling"
    )
    return parser


def add_ranking_flags(parser: Parser) -> None:
    parser.add_argument("--plain", action="store_true", help="do not discount the scores of rare words")
    parser.add_argument(
        "--skip-forms", action="store_true", help="leave out a word's own forms, such as rivers for river"
    )


def add_weighting(parser: Parser) -> None:
    # Under the name weighting, `job_of` would take this for the training setting.
    parser.add_argument(
        "--weighting",
        dest="text_weighting",
        metavar="rarity|plain",
        help="of a text's words; plain is their bare sum (default: the model's own)",
    )


def load_stored_model(options: Options) -> "StoredModel":
    """Open the command's model. Its version is noted in `options.answering`, for `show` to report."""
    from pmivec_spark.loading import open_model
    from pmivec_spark.storage.locations import locate_stored

    stored = open_model(locate_stored(options.model), options.version)
    options.answering = stored.version
    return replace(stored, guess=getattr(options, "guess", False))


def load_model(options: Options) -> "Model":
    """The command's model, as Python's users get it."""
    from pmivec_spark.api.model import Model

    return Model(load_stored_model(options))


def add_labels(model: "Model", rows: list[dict[str, Any]], id_key: str) -> None:
    """Give each row of an answer the `label` of the item under `id_key`, and say if that is `new`.

    A model without labels, or without attributes, adds no such key.
    """
    from pmivec_spark.api.model import stored_in

    stored = stored_in(model)
    model_rows = stored.find_rows(row[id_key] for row in rows)
    for row, model_row, label in zip(rows, model_rows, stored.labels_at(model_rows), strict=True):
        if stored.labels is not None:
            row["label"] = label
        if stored.has_column("new"):
            row["new"] = bool(model_row >= 0 and stored.is_new[model_row])


def print_note(text: str) -> None:
    """Say something about an answer, on standard error so that it stays out of a pipe."""
    print("note:", text, file=sys.stderr)
