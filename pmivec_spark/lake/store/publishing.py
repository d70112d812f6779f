"""Making a version the current one, for SQL users and for pmivec's readers at the same instant."""

import uuid
from contextlib import suppress
from dataclasses import asdict

from pmivec_spark.errors import BusyError
from pmivec_spark.lake.store import delta_tables
from pmivec_spark.lake.store.access import LakeAccess
from pmivec_spark.lake.store.ledger import Pending, Version
from pmivec_spark.model.model_files import open_record
from pmivec_spark.model.stored import StoredModel


def publish(lake: LakeAccess, version: Version | None, model: StoredModel | None) -> None:
    """Publish the version together with the lake's waiting changes. None leaves the lake with no model."""
    log = delta_tables.vectors_log(lake.home)
    number = version.number if version else 0
    pending = Pending(
        version=asdict(version) if version else None,
        changes=lake.waiting_changes(),
        token=f"pmivec-{uuid.uuid4().hex}",
        after=log.version,
    )
    lake.commit_only(f"prepare version {number}", pending=pending)

    with lake.progress.stage("publish"):
        new_files = delta_tables.write_vectors_file(log, model, number) if model else {}
        lake.confirm_lease()
        # This is the commit point. A reader that finds the token takes the pending entry as published.
        log.commit(new_files, removed=list(log.live), note=pending["token"])
    lake.stored = lake.stored.with_pending_published()
    lake.state = lake.stored

    # This entry only spares readers the look at the Delta log. If another writer got in first, its own
    # entry records the publication.
    with suppress(BusyError):
        lake.commit_only(f"publish version {number}")


def publish_again(lake: LakeAccess, number: int) -> None:
    """Publish a version that the lake already has, to roll back or to repair the vectors table."""
    version = lake.state.version(lake.home, number)
    record, files = lake.state.find_model(lake.home, number)
    publish(lake, version, open_record(record, files))
