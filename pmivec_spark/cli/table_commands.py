"""The commands that apply a model on Spark and write a table."""

from typing import Any

from pmivec_spark.cli.arguments import Options, add_settings, add_where, job_of
from pmivec_spark.cli.query_commands import add_guess, query
from pmivec_spark.cli.training_commands import add_input


def register(commands: Any) -> None:
    summary = "add each row's vector to a table of texts"
    embed = query(
        commands, "embed-table", _embed, summary, "posts.parquet --column body --out embedded", json=False
    )
    add_input(add_guess(embed))
    embed.add_argument("--column", metavar="NAME", help="the column of text, or of token arrays")
    add_where(embed)
    embed.add_argument("--input-format", metavar="text|parquet|jsonl|delta", help="default: by file name")
    embed.add_argument("--output-column", default="vector", metavar="NAME", help="default: vector")

    summary = "write every word's nearest words as a table"
    neighbors = query(
        commands, "neighbors-table", _neighbors, summary, "--top 20 --out neighbors", json=False
    )
    neighbors.add_argument(
        "--top", type=int, default=10, metavar="N", help="how many for each word (default: 10)"
    )
    for parser in (embed, neighbors):
        parser.add_argument(
            "--out", required=True, metavar="TABLE", help="a folder for Parquet files, or table:NAME"
        )
        add_settings(parser)


def _embed(options: Options) -> None:
    job = job_of(options)
    from pmivec_spark.run.table_jobs import embed_table

    embed_table(
        job, options.model, options.version, options.inputs, options.out, options.output_column, options.guess
    )


def _neighbors(options: Options) -> None:
    job = job_of(options)
    from pmivec_spark.run.table_jobs import neighbors_table

    neighbors_table(job, options.model, options.version, options.out, options.top)
