"""The errors that users see. Each message is one line that names the cause and the cure.

An error's class gives the command's exit code. Code 2 means that the user must correct something first.
Code 1 means that the run failed, and that a scheduler may try it again.
"""

import errno
import re
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType

# Another program's message is cut to this many characters where we quote it.
QUOTED_CHARACTERS = 300

_RETRYABLE_ERRNOS = {
    errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC,
    errno.ENOTCONN, errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH,
}  # fmt: skip
# Java's exceptions for a fault of the network or of a store, by the ends of their class names.
RETRYABLE_JAVA_CLASSES = (
    "SocketException", "ConnectException", "TimeoutException", "UnknownHostException",
    "NoRouteToHostException", "NoHttpResponseException", "BlockMissingException", "StandbyException",
    "SafeModeException", "RetriableException", "ThrottledException",
)  # fmt: skip
# Some clients give a retryable failure no class, errno or status code of its own, so text is all there is.
_RETRYABLE_TEXTS = (
    # Arrow raises a bare OSError for every failure of S3, and quotes the AWS SDK's name for it.
    r"curlCode|NETWORK_CONNECTION|SLOW_DOWN|SlowDown|SERVICE_UNAVAILABLE|INTERNAL_FAILURE",
    # Arrow's Parquet reader reports a failed allocation as it does a damaged file.
    r"Out of memory|(m|re)alloc of size \d+ failed",
    # Java's IOException has no errno, and carries only the operating system's words for it.
    r"Connection (reset|refused|closed|aborted)|[Tt]imed out|Broken pipe",
    r"Stale file handle|Input/output error",
    # The stores' HTTP clients each have classes of their own, and all of them quote the status.
    r"([Ss]tatus [Cc]ode|HTTP status):? (429|5\d\d)|Unable to execute HTTP|Premature (end|EOF)",
    # The HDFS client that needs no JVM quotes the class that the server threw, as a printed Java error does.
    *RETRYABLE_JAVA_CLASSES,
    # That client raises a RuntimeError with one of these names when it cannot reach a data node.
    r"DataTransferError|BlocksNotFound",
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

    def __str__(self) -> str:
        # KeyError would put the message in quotes.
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
    if isinstance(failure, ConnectionError | TimeoutError | MemoryError):
        return True
    if getattr(failure, "errno", None) in _RETRYABLE_ERRNOS:
        return True
    message = str(failure)
    return any(re.search(pattern, message) for pattern in _RETRYABLE_TEXTS)


def is_bad_input(error: BaseException) -> bool:
    """Whether the user must correct something first, so that a retry would fail in the same way."""
    return isinstance(error, InputError) and error.exit_code == InputError.exit_code


def is_denied(error: BaseException) -> bool:
    """Whether a file may not be read or written. It is neither missing nor damaged, and no retry helps."""
    if not isinstance(error, OSError):
        return False
    # Arrow has no class or errno for S3's refusal, and quotes the AWS SDK's name for it.
    return isinstance(error, PermissionError) or error.errno == errno.EROFS or "ACCESS_DENIED" in str(error)


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def retryable_or(cause: BaseException, what: object, lasting: InputError) -> PmivecError:
    """Choose the error for a failure to reach `what`: one that invites a retry, or else `lasting`."""
    # Arrow's MemoryError is also an ArrowException, which callers catch as a sign of a damaged file.
    if isinstance(cause, MemoryError):
        return PmivecError(f"Ran out of memory while reading {what}. Give the run more, and run it again.")
    if is_retryable(cause):
        return retryable_error(what, str(cause))
    if is_denied(cause):
        return denied_error(what, cause)
    return lasting


def retryable_error(what: object, cause: str) -> PmivecError:
    """Make the error which says that `what` could not be reached, and that a retry may succeed."""
    quoted = cause[:QUOTED_CHARACTERS].rstrip(". ")
    return PmivecError(f"Could not reach {what}: {quoted}. That may pass, so run it again.")


def denied_error(what: object, cause: BaseException) -> InputError:
    quoted = str(cause)[:QUOTED_CHARACTERS].rstrip(". ")
    return InputError(f"Access to {what} was denied: {quoted}. Check its permissions and your credentials.")


def escape_controls(line: str) -> str:
    """Spell out line breaks and control codes, so that an id in a message cannot forge a line of a log."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)


def did_you_mean(name: str, known: Iterable[str], most: int = 1) -> str:
    """Suggest the known names nearest to a misspelt one, in a sentence to append to a message."""
    close_names = get_close_matches(name, list(known), n=most)
    if not close_names:
        return ""
    return f" Did you mean {' or '.join(map(repr, close_names))}?"


def require(module: str, extra: str) -> ModuleType:
    """Import a package that comes with one of our extras."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise InputError(
            f"This needs the package {package}. Install pmivec's '{extra}' extra: "
            f"pip install '.[{extra}]' in the checkout."
        ) from error
