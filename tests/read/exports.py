"""Small event logs for the tests of how shops export them, and `preview`'s view of those."""

import re
import shlex

EVENTS = ("--column", "item", "--group-by", "user", "--order-by", "time")
START = 1_772_359_200  # This is 2026-03-01 10:00 in UTC.


def write_log(path, rows, header="user,item,time", separator=","):
    """Each row is a tuple of fields, which are not quoted."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [header] if header else []
    lines += [separator.join(map(str, row)) for row in rows]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def one_user(items, times=None):
    return [("u", item, time) for item, time in zip(items, times or range(len(items)), strict=True)]


def shoppers(count=12, spell=str, start=START):
    """Users 1 and up, who each have three of the items 500 to 506."""
    return [
        (spell(user), spell(500 + (user + step * step) % 7), start + 100 * user + step)
        for user in range(1, count + 1)
        for step in range(3)
    ]


def groups_in(cli, *arguments):
    """The first groups that `preview` shows, each as one string."""
    return sorted(" ".join(row) for row in cli("preview", *arguments, "--json").json["rows"])


def refusal_of(cli, *arguments):
    """`preview` may show its sample before it refuses."""
    said = cli.run("preview", *arguments)
    assert said.code == 2
    return said.err.splitlines()[-1]


def quoted_flags(message):
    """The flags that a message gives between backticks."""
    return shlex.split(re.search("`(.*?)`", message)[1])
