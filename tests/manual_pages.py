"""Reads the examples out of the manual's Markdown, and compares the output shown with the output printed.

| A block marked | Holds |
|---|---|
| `sh`, or nothing | commands |
| `console` | commands that start with `$ `, each followed by its output |
| `python` | a program |
| `pycon` | statements that start with `>>> `, each followed by its output |

A table row that starts with a whole command in backticks is an example too.
"""

import doctest
import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

_BLOCK_OR_ROW = re.compile(
    r"^```(?P<language>\w*)\n(?P<body>.*?)^```$|^\| `(?P<row>pmivec [^`\n]+ [^`\n]+)`",
    re.DOTALL | re.MULTILINE,
)
# The scripts in jobs/ are named after their commands, but for these.
_JOB_COMMANDS = {"embed": "embed-table", "neighbors": "neighbors-table", "recommend": "recommend-table"}
_NUMBER = re.compile(r"-?\d[\d,]*(\.\d+)?(e-?\d+)?")


@dataclass(frozen=True)
class Example:
    """One shell line or one piece of Python. `output` is what the page shows after a shell line."""

    language: str
    code: str
    output: str = ""


@dataclass(frozen=True)
class ReleasedManual:
    """The examples on each page of a release's manual, and every flag that it names."""

    examples: dict[str, list[Example]]
    flags: list[str]


def examples_in(page_text):
    examples = []
    for match in _BLOCK_OR_ROW.finditer(page_text):
        language = match["language"]
        body = match["body"]
        if match["row"]:
            examples.append(Example("sh", match["row"]))
        elif language in ("sh", ""):
            examples += [Example("sh", line) for line in _whole_lines(body)]
        elif language == "console":
            examples += _console_examples(body)
        elif language == "python":
            examples.append(Example("python", body))
        elif language == "pycon":
            statements = doctest.DocTestParser().get_examples(body)
            examples.append(Example("python", "".join(statement.source for statement in statements)))
    return [example for example in examples if example.language == "python" or arguments_of(example.code)]


def _whole_lines(body):
    return body.replace("\\\n", "").splitlines()


def _console_examples(body):
    examples = []
    for command_and_output in re.split(r"^\$ ", body, flags=re.MULTILINE)[1:]:
        command, *output = _whole_lines(command_and_output)
        examples.append(Example("sh", command, "\n".join(output)))
    return examples


def arguments_of(line):
    """The arguments that a shell line gives to pmivec. They are empty if the line runs another program."""
    last_command = line.split(" && ")[-1]
    if not re.match(r"(\S*/)?(pmivec|spark-submit) ", last_command):
        return []
    program, *words = shlex.split(last_command, comments=True)
    for end in (">", "|"):
        if end in words:
            words = words[: words.index(end)]
    if program != "spark-submit":
        return words
    [script] = (word for word in words if word.endswith(".py"))
    job = Path(script).stem
    return [_JOB_COMMANDS.get(job, job), *words[words.index(script) + 1 :]]


def released_manuals():
    """What compatibility/record.py took from each release's manual, by the release's commit."""
    manuals = {}
    for path in sorted(Path(__file__).parent.glob("compatibility/*/manual.json")):
        recorded = json.loads(path.read_text(encoding="utf-8"))
        examples = {
            page: [Example(**fields) for fields in page_examples]
            for page, page_examples in recorded["examples"].items()
        }
        manuals[path.parent.name] = ReleasedManual(examples, recorded["flags"])
    return manuals


def flags_in(page_text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*", page_text))


def lines_of_another_form(shown, printed):
    """The shown lines whose form no printed line has. A line of `...` marks where output was trimmed."""
    printed_forms = {_form_of(line) for line in printed.splitlines()}
    shown_lines = [line for line in shown.splitlines() if line.strip() not in ("", "...")]
    # Whether there is a note or a warning depends on the data.
    shown_lines = [line for line in shown_lines if not line.strip().startswith(("note:", "warning:"))]
    return [line for line in shown_lines if _form_of(line) not in printed_forms]


def _form_of(line):
    """What stays of a line of output when the data changes.

    For fields between tabs, that is their number. For any other line it is the label at its start, which
    ends at a colon, a gap or a number. So `pass 3: loss 2.03` has the form `pass`.
    """
    if "\t" in line:
        field_count = len(line.split("\t"))
        return f"{field_count} fields"
    label = re.split(r":|\s\s", line.strip("# "))[0]
    return _NUMBER.split(label)[0].strip()
