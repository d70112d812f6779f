"""The manual's examples run, and its tables agree with the schemas."""

import gzip
import re
import shlex
import shutil

import pytest
from helpers import ROOT, topic_rows, write_rows

from pmivec_spark.storage import schemas


def blocks(page, language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL
    )


@pytest.mark.slow
def test_the_examples_run(spark, cli, wikipedia, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "corpus").mkdir()
    shutil.copy(wikipedia, "corpus")
    commands = [
        shlex.split(line, comments=True) for block in blocks("cli.md", "sh") for line in block.splitlines()
    ]
    assert len(commands) > 20
    for _, *arguments in commands:
        cli(*arguments)
    for page in ("python.md", "migrating.md", "formats.md"):
        exec("\n".join(blocks(page, "python")), names := {})
        assert len(names) > 2


def test_the_shop_s_examples_run(spark, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    codes = {"t0w0": "22423", "t0w1": "22699"}
    lines = (
        f"{n},{codes.get(item, item)},Regency teacup {item},{n % 40}\n"
        for n, row in enumerate(topic_rows(300))
        for item in row
    )
    (tmp_path / "invoices.csv").write_text("InvoiceNo,StockCode,Description,CustomerID\n" + "".join(lines))
    for line in "".join(blocks("items.md", "sh")).splitlines():
        cli(*shlex.split(line)[1:])
    exec("\n".join(blocks("items.md", "python")), {})
    assert spark.read.parquet(str(tmp_path / "for-customers")).count() == 40 * 5


@pytest.mark.slow
def test_the_lake_s_examples_run(spark, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for day in range(1, 6):
        rows = [[word.replace("t0w0", "physics") for word in row] for row in topic_rows(200, day)]
        file = write_rows(tmp_path / f"logs/2026-01-0{day}/text.txt", rows)
    (tmp_path / "day5.txt.gz").write_bytes(gzip.compress(file.read_bytes()))
    upkeep = re.findall(r"^\| `(pmivec .*?)`", (ROOT / "docs/lake.md").read_text("utf-8"), re.MULTILINE)
    for line in [*"".join(blocks("lake.md", "sh")).splitlines(), *upkeep]:
        cli(*shlex.split(line, comments=True)[1:])
    exec("\n".join(blocks("lake.md", "python")), names := {})
    assert names["model"].version == 4


@pytest.mark.parametrize(("table", "schema"), [
    ("vocabulary", schemas.VOCABULARY), ("pmi", schemas.PMI), ("export", schemas.EXPORT),
    ("neighbors", schemas.NEIGHBORS), ("recommendations", schemas.RECOMMENDATIONS), ("counts", schemas.LAKE_COUNTS),
], ids=lambda value: value if isinstance(value, str) else "")  # fmt: skip
def test_the_documented_tables_are_the_schemas(table, schema):
    section = (
        (ROOT / "docs/formats.md").read_text(encoding="utf-8").split(f"### {table}\n")[1].split("\n#")[0]
    )
    declared = [
        (field.name, str(field.type).replace("item: ", "").replace("float", "float32")) for field in schema
    ]
    assert re.findall(r"^\| `(\w+)` \| (\S+) \|", section, re.MULTILINE) == declared
