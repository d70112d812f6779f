"""What the commands share: one-line errors, flags made from the settings, and printing."""

import argparse
import json
import logging
import re
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from pmivec_spark import config
from pmivec_spark.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from pmivec_spark.job import Job

Options = argparse.Namespace
_METAVARS = {
    "where": "SQL",
    "separator": "TEXT",
    "item_separator": "TEXT",
    "column_names": "NAMES",
    "null_ids": "IDS",
    "time_zone": "ZONE",
    "gap": "TIME",
    "hold_out_after": "DATE",
    "user_dictionary": "FILE",
    "phrase_list": "FILE",
    "attributes": "TABLE",
}
_STAGE_TITLES = {
    "input": "reading",
    "counts": "counting",
    "split": "holding out",
    "vocabulary": "vocabulary",
    "fit": "fitting",
    "run": "running",
}


class Parser(argparse.ArgumentParser):
    """A parser whose complaints are one-line errors, and not a usage text."""

    def __init__(self, **arguments: Any) -> None:
        # A script that shortened a flag would break when a later release added one like it.
        super().__init__(
            allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **arguments
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")

    def parse(self, arguments: Sequence[str] | None) -> Options:
        options, unknown = self.parse_known_args(arguments)
        if not unknown:
            return options
        flag = unknown[0].partition("=")[0]
        command_parser = options.parser
        hint = did_you_mean(flag, command_parser._option_string_actions) if flag.startswith("-") else ""
        hint = hint or f" See `{command_parser.prog} --help`."
        raise InputError(f"`{command_parser.prog}` does not take {flag}.{hint}")


def command(commands: Any, name: str, run: Callable[[Options], Any], summary: str, example: str) -> Parser:
    """Declare a command, and return its parser. `example` is the arguments that its help shows."""
    parser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"example:\n  pmivec {name} {example}",
    )
    parser.set_defaults(run=run, parser=parser)
    parser.add_argument(
        "--verbose", action="store_true", help="show Spark's log, and a failure's stack trace"
    )
    return parser


def add_settings(parser: Parser, *stages: config.Stage) -> None:
    """Add the flags of a Spark job: those of these stages, and those for running."""
    parser.add_argument("--config", metavar="FILE", help="a TOML file of settings; flags override it")
    parser.add_argument("--quiet", action="store_true", help="show only warnings and errors")
    parser.add_argument("--conf", action="append", default=[], metavar="KEY=VALUE", help="a Spark setting")
    for stage in (*stages, "run"):
        group = parser.add_argument_group(_STAGE_TITLES[stage])
        for name in config.names_of(stage):
            add_setting(group, name)


def add_setting(parser: Any, name: str) -> None:
    """Add the flag of one setting, to a parser or to a group of its flags."""
    setting = config.FIELDS[name]
    help = setting.metadata["help"]
    if not help:
        return
    if setting.default is not None and setting.default is not False:
        help += f" (default: {setting.default})"

    kind = setting.metadata["kind"]
    if kind is bool:
        parser.add_argument(config.flag(name), action=argparse.BooleanOptionalAction, help=help)
    else:
        action = _JoinWithCommas if name in config.LISTS else None
        parser.add_argument(config.flag(name), type=kind, metavar=_metavar(name), help=help, action=action)


def _metavar(name: str) -> str:
    """What stands for a flag's value in the help."""
    metadata = config.FIELDS[name].metadata
    if metadata["kind"] is int:
        return "N"
    if metadata["kind"] is float:
        return "X"
    return "|".join(metadata["allowed"]) or _METAVARS.get(name, "NAME")


class _JoinWithCommas(argparse.Action):
    """A flag that is given twice names both values."""

    def __call__(self, parser: Any, options: Options, value: Any, flag: str | None = None) -> None:
        values = [getattr(options, self.dest), value]
        setattr(options, self.dest, ",".join(filter(None, values)))


def chosen_of(options: Options) -> dict[str, Any]:
    """The settings that the user gave, as flags or in the config file."""
    flags = {name: value for name, value in vars(options).items() if name in config.FIELDS}
    return config.given(options.config, flags)


def conf_of(options: Options) -> dict[str, str]:
    """Spark's own settings, from --conf."""
    if any("=" not in setting for setting in options.conf):
        raise InputError("--conf takes KEY=VALUE, such as --conf spark.driver.memory=4g.")
    return dict(setting.split("=", 1) for setting in options.conf)


def job_of(options: Options) -> "Job":
    """Call this before importing a job, so that a bad flag is refused before the slow import of Spark."""
    chosen = chosen_of(options)
    conf = conf_of(options)

    from pmivec_spark.job import Job
    from pmivec_spark.progress import Progress

    if not options.verbose:
        # pyspark and py4j would log the traces of errors that we report in one line.
        logging.disable(logging.CRITICAL)
    return Job(chosen, Progress(options.quiet), conf, options.verbose)


def needs_spark(inputs: Sequence[str], where: str | None) -> bool:
    return bool(where) or any(name.startswith("table:") for name in inputs)


def add_where(parser: Parser) -> None:
    parser.add_argument("--where", metavar="SQL", help=config.FIELDS["where"].metadata["help"])


def add_log_reading(parser: Parser) -> None:
    """The flags of a command that reads its input as a model did, unless they say otherwise."""
    group = parser.add_argument_group(
        "reading (default: as the model was trained; --where true is every row)"
    )
    for name in (*config.LOG_READING, "input_format", "where"):
        add_setting(group, name)


def add_candidate(parser: Parser, dest: str) -> None:
    help = "the last model that a lake's gate stopped"
    parser.add_argument("--candidate", dest=dest, action="store_const", const="candidate", help=help)


def add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def show(options: Options, value: Any, lines: Sequence[str]) -> None:
    """Print the value as JSON with --json, and otherwise the lines."""
    if options.json:
        lake_version = getattr(options, "answering", None)
        print(json_line(_with_version(value, lake_version)))
    elif lines:
        print("\n".join(lines))


def _with_version(value: Any, version: int | str | None) -> Any:
    """An answer from a lake names the version that gave it."""
    if version is None:
        return value
    if isinstance(value, dict):
        return value | {"version": version}
    if value and isinstance(value[0], dict):
        return [row | {"version": version} for row in value]
    # A bare list has no place for the version, and programs expect it to stay a list.
    print(f"note: from version {version}.", file=sys.stderr)
    return value


def json_line(value: Any) -> str:
    """JSON escapes most control codes, but not those past ASCII, some of which end a line."""
    line = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", line)


def printable(word: str) -> str:
    """An item id may hold a line break or a terminal's control codes."""
    return word if word.isprintable() else repr(word)
