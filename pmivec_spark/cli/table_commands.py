"""The commands that apply a model on Spark and write a table.

Jobs are imported only when they run, so that the other commands start without loading Spark.
"""

from typing import Any

from pmivec_spark import config
from pmivec_spark.cli.arguments import Options, Parser, add_setting, add_settings, add_where, job_of
from pmivec_spark.cli.item_filter_flags import add_min_count
from pmivec_spark.cli.model_arguments import add_guess, add_model_command, add_ranking_flags, add_weighting
from pmivec_spark.cli.training_commands import add_input


def register(commands: Any) -> None:
    summary = "add each row's vector to a table of texts"
    example = "posts.parquet --column body --out embedded"
    parser = add_model_command(commands, "embed-table", _embed, summary, example, json=False)
    add_guess(parser)
    add_weighting(parser)
    add_input(parser)
    parser.add_argument("--column", metavar="NAME", help="the column of text, or of token arrays")
    add_where(parser)
    for name in ("input_format", *config.FILE_READING):
        add_setting(parser, name)
    parser.add_argument("--output-column", default="vector", metavar="NAME", help="default: vector")
    _add_output(parser)

    summary = "write every word's nearest words as a table"
    parser = add_model_command(
        commands, "neighbors-table", _neighbors, summary, "--top 20 --out neighbors", json=False
    )
    parser.add_argument(
        "--top", type=int, default=10, metavar="N", help="how many for each word (default: 10)"
    )
    parser.add_argument(
        "--exact",
        action="store_true",
        help="score every pair, even past 50,000 words (default: an index, with a recall of 0.95)",
    )
    add_min_count(parser)
    add_ranking_flags(parser)
    _add_output(parser)


def _add_output(parser: Parser) -> None:
    parser.add_argument(
        "--out", required=True, metavar="TABLE", help="a folder for Parquet files, or table:NAME"
    )
    add_settings(parser)


def _embed(options: Options) -> None:
    job = job_of(options)
    from pmivec_spark.run.table_jobs import embed_table

    embed_table(
        job,
        options.model,
        options.version,
        options.inputs,
        options.out,
        options.output_column,
        options.guess,
        options.text_weighting,
    )


def _neighbors(options: Options) -> None:
    job = job_of(options)
    from pmivec_spark.model.neighbors.candidates import TableRequest
    from pmivec_spark.run.table_jobs import neighbors_table

    request = TableRequest(options.top, options.min_item_count, options.plain, options.skip_forms)
    neighbors_table(job, options.model, options.version, options.out, request, options.exact)
