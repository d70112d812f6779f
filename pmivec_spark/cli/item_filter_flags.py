"""The flags that choose which items or words may be answers."""

from typing import TYPE_CHECKING

from pmivec_spark.cli.arguments import Options, Parser
from pmivec_spark.errors import InputError

if TYPE_CHECKING:
    from pmivec_spark.recommend.item_filter import ItemFilter


def add_filter_flags(parser: Parser) -> None:
    for flag, meaning in (("--allow", "give only these"), ("--deny", "never give these")):
        help = f"{meaning}; @FILE stands for a file with an id a line"
        parser.add_argument(flag, nargs="+", action="extend", metavar="ITEM", help=help)
    add_min_count(parser)
    parser.add_argument("--since", metavar="DATE", help="leave out the items not seen on this date or later")
    parser.add_argument("--only-new", action="store_true", help="give only the new items of --attributes")


def add_min_count(parser: Parser) -> None:
    # Under the name min_count, `job_of` would take this for the training setting.
    parser.add_argument(
        "--min-count",
        dest="min_item_count",
        type=int,
        default=0,
        metavar="N",
        help="leave out those seen fewer times",
    )


def filter_of(options: Options) -> "ItemFilter":
    from pmivec_spark.recommend.item_filter import ItemFilter

    allow = None if options.allow is None else _expand_ids(options.allow)
    deny = _expand_ids(options.deny or [])
    return ItemFilter(allow, deny, options.min_item_count, options.since, options.only_new)


def _expand_ids(arguments: list[str]) -> list[str]:
    """The ids that were given outright, and then those in each @FILE."""
    ids = [argument for argument in arguments if not argument.startswith("@")]
    for argument in arguments:
        if argument.startswith("@"):
            ids += _read_ids(argument.removeprefix("@"))
    return ids


def _read_ids(name: str) -> list[str]:
    from pmivec_spark.read.formats.opening import open_text
    from pmivec_spark.storage.locations import locate_stored

    file = locate_stored(name)
    if not file.entry():
        raise InputError(f"There is no file at {name}. Check the path.")
    with file.reading() as path, open_text(str(path)) as text:
        return [line.strip() for line in text if line.strip()]
