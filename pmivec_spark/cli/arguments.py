"""What the commands share: one-line errors, flags made from the settings, and printing."""

import argparse
import json
import re
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from pmivec_spark import config
from pmivec_spark.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from pmivec_spark.job import Job

Options = argparse.Namespace
_SHOWN = {"where": "SQL", "gap": "TIME", "hold_out_after": "DATE", **dict.fromkeys(config.FILES, "FILE")}


class Parser(argparse.ArgumentParser):
    def __init__(self, **arguments: Any) -> None:
        # A script that shortened a flag would break when a later release added one like it.
        super().__init__(
            allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **arguments
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")

    def parse(self, arguments: Sequence[str] | None) -> Options:
        options, unknown = self.parse_known_args(arguments)
        if unknown:
            name, command = unknown[0].partition("=")[0], options.parser
            hint = did_you_mean(name, command._option_string_actions) if name.startswith("-") else ""
            raise InputError(
                f"`{command.prog}` does not take {name}.{hint or f' See `{command.prog} --help`.'}"
            )
        return options


def command(commands: Any, name: str, run: Callable[[Options], Any], summary: str, example: str) -> Parser:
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
    parser.add_argument("--config", metavar="FILE", help="a TOML file of settings; flags override it")
    parser.add_argument("--quiet", action="store_true", help="show only warnings and errors")
    parser.add_argument("--conf", action="append", default=[], metavar="KEY=VALUE", help="a Spark setting")
    titles = {
        "input": "reading",
        "counts": "counting",
        "split": "holding out",
        "fit": "fitting",
        "run": "running",
    }
    for stage in (*stages, "run"):
        group = parser.add_argument_group(titles.get(stage, stage))
        for name in config.names_of(stage):
            add_setting(group, name)


def add_setting(parser: Any, name: str) -> None:
    field = config.FIELDS[name]
    kind, allowed, help = (field.metadata[key] for key in ("kind", "allowed", "help"))
    if not help:
        return
    help += "" if field.default is None or field.default is False else f" (default: {field.default})"
    if kind is bool:
        parser.add_argument(config.flag(name), action=argparse.BooleanOptionalAction, help=help)
    else:
        shown = {int: "N", float: "X"}.get(kind) or "|".join(allowed) or _SHOWN.get(name, "NAME")
        parser.add_argument(
            config.flag(name),
            type=kind,
            metavar=shown,
            help=help,
            action=_Joining if name == "group_by" else None,
        )


class _Joining(argparse.Action):
    """A flag that is given twice names both columns."""

    def __call__(self, parser: Any, options: Options, value: Any, flag: str | None = None) -> None:
        setattr(options, self.dest, ",".join(filter(None, (getattr(options, self.dest), value))))


def chosen_of(options: Options) -> dict[str, Any]:
    return config.given(options.config, {k: v for k, v in vars(options).items() if k in config.FIELDS})


def conf_of(options: Options) -> dict[str, str]:
    if any("=" not in setting for setting in options.conf):
        raise InputError("--conf takes KEY=VALUE, such as --conf spark.driver.memory=4g.")
    return dict(setting.split("=", 1) for setting in options.conf)


def job_of(options: Options) -> "Job":
    chosen, conf = chosen_of(options), conf_of(options)
    import logging

    from pmivec_spark.job import Job
    from pmivec_spark.progress import Progress

    if not options.verbose:  # pyspark and py4j log the traces of errors that we report in one line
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
    """JSON from a lake's model names the version that is `answering`."""
    if options.json:
        if (version := vars(options).get("answering")) is not None:
            if isinstance(value, dict):
                value = value | {"version": version}
            elif value and isinstance(value[0], dict):
                value = [row | {"version": version} for row in value]
            else:  # a bare list, which programs read as one
                print(f"note: from version {version}.", file=sys.stderr)
        print(json_line(value))
    elif lines:
        print("\n".join(lines))


def json_line(value: Any) -> str:
    """JSON escapes most control codes, but not those past ASCII, some of which end a line."""
    line = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", line)


def printable(word: str) -> str:
    """An item id may hold a line break or a terminal's control codes."""
    return word if word.isprintable() else repr(word)
