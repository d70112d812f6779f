"""The manual's examples run and print what it shows, and its flags, links and tables are right."""

import re

import manual_runner
import pytest
from helpers import ROOT
from manual_pages import arguments_of, examples_in, flags_in, lines_of_another_form, released_manuals

from pmivec_spark.lake.store.lake_schemas import LAKE_COUNTS
from pmivec_spark.storage import schemas

PAGES = {
    path.name: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}
EXAMPLES = {name: examples_in(text) for name, text in PAGES.items()}
RELEASED_COMMANDS = [
    arguments_of(example.code)
    for manual in released_manuals().values()
    for examples in manual.examples.values()
    for example in examples
    if example.language == "sh"
]
TABLES = {
    "vocabulary": schemas.VOCABULARY,
    "pmi": schemas.PMI,
    "export": schemas.EXPORT,
    "neighbors": schemas.NEIGHBORS,
    "recommendations": schemas.RECOMMENDATIONS,
    "counts": LAKE_COUNTS,
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    manual_runner.write_inputs(folder)
    return folder


def test_the_examples_are_found():
    assert len(EXAMPLES["cli.md"]) > 20
    assert any(example.output for example in EXAMPLES["cli.md"])
    for page in ("README.md", "items.md", "lake.md", "python.md", "migrating.md", "formats.md"):
        assert EXAMPLES[page], page


@pytest.mark.parametrize("page", [page for page, examples in EXAMPLES.items() if examples])
def test_the_examples_that_need_no_spark_run(page, inputs, tmp_path, cli, monkeypatch):
    manual_runner.run_page(EXAMPLES[page], inputs, tmp_path / page, cli, monkeypatch)


def is_new(example):
    """Whether this is more than a command that compatibility/test_released_manual.py runs already."""
    if example.language == "python" or example.output:
        return True
    return arguments_of(example.code) not in RELEASED_COMMANDS


def test_the_new_examples_that_need_spark_run(spark, inputs, tmp_path, cli, monkeypatch):
    manual_runner.create_catalog_tables(spark)
    for page, examples in EXAMPLES.items():
        if any(manual_runner.is_slow(example) and is_new(example) for example in examples):
            manual_runner.run_page(examples, inputs, tmp_path / page, cli, monkeypatch, slow=True)


def test_output_of_another_form_is_noticed():
    printed = "pass 1: loss 0.5\nsun\t0.25\n"
    assert lines_of_another_form("pass 17: loss 1.28\n...\nmoon\t0.9", printed) == []
    assert lines_of_another_form("epoch 17: loss 1.28", printed) == ["epoch 17: loss 1.28"]
    assert lines_of_another_form("moon\t0.9\t12", printed) == ["moon\t0.9\t12"]


def test_every_flag_that_is_named_exists():
    assert not manual_runner.flags_that_no_command_takes(flags_in("".join(PAGES.values())))


def anchors_of(page_text):
    """The anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"^#+ (.*)", page_text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_page_and_a_heading():
    broken = []
    for path in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", path.read_text(encoding="utf-8")):
            target = path.parent / file if file else path
            if not target.exists() or (anchor and anchor not in anchors_of(target.read_text("utf-8"))):
                broken.append(f"{path.name}: {file}#{anchor}")
    assert not broken


@pytest.mark.parametrize("table", TABLES)
def test_the_documented_tables_are_the_schemas(table):
    from_heading = PAGES["formats.md"].split(f"### {table}\n")[1]
    section = from_heading.split("\n#")[0]
    documented = re.findall(r"^\| `(\w+)` \| (\S+) \|", section, re.MULTILINE)
    declared = [
        (
            field.name,
            str(field.type).replace("item: ", "").replace("float", "float32").replace("double", "float64"),
        )
        for field in TABLES[table]
    ]
    assert documented == declared
