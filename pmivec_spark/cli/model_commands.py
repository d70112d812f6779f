"""The commands about a whole model: phrases, verify, info and export. Only a table's export starts a JVM."""

from typing import Any

from pmivec_spark.cli.arguments import Options, add_settings, job_of, needs_spark, printable, show
from pmivec_spark.cli.model_arguments import add_model_command, load_model, load_stored_model, print_note


def register(commands: Any) -> None:
    parser = add_model_command(
        commands, "phrases", _phrases, "the phrases, with their scores and counts", "--top 50"
    )
    parser.add_argument("--top", type=int, metavar="N", help="how many (default: all)")

    add_model_command(
        commands, "verify", _verify, "read all of a model's files, and say if any is damaged", "--json"
    )
    add_model_command(
        commands, "info", _info, "a model's settings and figures, and where its tables are", "--json"
    )
    _register_export(commands)


def _register_export(commands: Any) -> None:
    summary = "write the vectors for other programs"
    parser = add_model_command(commands, "export", _export, summary, "vectors.txt", json=False)
    parser.add_argument(
        "file", metavar="FILE", help="the file to write, or table:NAME; for the projector, a folder"
    )
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument(
        "--binary",
        dest="format",
        action="store_const",
        const="word2vec-binary",
        help="word2vec's binary format",
    )
    formats.add_argument(
        "--format",
        metavar="word2vec|word2vec-binary|glove|parquet|projector",
        help="default: parquet for a .parquet file, else word2vec",
    )
    parser.add_argument("--escape", action="store_true", help="write white space and %% in keys as in a URL")
    add_settings(parser)


def _phrases(options: Options) -> None:
    from pmivec_spark.model.search import checked_top

    phrases = load_model(options).phrases()
    if options.top is not None:
        phrases = phrases[: checked_top(options.top)]

    lines = []
    for phrase in phrases:
        score = "listed" if phrase.score is None else f"{phrase.score:.4f}"
        lines.append(f"{printable(phrase.phrase)}\t{score}\t{phrase.count}")
    show(options, [phrase._asdict() for phrase in phrases], lines)
    if not phrases:
        print_note("the model has no phrases. Train with --phrases, or a lower --phrase-threshold.")


def _verify(options: Options) -> None:
    from pmivec_spark.model.verifying import verify

    verified = verify(load_stored_model(options))
    lines = [f"{options.model} is sound."]
    if not verified.checksums:
        lines.append("It was stored without checksums, so its files were only held to each other.")
    if not verified.tables:
        lines.append("It has no tables.")
    show(options, {"sound": True, **verified._asdict()}, lines)


def _info(options: Options) -> None:
    info = load_model(options).info()
    # The stages' times stay on one line, since some stages have the names of figures, such as "pairs".
    values = {"version": info["version"]} | info["settings"] | info["figures"]
    values |= {"rule": info["rule"], "seconds": info["seconds"]} | info["tables"]
    lines = [f"{name}\t{value}" for name, value in values.items() if value is not None]
    show(options, info, lines)


def _export(options: Options) -> None:
    if needs_spark([options.file], None):
        _export_to_table(options)
    else:
        _export_to_file(options)


def _export_to_table(options: Options) -> None:
    from pmivec_spark.model.export import check_table_options

    check_table_options(options.format, options.escape)
    job = job_of(options)
    from pmivec_spark.run.table_jobs import export_table

    export_table(job, options.model, options.version, options.file)


def _export_to_file(options: Options) -> None:
    from pmivec_spark.model.export import choose_format

    model = load_model(options)
    format = choose_format(options.file, options.format)
    model.export(options.file, format, options.escape)

    negative_dimensions = int((model.signs < 0).sum())
    if negative_dimensions and format != "parquet":
        cure = f"For PMI, subtract the last {negative_dimensions} dimensions."
        print_note(f"this format has no place for signs. {cure}")
