"""The commands that prepare for a cluster."""

import sys
from typing import Any

from pmivec_spark import config
from pmivec_spark.cli.arguments import (
    Options,
    add_json,
    add_settings,
    chosen_of,
    command,
    conf_of,
    job_of,
    needs_spark,
    show,
)
from pmivec_spark.cli.training_commands import add_input

_SIZES = {
    "shuffle_bytes": "shuffled",
    "broadcast_bytes_per_pass": "broadcast each pass",
    "model_bytes": "model",
    "driver_python_bytes": "Python on the driver",
    "task_python_bytes": "Python for each core",
    "peak_memory_bytes": "peak memory in local mode",
}


def register(commands: Any) -> None:
    parser = command(
        commands,
        "plan",
        _plan,
        "estimate a run's size from a sample, and suggest settings",
        "corpus/ --cores 64",
    )
    add_input(parser)
    add_json(parser)
    parser.add_argument(
        "--cores", type=int, metavar="N", help="of the whole cluster (default: this machine's)"
    )
    parser.add_argument("--executor-cores", type=int, default=2, metavar="N", help="default: 2")
    add_settings(parser, "input", "counts", "split", "vocabulary", "fit")

    parser = command(
        commands, "package", _package, "build the code and environment for spark-submit", "--out dist"
    )
    parser.add_argument("--out", default="dist", metavar="FOLDER", help="default: dist")

    parser = command(
        commands, "jars", _jars, "fetch the jars for Delta or S3, and print them for --jars", "--delta --s3"
    )
    parser.add_argument("--delta", action="store_true")
    parser.add_argument("--s3", action="store_true")
    parser.add_argument(
        "--conf", action="append", default=[], metavar="KEY=VALUE", help="such as spark.jars.repositories"
    )


def _plan(options: Options) -> None:
    from pmivec_spark.run.planning import SAMPLE_BYTES, plan

    settings = config.resolve(chosen_of(options))
    if needs_spark(options.inputs, settings.input.where):
        job = job_of(options)
        from pmivec_spark.run.fetching import fetch_rows

        with fetch_rows(job, settings, options.inputs, SAMPLE_BYTES) as (file, file_settings, share):
            estimate = plan([file], file_settings, options.cores, options.executor_cores, share)
    else:
        estimate = plan(options.inputs, settings, options.cores, options.executor_cores)
    show(options, estimate, _plan_lines(estimate))


def _plan_lines(estimate: dict[str, Any]) -> list[str]:
    """The lines of a Spark properties file, with the estimates as its comments."""
    lines = [f"# From {estimate['sampled_share']:.1%} of the input, for {estimate['cores']} cores:"]
    for name in ("tokens", "words", "pairs", "partitions"):
        lines.append(f"#   {name:<26}{estimate[name]:>18,}")
    for name, label in _SIZES.items():
        lines.append(f"#   {label:<26}{estimate[name] / 2**30:>14,.2f} GiB")
    lines.append("# For spark-submit --properties-file:")
    for name, value in estimate["spark"].items():
        lines.append(f"{name:<32}{value}")
    return lines


def _package(options: Options) -> None:
    from pmivec_spark.spark.packaging import CODE, ENVIRONMENT, build

    libraries = build(options.out)
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    print(f"Packed {', '.join(libraries)} for Python {python}. Give spark-submit:", file=sys.stderr)
    print(
        f"--py-files {options.out}/{CODE} --archives {options.out}/{ENVIRONMENT}#environment --conf "
        "spark.executorEnv.PYTHONPATH=environment"
    )


def _jars(options: Options) -> None:
    from pmivec_spark.spark import jars, java

    if not (options.delta or options.s3):
        options.parser.error("give --delta, --s3 or both")
    java.check_java()
    coordinates = jars.coordinates(options.delta, options.s3)
    paths = jars.fetch(coordinates, conf_of(options))
    print(",".join(paths))
