"""The errors that users see. Each message is one line that names the cause and the cure."""

import errno
import re
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType

_PASSING_CODES = {
    errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC,
    errno.ENOTCONN, errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH,
}  # fmt: skip
# As Hadoop, Arrow and the stores' own clients put it.
_PASSING_WORDS = re.compile(
    r"Connection (reset|refused|closed|aborted)|[Tt]imed out|Broken pipe|Premature (end|EOF)"
    r"|Out of memory|(m|re)alloc of size \d+ failed"
    r"|Stale file handle|Input/output error|Unable to execute HTTP"
    r"|([Ss]tatus [Cc]ode|HTTP status):? (429|5\d\d)"
    r"|(Socket|Connect|Timeout|UnknownHost|NoRouteToHost|NoHttpResponse)Exception"
    r"|(BlockMissing|Standby|SafeMode|Retriable|Throttled)Exception"
    r"|curlCode|NETWORK_CONNECTION|SLOW_DOWN|SlowDown|SERVICE_UNAVAILABLE|INTERNAL_FAILURE"
)


class PmivecError(Exception):
    """A run that could not be finished."""

    exit_code = 1


class InputError(PmivecError, ValueError):
    """A mistake in the input, the settings or the query."""

    exit_code = 2


class NoInputError(InputError):
    """Input that is not there, or has no rows."""


class TooLittleError(InputError):
    """Counts that leave no vocabulary, or no pair."""


class NotSharedError(InputError):
    """A path that the driver sees and the executors do not."""


class ChangedInputError(InputError):
    """Input that someone was still writing. It may be whole by the next try."""

    exit_code = 1


class UnknownWordError(InputError, KeyError):
    """A query word that the model does not have."""

    def __str__(self) -> str:  # KeyError would put the message in quotes
        return str(self.args[0])


class DivergedError(PmivecError):
    """A fit whose numbers stopped being finite."""


class BusyError(PmivecError):
    """Another run is writing to the same place. Trying again later is safe."""


class GateError(PmivecError):
    """A lake's new model was not published, because it looked wrong. `batches` may be to blame."""

    def __init__(self, message: str, batches: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.batches = list(batches)


class Terminated(KeyboardInterrupt):
    """A scheduler's SIGTERM. It is a KeyboardInterrupt, so that py4j and our code clean up as for Ctrl-C."""

    exit_code = 143


def is_retryable(failure: BaseException | str) -> bool:
    """Whether the network, a store or the machine is at fault, so that the same run may yet succeed."""
    return (
        isinstance(failure, ConnectionError | TimeoutError | MemoryError)
        or getattr(failure, "errno", None) in _PASSING_CODES
        or bool(_PASSING_WORDS.search(str(failure)))
    )


def is_bad_input(error: BaseException) -> bool:
    """Whether the user must correct something first, so that a retry would fail in the same way."""
    return isinstance(error, InputError) and error.exit_code == InputError.exit_code


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def retryable_or(cause: BaseException, what: object, lasting: InputError) -> PmivecError:
    """The error for a failure to reach `what`. A scheduler retries on any but an `InputError`."""
    if isinstance(cause, MemoryError):  # Arrow's is also one of the errors that it raises for a bad file
        return PmivecError(f"Ran out of memory while reading {what}. Give the run more, and run it again.")
    return retryable_error(what, str(cause)) if is_retryable(cause) else lasting


def retryable_error(what: object, cause: str) -> PmivecError:
    return PmivecError(f"Could not reach {what}: {cause[:300].rstrip('. ')}. That may pass, so run it again.")


def escaped(line: str) -> str:
    """With line breaks and control codes spelled out, so that an id cannot forge a line of a log."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)


def did_you_mean(name: str, known: Iterable[str], most: int = 1) -> str:
    near = get_close_matches(name, list(known), n=most)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""


def require(module: str, extra: str) -> ModuleType:
    """Import a package that comes with one of our extras."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the package {module.partition('.')[0]}. Install pmivec's '{extra}' extra: "
            f"pip install '.[{extra}]' in the checkout."
        ) from error
