"""Load a node's records, and lock them for one command at a time."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from .. import files, paths, report
from ..errors import Failure
from ..node import last_boot
from . import applied, desired, observed, records
from .applied import Applied
from .desired import Desired
from .observed import Observed
from .state import Instance, Node

_DESIRED_REMEDY = "Remove it, and run each `ec2secrets add`, `remove` and `place` again"
_APPLIED_REMEDY = "Remove it, and run `ec2secrets refresh`"


def load(instance: Instance, seen: Observed) -> Node:
    """Read the records. Those of an earlier release are converted in memory."""
    folder = instance.folder
    wanted = records.read(
        folder / paths.DESIRED, desired.VERSION, Desired.from_json, _DESIRED_REMEDY
    )
    done = records.read(folder / paths.APPLIED, applied.VERSION, Applied.from_json, _APPLIED_REMEDY)
    if not wanted and _has_older_records(instance):
        from . import migration

        return migration.convert(instance, done, seen)
    node = Node(instance, wanted or Desired(), done or Applied(), seen)
    node.mark_as_saved()
    return node


def load_for_changes(instance: Instance, seen: Observed) -> Node:
    """Read the records, and save any that had to be converted."""
    node = load(instance, seen)
    if _has_older_records(instance):
        from . import migration

        with contextlib.suppress(Failure):  # with a full disk, the next run converts them again
            migration.complete(node)
    # A removal that was killed has left these records. If such a file is placed again, it is new.
    for path in node.applied.files.keys() - node.desired.placements().keys():
        node.applied.files[path] = node.applied.files[path]._replace(recipe="")
    return node


def this_boots_observations() -> Observed:
    if seen := observed.read():
        return seen
    status = report.read()
    if not status.files and not paths.OLDER_OBSERVED.exists():
        return Observed()
    from . import migration  # the node has been upgraded since it booted

    return migration.observations(status)


def this_boots_instance() -> Instance:
    """Return what this boot knew of the instance, which after a failure may be only its folder."""
    boot = last_boot.record()
    if not boot:
        return Instance(paths.CLOUD_FOLDER / "instance")
    sources = boot.references
    if sources is None:
        sources = {file["name"]: file["source"] for file in report.read().files}
    references = list(desired.references_from(sources).values())
    keeps_copy = boot.settings.offline_boot
    return Instance(boot.instance_folder, boot.instance_id, references, boot.facts, keeps_copy)


@contextlib.contextmanager
def locked() -> Iterator[Node]:
    """Yield the node to one command at a time, and save it afterwards."""
    with last_boot.lock(paths.SECRETS_LOCK):
        with files.named_errors(paths.SECRETS):
            paths.SECRETS.mkdir(mode=0o700, exist_ok=True)
        node = load_for_changes(this_boots_instance(), this_boots_observations())
        try:
            yield node
        finally:
            node.save()


def usable_boot() -> last_boot.Record:
    """Return this boot's record. Refuse unless the boot succeeded, or lacked only references."""
    boot = last_boot.record()
    if boot and boot.failed_for_references:
        return boot
    try:
        last_boot.delivered_report()
    except Failure as failure:
        if failure.code == "not-run":
            raise
        remedy = "Run `ec2secrets status` to see what the boot needs"
        raise Failure(failure.cause, remedy, failure.code) from None
    if not boot or not boot.region:
        cause = "this boot left no record of its settings"
        remedy = "An older release or a wrong setting causes that. Run `ec2secrets doctor`"
        raise Failure(cause, remedy, "not-run")
    return boot


def _has_older_records(instance: Instance) -> bool:
    folder = instance.folder
    if (folder / paths.DESIRED).exists():
        return False
    return any((folder / name).exists() for name in paths.OLDER_RECORDS)
