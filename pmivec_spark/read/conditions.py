"""What can be told from the text of a --where condition, without Spark.

Only Spark evaluates a condition. These functions say which columns it may need and which parts it has.
"""

import re

_STRING = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_QUOTED_NAME = r"`(?:``|[^`])*`"
_COMMENT = r"--[^\n]*|/\*.*?\*/"
_OPERATOR = r"<=>|<>|->|[<>]=?"
_TOKEN = re.compile(rf"{_STRING}|{_QUOTED_NAME}|{_COMMENT}|\w+|{_OPERATOR}|\S", re.DOTALL)
_OPENING = ("(", "[", "case")
_CLOSING = (")", "]", "end")


def tokens_of(where: str) -> list[str]:
    """The condition's names, literals and operators, in lower case."""
    return _TOKEN.findall(where.lower())


def may_name(where: str | None, column: str) -> bool:
    """Whether the condition may use the column. A wrong yes only costs reading one more column."""
    return where is not None and column.lower() in where.lower().replace("``", "`")


def conjuncts_of(where: str) -> list[str]:
    """Cut the condition at its outermost ANDs, into parts that a row must all meet."""
    conjuncts = []
    start = 0
    depth = 0
    is_in_between = False
    for match in _TOKEN.finditer(where):
        token = match[0].lower()
        if token in _OPENING:
            depth += 1
        elif token in _CLOSING:
            depth -= 1
        elif depth > 0:
            continue
        elif token == "or":  # OR binds more loosely than AND, so no part has to hold by itself.
            return [where]
        elif token == "between":
            is_in_between = True
        elif token == "and" and is_in_between:
            is_in_between = False
        elif token == "and":
            conjuncts.append(where[start : match.start()])
            start = match.end()
    return [*conjuncts, where[start:]]
