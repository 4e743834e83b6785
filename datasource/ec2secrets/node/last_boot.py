"""How this boot's delivery ended, and whether cloud-init is still running."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import paths, report
from ..errors import Failure
from ..node import stage
from ..report import Report
from ..settings import Settings

if TYPE_CHECKING:  # only `finish` and `forget` need these
    from ..node.state import State
    from ..stubs.pointer import Pointer

POLL_SECONDS = 1.0  # between checks of whether cloud-init has ended
_STUB_RAN = Failure(
    "a script ran the stub, so its payload was not fetched",
    "Make the stub the user-data, or a MIME part of it",
    "stub-ran",
)


class Record(NamedTuple):
    """What node/boot.py recorded, so that a command can call the store exactly as the boot did."""

    pointer_fields: Any  # None if the user-data has no stub
    instance_folder: Path
    instance_id: str
    region: str | None  # the instance's. A boot of 0.2.0 did not record it.
    settings: Settings
    metadata_address: str
    cloud_folder: Path
    environment: dict[str, str]  # the proxy and CA variables of cloud-init's unit
    references: dict[str, str] | None  # the user-data's. A boot of 0.3.0 did not record them.
    failed_for_references: bool  # whether this is a later boot that could not fetch them
    facts: dict[str, str]  # about the instance, for templates

    def __repr__(self) -> str:
        return "Record(...)"  # a proxy's address may hold a password

    @property
    def pointer(self) -> Pointer:
        from ..stubs.pointer import Pointer

        return Pointer(**self.pointer_fields)

    @property
    def state(self) -> State:
        from ..node.state import State

        return State(self.instance_folder, self.instance_id, self.pointer)


def record() -> Record | None:
    """Return this boot's record, or None if it left none."""
    path = paths.BOOT_RECORD if paths.BOOT_RECORD.exists() else paths.OLDER_BOOT_RECORD
    try:
        fields = json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except PermissionError:
        raise _needs_root() from None
    return Record(
        pointer_fields=fields["pointer"],
        instance_folder=Path(fields["instance_folder"]),
        instance_id=fields["instance_id"],
        region=fields.get("region"),
        settings=Settings(**fields["settings"]),
        metadata_address=fields["metadata_address"],
        cloud_folder=Path(fields["cloud_folder"]),
        environment=fields["environment"],
        references=fields.get("references"),
        failed_for_references=fields.get("failed_for_references", False),
        facts=fields.get("facts", {"id": fields["instance_id"], "region": fields.get("region")}),
    )


def current_report() -> Report:
    """Return the boot's report, changed to `failed` if the boot went wrong after writing it."""
    found = report.read()
    if found.state == "delivered" and stage.was_killed():
        return stage.failed(found, stage.KILLED)
    if found.state != "failed" and paths.STUB_RAN.exists():
        return stage.failed(found, _STUB_RAN)
    return found


def delivered_report() -> Report:
    """Return the boot's report. Raise a Failure unless the datasource has run and succeeded."""
    found = current_report()
    if found.state == "not-run":
        cause = "the datasource has not run on this boot"
        raise Failure(cause, "Run `ec2secrets enable` to adopt this instance", "not-run")
    if found.state == "failed":
        raise Failure(
            f"delivery failed: {found.cause}", str(found.remedy), found.code or "unexpected"
        )
    return found


@contextlib.contextmanager
def locked_report() -> Iterator[Report]:
    """Yield the report of a delivery that succeeded, for one command at a time to change."""
    delivered_report()  # to refuse at once, without waiting for the lock
    with lock(paths.REPORT_LOCK):
        yield delivered_report()


@contextlib.contextmanager
def lock(path: Path) -> Iterator[None]:
    """Wait until no other command holds the lock at `path`, and hold it for the block."""
    try:
        paths.RUN.mkdir(exist_ok=True)
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    except PermissionError:
        raise _needs_root() from None
    with open(descriptor, "wb"):
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def is_booting() -> bool:
    """Tell whether cloud-init has begun on this boot, and has not ended."""
    return paths.CLOUD_INIT_STATUS.exists() and is_cloud_init_running()


def is_cloud_init_running() -> bool:
    running_stage = stage.cloud_init_status().get("stage")
    if running_stage == "modules-final":  # the status says so for ever if that stage is killed
        return _has_process(b"cloud-init\0")
    has_ended = _result_path().exists() and not running_stage
    # The process that handles a hotplug event will write the pickle back.
    return not has_ended or _has_process(b"\0devel\0hotplug-hook\0")


def wait_for_cloud_init() -> None:
    while is_cloud_init_running():
        time.sleep(POLL_SECONDS)


def has_cloud_init_failed() -> bool:
    """Tell whether cloud-init had an error or was killed. Call this once it is not running."""
    if not _result_path().exists():  # a killed stage leaves no result
        return True
    result = json.loads(_result_path().read_bytes())
    return bool(result["v1"]["errors"])


def has_written_boot_finished(cloud_folder: Path) -> bool:
    """Tell whether cloud-init's module `final_message` has run on this boot."""
    finished = cloud_folder / "instance/boot-finished"
    started = paths.STAGE_LOCK.stat().st_mtime
    return finished.exists() and finished.stat().st_mtime >= started


def _result_path() -> Path:
    return paths.CLOUD_INIT_STATUS.with_name("result.json")


def _has_process(arguments: bytes) -> bool:
    """Tell whether any process has these bytes in its NUL-separated command line."""
    for path in paths.PROCESSES.glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if arguments in path.read_bytes():
                return True
    return False


def _needs_root() -> Failure:
    return Failure("only root may do this", "Run it with sudo", "needs-root")
