"""Making a version the current one, for SQL users and for pmivec's readers at once."""

import uuid
from contextlib import suppress
from dataclasses import asdict

from pmivec_spark.errors import BusyError
from pmivec_spark.lake.store import delta_tables
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.ledger import Version
from pmivec_spark.model.model_files import open_record
from pmivec_spark.model.stored import StoredModel


def publish(lake: LakeAccess, version: Version | None, model: StoredModel | None) -> None:
    """With the changes that wait. The Delta commit is the commit point: see `lake/store/ledger.py`."""
    log, token, number = (
        delta_tables.vectors_log(lake.home),
        f"pmivec-{uuid.uuid4().hex}",
        version.number if version else 0,
    )
    pending = {"version": version and asdict(version), "changes": lake.waiting(), "token": token}
    lake.commit_apart(f"prepare version {number}", pending=pending | {"after": log.version})
    with lake.progress.stage("publish"):
        delta_tables.write_vectors(log, model, number, token, lake.confirm)
    lake.stored = lake.state = lake.stored.published()
    with suppress(BusyError):  # the other writer's entry then records it, or readers see the Delta commit
        lake.commit_apart(f"publish version {number}")


def publish_again(lake: LakeAccess, number: int) -> None:
    publish(lake, lake.state.version(lake.home, number), open_record(*lake.state.model(lake.home, number)))
