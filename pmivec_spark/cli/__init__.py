"""The `pmivec` command. Each `*_commands.py` declares some commands' flags, calls a job, and prints.

A command imports its job only when it runs, so that `--help` and the queries start quickly and need no Spark.
"""

import atexit
import gc
import io
import logging
import os
import sys
import traceback
from collections.abc import Sequence

from pmivec_spark.cli import (
    cluster_commands,
    evaluation_commands,
    item_commands,
    lake_commands,
    model_commands,
    query_commands,
    table_commands,
    training_commands,
)
from pmivec_spark.cli.arguments import Parser
from pmivec_spark.errors import (
    InputError,
    PmivecError,
    Terminated,
    denied_error,
    escape_controls,
    is_denied,
    is_retryable,
)
from pmivec_spark.signals import stopping_on_sigterm
from pmivec_spark.storage.site import find_spark
from pmivec_spark.version import __version__

# The install without Spark leaves these packages out.
_SPARK_PACKAGES = ("pyspark", "py4j", "pandas")
_INTERRUPTED_CODE = 130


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
        model_commands,
        item_commands,
        evaluation_commands,
        table_commands,
        lake_commands,
        cluster_commands,
    ):
        module.register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code. Every failure is printed as one line."""
    find_spark()
    if arguments is None:
        # The process is ours, and Python's last garbage collection would only delay its exit.
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The locale's encoding may lack a word's letters.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")

    verbose = False
    disabled_log_level = logging.root.manager.disable
    try:
        options = build_parser().parse(arguments)
        verbose = options.verbose
        with stopping_on_sigterm():
            options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has what it wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Terminated:
        return _fail("Terminated. Run the same command again to resume.", Terminated.exit_code)
    except KeyboardInterrupt:
        return _fail("Interrupted. Run the same command again to resume.", _INTERRUPTED_CODE)
    except Exception as error:
        if verbose:
            traceback.print_exc()
        explained = _explained(error)
        return _fail(str(explained), explained.exit_code)
    finally:
        # A job switches logging off, and the caller may be a program that wants it back.
        logging.disable(disabled_log_level)
    return 0


def _explained(error: Exception) -> PmivecError:
    """Any error as one of ours, which names a cause and a cure."""
    if isinstance(error, PmivecError):
        return error
    if isinstance(error, ModuleNotFoundError):
        package = str(error.name).partition(".")[0]
        if package in _SPARK_PACKAGES:
            cure = "Set SPARK_HOME and install pandas, or run `pip install .` in the checkout."
            return InputError(f"This command needs Spark, and this Python lacks {package}. {cure}")
    if is_denied(error):
        return denied_error("a file", error)
    if isinstance(error, OSError) or is_retryable(error):
        return PmivecError(f"{error}. Nothing stored was lost; put that right and run again.")
    return PmivecError(f"Unexpected {type(error).__name__}: {error}. Run with --verbose and report it.")


def _fail(message: str, code: int) -> int:
    line = " ".join(message.splitlines())
    print("pmivec: error:", escape_controls(line), file=sys.stderr)
    return code
