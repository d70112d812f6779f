"""The `pmivec` command: arguments in, words out."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence

from pmivec_spark.cli import (
    cluster_commands,
    evaluation_commands,
    item_commands,
    lake_commands,
    query_commands,
    table_commands,
    training_commands,
)
from pmivec_spark.cli.arguments import Parser
from pmivec_spark.errors import PmivecError, Terminated, escaped, is_retryable
from pmivec_spark.signals import stopping_on_sigterm
from pmivec_spark.storage.site import find_spark
from pmivec_spark.version import __version__

_SPARKS = ("pyspark", "py4j", "pandas")  # what the install without Spark leaves out


def build_parser() -> Parser:
    parser = Parser(
        prog="pmivec",
        description="Word vectors whose inner product is pointwise mutual information.",
        epilog="example:\n  pmivec train corpus/ --out model && pmivec neighbors model physics",
    )
    parser.add_argument("--version", action="version", version=f"pmivec {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (
        training_commands,
        query_commands,
        item_commands,
        evaluation_commands,
        table_commands,
        lake_commands,
        cluster_commands,
    ):
        module.register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options, logged = None, logging.root.manager.disable
    find_spark()
    if arguments is None:  # the process is ours, and Python's last collection would only delay its exit
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a locale's encoding may lack a word's letters
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        options = build_parser().parse(arguments)
        with stopping_on_sigterm():
            options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Terminated:
        return _fail("Terminated. Run the same command again to resume.", Terminated.exit_code)
    except KeyboardInterrupt:
        return _fail("Interrupted. Run the same command again to resume.", 130)
    except Exception as error:
        if getattr(options, "verbose", False):
            import traceback

            traceback.print_exc()
        if isinstance(error, PmivecError):
            return _fail(str(error), error.exit_code)
        if isinstance(error, ModuleNotFoundError) and (name := str(error.name).split(".")[0]) in _SPARKS:
            cure = "Set SPARK_HOME and install pandas, or run `pip install .` in the checkout."
            return _fail(f"This command needs Spark, and this Python lacks {name}. {cure}", 2)
        if isinstance(error, OSError) or is_retryable(error):
            return _fail(f"{error}. Nothing stored was lost; put that right and run again.", 1)
        return _fail(f"Unexpected {type(error).__name__}: {error}. Run with --verbose and report it.", 1)
    finally:
        logging.disable(logged)  # the caller may be a program of the user's
    return 0


def _fail(message: str, code: int) -> int:
    print("pmivec: error:", escaped(" ".join(message.splitlines())), file=sys.stderr)
    return code
