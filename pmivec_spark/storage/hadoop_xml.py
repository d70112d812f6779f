"""Hadoop's files of settings, such as core-site.xml, read as Hadoop's `Configuration` class reads them.

ElementTree's own XInclude knows no fallback and no URL, both of which Hadoop allows, so it is done here.
"""

import getpass
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote, urljoin
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from pmivec_spark.errors import InputError, retryable_or

# This matches a variable that has no other inside it, as in ${name} or ${env.NAME:-default}.
VARIABLE = re.compile(r"\$\{([^${}\s]+)\}")
_ENVIRONMENT_VARIABLE = re.compile(r"env\.(?P<name>.*?)(?:(?P<operator>:?-)(?P<default>.*))?")
# Hadoop too gives up at this depth of variables, which ends any circle of them.
_MOST_ROUNDS = 20
_TIMEOUT_SECONDS = 30
_CURE = "Repair it, or give paths a scheme."


def read_settings(files: Iterable[Path]) -> dict[str, str]:
    """Read the files in turn. A later value replaces an earlier one, unless that was marked as final."""
    settings = {}
    final_names = set()
    for file in files:
        for node in _properties_at([file.absolute().as_uri()]):
            name = _field_of(node, "name")
            value = _field_of(node, "value")
            if value and name not in final_names:
                settings[name] = value
            if _field_of(node, "final") == "true":
                final_names.add(name)
    return settings


def _field_of(node: Element, field: str) -> str:
    """A property's name, value or final mark may be an element or an attribute."""
    return node.findtext(field, node.get(field, "")).strip()


def _properties_at(urls: list[str], fallback: Element | None = None) -> Iterator[Element]:
    """Give the properties of the last file in `urls`, each of which is included by the one before it."""
    # This is slow to import, and most machines have no Hadoop settings.
    from urllib.request import urlopen

    *including, url = urls
    file = unquote(url.removeprefix("file://"))
    if url in including:
        raise InputError(f"{file} includes itself. {_CURE}")
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as stream:
            root = ElementTree.parse(stream).getroot()
    except ElementTree.ParseError as error:
        raise InputError(f"{file} is not XML: {error}. {_CURE}") from error
    except OSError as error:
        if fallback is None:
            unreadable = InputError(f"Hadoop's settings need {file}, which cannot be read. {_CURE}")
            raise retryable_or(error, file, unreadable) from error
        yield from _properties_in(fallback, including)
        return
    yield from _properties_in(root, urls)


def _properties_in(node: Element, urls: list[str]) -> Iterator[Element]:
    """Give the properties under a node of the last file in `urls`, with each include's in its place."""
    tag_without_namespace = node.tag.rpartition("}")[2]
    if tag_without_namespace == "property":
        yield node
    elif tag_without_namespace == "include":
        # To Hadoop an include is relative to the outermost file, and not to the one that names it.
        included_url = urljoin(urls[0], node.get("href", ""))
        yield from _properties_at([*urls, included_url], node.find("{*}fallback"))
    else:
        for child in node:
            yield from _properties_in(child, urls)


def expand(value: str, settings: Mapping[str, str]) -> str:
    """Fill in a value's variables. One that is unknown stays as it is written, as it does in Hadoop."""

    def replace(match: re.Match[str]) -> str:
        replacement = _look_up(match[1], settings)
        return match[0] if replacement is None else replacement

    for _ in range(_MOST_ROUNDS):
        expanded = VARIABLE.sub(replace, value)
        if expanded == value:
            break
        value = expanded
    return value


def _look_up(variable: str, settings: Mapping[str, str]) -> str | None:
    """A variable is the environment's, one of Java's system properties, or another setting."""
    if match := _ENVIRONMENT_VARIABLE.fullmatch(variable):
        value = os.environ.get(match["name"])
        # As in a shell, "-" gives a default for a variable that is unset, and ":-" for an empty one too.
        if value is None or (value == "" and match["operator"] == ":-"):
            return match["default"]
        return value
    if variable == "user.name":
        return getpass.getuser()
    if variable == "user.home":
        return str(Path.home())
    return settings.get(variable)
