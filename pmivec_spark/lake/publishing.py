"""Making a version the current one, for SQL users and for pmivec's readers at once."""

import uuid
from contextlib import suppress
from dataclasses import asdict

from ..errors import BusyError
from ..model.loading import open_record
from ..model.stored import StoredModel
from ..storage.ledger import Version
from . import tables
from .access import LakeAccess


def publish(lake: LakeAccess, version: Version | None, model: StoredModel | None) -> None:
    """With the changes that wait. The Delta commit is the commit point: see `storage/ledger.py`."""
    log, token, number = (
        tables.vectors_log(lake.home),
        f"pmivec-{uuid.uuid4().hex}",
        version.number if version else 0,
    )
    pending = {"version": version and asdict(version), "changes": lake.waiting(), "token": token}
    lake.commit_apart(f"prepare version {number}", pending=pending | {"after": log.version})
    with lake.progress.stage("publish"):
        tables.write_vectors(log, model, number, token, lake.confirm)
    lake.stored = lake.state = lake.stored.published()
    with suppress(BusyError):  # the other writer's entry then records it, or readers see the Delta commit
        lake.commit_apart(f"publish version {number}")


def publish_again(lake: LakeAccess, number: int) -> None:
    publish(lake, lake.state.version(lake.home, number), open_record(*lake.state.model(lake.home, number)))
