"""cloud-init marks each module that has run once. Give back those that a failed boot used up.

Only cloud-init's own marks are ever removed. Those of `cloud-init-per`, in the same folders, guard
a user's commands. See docs/formats.md for the two files that this keeps.
"""

from __future__ import annotations

from pathlib import Path

from .. import files
from . import state
from .host import Host

_APPLIED = "applied"
_BEFORE_FAILURE = "marks-before-failure"


def record_before_failure(host: Host) -> None:
    """Record the marks that there are, before the first of a run of failed boots adds to them."""
    record = host.instance_folder / state.FOLDER / _BEFORE_FAILURE
    with files.named_errors(record):
        if not record.exists():
            record.parent.mkdir(mode=0o700, exist_ok=True)
            names = [path.name for path in _per_instance(host) + _per_once(host)]
            files.replace(record, "\n".join(names).encode())


def reset(host: Host, has_payload: bool = False) -> None:
    """This is finished, and recorded, before any user-data runs. So it removes no mark of that."""
    record = host.instance_folder / state.FOLDER / _BEFORE_FAILURE
    applied = record.with_name(_APPLIED)
    is_first_payload = has_payload and not applied.exists()
    if not (is_first_payload or record.exists()):
        return
    with files.named_errors(host.instance_folder / "sem"):
        per_instance = _per_instance(host)
        earlier = set(record.read_text().split()) if record.exists() else None
        is_unrecorded = earlier is None or any(path.name in earlier for path in per_instance)
        if is_first_payload and is_unrecorded:
            used_up = _left_by_other_user_data(host)
        else:
            marks = _per_once(host) + per_instance
            used_up = [path for path in marks if path.name not in (earlier or ())]

        for path in used_up:
            path.unlink()
        for folder in {path.parent for path in used_up}:
            files.sync_folders(folder)
        if is_first_payload:
            files.replace(applied)
        if earlier is not None:
            record.unlink()
            files.sync_folders(record.parent)


def _left_by_other_user_data(host: Host) -> list[Path]:
    """For an instance that booted with ordinary user-data, or failed under release 0.1.0.

    Those boots kept no record. A per-once mark is theirs if it is no older than their first mark.
    """
    per_instance = _per_instance(host)
    if not per_instance:
        return []
    first_boot = min(path.stat().st_mtime_ns for path in per_instance)
    per_once = [path for path in _per_once(host) if path.stat().st_mtime_ns >= first_boot]
    scripts = [path for path in (host.instance_folder / "scripts").iterdir() if path.is_file()]
    return scripts + per_once + per_instance


def _per_instance(host: Host) -> list[Path]:
    return _cloud_inits_marks(host.instance_folder / "sem")


def _per_once(host: Host) -> list[Path]:
    return _cloud_inits_marks(host.cloud_folder / "sem")


def _cloud_inits_marks(folder: Path) -> list[Path]:
    patterns = ("config_*", "consume_data", "update_sources")
    return [path for pattern in patterns for path in folder.glob(pattern)]
