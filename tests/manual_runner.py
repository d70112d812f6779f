"""Runs a page's examples, in order, on small made-up data.

Today's manual (test_docs.py) and each released one (compatibility/test_released_manual.py) both use this.
"""

import datetime
import gzip
import re
import shutil
from unittest import mock

import in_process
from helpers import topic_rows, write_rows
from manual_pages import arguments_of, lines_of_another_form

import pmivec_spark as pmivec
from pmivec_spark.cli import build_parser
from pmivec_spark.spark import session

# The words that the examples ask about. Each takes the place of one made-up word.
WORDS = """
    moon lunar orbit landing landed crew flight earth sun physics ice cold water acid strong government
    man king woman father abraham lincoln the on to a is in river my photosynthesis
""".split()  # noqa: SIM905
STOCK_CODES = {"t0w0": "22423", "t0w1": "22699", "t0w2": "POST"}
CUSTOMERS = 150

# These are only parsed. They need a cluster or a bucket, or they fetch or pack hundreds of megabytes.
_CANNOT_RUN_HERE = re.compile(r"://|pmivec (package|jars)\b")
# These need Spark itself, so only the slow tests run them.
_NEEDS_SPARK = re.compile(r"table:|--where|\w-table\b|from pyspark")
# The demo needs no Spark SQL, but it trains on real text, which takes a while.
_DEMO = re.compile(r"pmivec demo\b")
# The manual names these flags of pip, spark-submit, Docker, cloud tools and the benchmark scripts.
_FLAGS_OF_OTHER_PROGRAMS = {
    "--long",
    *("--no-deps", "--properties-file", "--deploy-mode", "--jars", "--rm", "--build", "--scale"),
    *("--additional-python-modules", "--enable-glue-datacatalog", "--cluster", "--region", "--shared"),
    "--on-spark",
}


def is_slow(example):
    return bool(_NEEDS_SPARK.search(example.code) or _DEMO.search(example.code))


def write_inputs(folder):
    """Writes every file that an example expects to find, with the models that other pages train."""
    write_rows(folder / "corpus/text.txt", _text_rows(1500, seed=0))
    write_rows(folder / "news.txt", [[*row, "pikachu"] for row in _text_rows(50, seed=9)])
    for day in range(1, 6):
        write_rows(folder / f"logs/2026-01-0{day}/text.txt", _text_rows(200, seed=day))
    (folder / "day5.txt.gz").write_bytes(gzip.compress((folder / "logs/2026-01-05/text.txt").read_bytes()))
    (folder / "sets").mkdir()
    (folder / "sets/men.tsv").write_text("moon\tlunar\t9\nmoon\tking\t2\nice\tcold\t7\n")
    (folder / "sets/google-analogies.txt").write_text("man king woman father\n")

    _write_invoices(folder / "invoices.csv")
    for date in _dates_that_may_be_yesterday():
        _write_invoices(folder / f"invoices/{date}.csv")

    with mock.patch.object(session, "running", in_process.running):
        pmivec.train(folder / "corpus", folder / "model", dim=8, quiet=True)
        log = {"column": "StockCode", "group_by": "InvoiceNo", "label": "Description", "baskets": True}
        pmivec.train(folder / "invoices.csv", folder / "shop", preset="items", dim=8, quiet=True, **log)


def _text_rows(count, seed):
    """Every twentieth row ends in the phrase "new york" and a rare word, and one row is empty."""
    made_up = [f"t{topic}w{rank}" for rank in range(12) for topic in range(6)]
    real_word = dict(zip(made_up, WORDS, strict=False))
    rows = [[real_word.get(word, word) for word in row] for row in topic_rows(count, seed)]
    for number in range(0, count, 20):
        rows[number] += ["new", "york", f"rare{number}"]
    return [*rows, []]


def _write_invoices(path):
    lines = ["InvoiceNo,StockCode,Description,Quantity,InvoiceDate,CustomerID\n"]
    for invoice, basket in enumerate(topic_rows(300)):
        date = datetime.date(2011, 10, 17) + datetime.timedelta(days=invoice // 10)
        for item in basket:
            code = STOCK_CODES.get(item, item)
            lines.append(f"{invoice},{code},Regency teacup {item},1,{date},{invoice % CUSTOMERS}\n")
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(lines))


def _dates_that_may_be_yesterday():
    """A night's default date is yesterday, and midnight may pass while the tests run."""
    today = datetime.datetime.now(datetime.timezone.utc).date()
    return [today - datetime.timedelta(days=1), today]


def create_catalog_tables(spark):
    dates = _dates_that_may_be_yesterday()
    rows = [(" ".join(row), str(date)) for date in dates for row in _text_rows(200, seed=0)]
    spark.sql("DROP DATABASE IF EXISTS shop CASCADE")
    spark.sql("CREATE DATABASE shop")
    spark.createDataFrame(rows, ["body", "day"]).write.saveAsTable("shop.reviews")


def run_page(examples, inputs, folder, cli, monkeypatch, slow=False):
    """Runs the examples in a copy of `inputs` at `folder`, which becomes the current folder.

    An example that is not run must still be accepted by the argument parser, or by Python's compiler.
    """
    shutil.copytree(inputs, folder)
    monkeypatch.chdir(folder)
    python_names = {}
    for example in examples:
        if _CANNOT_RUN_HERE.search(example.code) or (is_slow(example) and not slow):
            _parse(example)
        elif _NEEDS_SPARK.search(example.code):
            _run(example, cli, python_names)
        else:
            with mock.patch.object(session, "running", in_process.running):
                _run(example, cli, python_names)


def _parse(example):
    if example.language == "python":
        compile(example.code, "<example>", "exec")
    else:
        build_parser().parse(arguments_of(example.code))


def _run(example, cli, python_names):
    if example.language == "python":
        exec(example.code, python_names)
        return
    said = cli.run(*arguments_of(example.code))
    shows_a_failure = "pmivec: error:" in example.output
    assert (said.code != 0) == shows_a_failure, f"{example.code}\n{said.err}"
    printed = said.err + said.out
    assert not lines_of_another_form(example.output, printed), f"{example.code}\n{printed}"


def flags_that_no_command_takes(flags):
    main_parser = build_parser()
    [commands] = (action.choices for action in main_parser._actions if action.choices)
    existing = {flag for parser in commands.values() for flag in parser._option_string_actions}
    return set(flags) - existing - _FLAGS_OF_OTHER_PROGRAMS
