"""A file's text, decompressed."""

import bz2
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from ..errors import InputError, unless_passing
from . import columns
from .files import compression_of


def decompressed(file: Any, name: str) -> Any:
    opener: Any = {"gz": gzip.open, "bz2": bz2.open, None: lambda plain: plain}[compression_of(name)]
    return opener(file)


@contextmanager
def opened(source: str, content: bytes | None = None) -> Iterator[IO[str]]:
    """The text of the local file `source`, or of a file of that name whose content is given."""
    try:
        with open(source, "rb") if content is None else io.BytesIO(content) as file:
            yield io.TextIOWrapper(decompressed(file, source), encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise columns.not_utf8(source) from error
    except (EOFError, zlib.error) as error:
        raise damaged(source) from error
    except OSError as error:
        lasting = InputError(f"Cannot read {source}: {error.strerror or error}. Repair it, or leave it out.")
        raise unless_passing(error, source, lasting) from error


def damaged(source: str) -> InputError:
    return InputError(f"{source} is truncated or damaged. Copy it again, or leave it out.")
