"""Drafts: hidden files that take their real names only once they are complete.

A plain path need not be on a disk. It may be a bucket that gcsfuse or blobfuse has mounted, or a Databricks
volume. Those have no hard links, so nothing here depends on more than renaming a file.
"""

import errno
import os
import re
import uuid
import zlib
from pathlib import Path

from pmivec_spark.errors import InputError

# This matches what `draft_name` gives, and the checksum file that Hadoop puts beside such a draft.
DRAFT = re.compile(r"\.?\.pmivec-[0-9a-f]{32}\.tmp(\.crc)?")
# File systems differ in which of these they give for an operation that they lack.
_UNSUPPORTED = {errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.EPERM, errno.EXDEV}


def draft_name(final_name: str) -> str:
    """Make a new, hidden name for a file that is still being written."""
    return f"{_draft_prefix(final_name)}{uuid.uuid4().hex[:24]}.tmp"


def _draft_prefix(final_name: str) -> str:
    """All drafts of one file start with this, so that their writers can find each other."""
    return f".pmivec-{zlib.crc32(os.fsencode(final_name)):08x}"


def flush_to_disk(draft: Path) -> None:
    # The file is opened only for reading, since a mounted bucket may let it be written just once.
    with open(draft, "rb") as file:
        try:
            os.fsync(file.fileno())
        except OSError as error:
            # A mount without fsync has stored the file when it was closed.
            if error.errno not in _UNSUPPORTED:
                raise


def publish(draft: Path, target: Path) -> None:
    """Give a local draft its name in one step, in place of any file that has it."""
    try:
        os.replace(draft, target)
    except OSError as error:
        # A mount that can rename only to a new name says that the file exists.
        if error.errno in _UNSUPPORTED or error.errno == errno.EEXIST:
            raise InputError(
                f"{target.parent} does not let a file be renamed ({error.strerror}), so none can be written "
                "safely there. Name another folder or, for a mounted bucket, its address, such as "
                "s3://bucket/path."
            ) from error
        raise


def publish_new(draft: Path, target: Path) -> None:
    """Give a local draft its name in one step. Raises FileExistsError if another writer claims that name."""
    try:
        # Making a hard link is one step, and it fails if the name is taken.
        os.link(draft, target)
    except FileExistsError:
        raise
    except OSError:
        # There is no agreed error for "no hard links". A real fault of the disk will show again here.
        _publish_new_by_renaming(draft, target)


def _publish_new_by_renaming(draft: Path, target: Path) -> None:
    """Do without hard links. A rename would replace a rival's file, so rivals first lose their drafts.

    Of two writers, at least one lists the folder after the other has made its draft. Either that draft is
    deleted here, and can never be renamed, or it has been renamed already, and the name is seen to be taken.
    So both may fail, but both cannot succeed. A killed writer's draft holds nobody up.
    """
    prefix = _draft_prefix(target.name)
    for name in os.listdir(target.parent):
        if name.startswith(prefix) and name != draft.name:
            target.with_name(name).unlink(missing_ok=True)

    # The folder is listed again, because a mount may remember for a while that a name was free.
    if target.name in os.listdir(target.parent):
        raise FileExistsError(target)
    publish(draft, target)
