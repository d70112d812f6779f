"""The commands that make a model on Spark, and `preview`, which shows how they would read an input."""

import sys
from typing import Any

from pmivec_spark import config
from pmivec_spark.cli.arguments import (
    Options,
    Parser,
    add_json,
    add_setting,
    add_settings,
    chosen_of,
    command,
    job_of,
    printable,
    show,
)


def register(commands: Any) -> None:
    parser = command(
        commands, "train", _train, "train a model on text or item ids", "corpus/ --out model --dim 200"
    )
    add_input(parser)
    _add_out(parser, "MODEL")
    add_settings(parser, "input", "counts", "split", "vocabulary", "fit")

    summary = "show a sample of the input as training would see it; needs no Java"
    parser = command(commands, "preview", _preview, summary, "corpus/ --column body")
    add_input(parser)
    parser.add_argument("--out", metavar="MODEL", help="ignored, so that a `train` command can be reused")
    add_json(parser)
    add_settings(parser, "input", "counts", "split", "vocabulary", "fit")

    parser = command(commands, "count", _count, "count a corpus once, for many fits", "corpus/ --out counts")
    add_input(parser)
    _add_out(parser, "COUNTS")
    add_settings(parser, "input", "counts", "split", "vocabulary")
    add_setting(parser, "preset")

    parser = command(commands, "fit", _fit, "fit a model to stored counts", "counts --out model --dim 300")
    parser.add_argument("counts", metavar="COUNTS", help="a folder that count or train wrote; or see --pairs")
    parser.add_argument(
        "--pairs", action="store_const", const=True, help="COUNTS is a table with columns a, b and count"
    )
    _add_out(parser, "MODEL")
    add_settings(parser, "vocabulary", "fit")

    summary = "give a model vectors for the new words of a text"
    parser = command(commands, "fold-in", _fold_in, summary, "model news.txt --out model2")
    parser.add_argument("model", metavar="MODEL")
    add_input(parser)
    _add_out(parser, "MODEL")
    add_settings(parser, "input", "vocabulary")

    parser = command(
        commands, "demo", _demo, "train on a sample of Wikipedia and show some answers", "--out demo-model"
    )
    parser.add_argument(
        "--out", default="demo-model", metavar="MODEL", help="the folder to write (default: demo-model)"
    )
    add_settings(parser, "vocabulary", "fit")


def add_input(parser: Parser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="files, folders, globs, Delta tables, or table:NAME"
    )


def _add_out(parser: Parser, what: str) -> None:
    parser.add_argument("--out", required=True, metavar=what, help="the folder to write")


def _train(options: Options) -> None:
    job = job_of(options)
    from pmivec_spark.run import training_jobs

    training_jobs.train(job, options.inputs, options.out)


def _preview(options: Options) -> None:
    from pmivec_spark.read.previewing import preview

    sample, refusal = preview(options.inputs, config.resolve(chosen_of(options)))
    show(options, sample, _preview_lines(sample))
    for warning in sample["warnings"]:
        print("warning:", warning, file=sys.stderr)
    # What training would refuse is raised last, so that the sample can show why.
    if refusal:
        raise refusal


def _preview_lines(sample: dict[str, Any]) -> list[str]:
    formats = ", ".join(f"{name} ({count:,} of the files)" for name, count in sample["formats"].items())
    codecs = "".join(f"; packed with {codec}" for codec in sample["packed"])
    size = "{rows:,} rows, {tokens:,} tokens".format(**sample["figures"])
    dropped = "; ".join(f"{count:,} {what}" for what, count in sample["dropped"].items())
    rows = [" | ".join(map(printable, tokens)) for tokens in sample["rows"]]
    commonest = ", ".join(f"{printable(word)} {count:,}" for word, count in sample["commonest"].items())
    return [
        f"format:    {formats}{codecs}",
        f"sample:    {sample['sampled_share']:.1%} of the input, {size}",
        f"dropped:   {dropped or 'nothing'}",
        *(f"row:       {row}" for row in rows),
        f"commonest: {commonest}",
    ]


def _count(options: Options) -> None:
    job = job_of(options)
    from pmivec_spark.run import training_jobs

    training_jobs.count(job, options.inputs, options.out)


def _fit(options: Options) -> None:
    job = job_of(options)
    from pmivec_spark.run import training_jobs

    training_jobs.fit(job, options.counts, options.out)


def _fold_in(options: Options) -> None:
    job = job_of(options)
    from pmivec_spark.run import training_jobs

    training_jobs.fold_in(job, options.model, options.inputs, options.out)


def _demo(options: Options) -> None:
    from pmivec_spark.api.model import load
    from pmivec_spark.run.demo import WORDS, train_demo

    train_demo(job_of(options), options.out)
    model = load(options.out)
    for word in WORDS:
        if word in model:
            neighbors = [neighbor for neighbor, _ in model.neighbors(word, 6)]
            print(f"{word}: {', '.join(neighbors)}")
    print(f"Now try: pmivec neighbors {options.out} war")
