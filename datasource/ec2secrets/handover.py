"""Give a payload to cloud-init so that it takes full effect, and stays private."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from . import compose, files, state
from .parts import NODE_CONFIG, Part
from .stub import Stub

# The user-data of a failed boot. An exception would end the stage before the SSH key is installed.
# A failing bootcmd makes the status an error and lets the other modules run.
FAILED = b"""#cloud-config
bootcmd:
  - echo 'ec2secrets did not deliver the user-data. Run `ec2secrets status` to see why.' >&2; exit 1
"""


def user_data(stub: Stub, payload: Sequence[Part]) -> bytes:
    """Put the payload where the stub stood."""
    before, middle, after = (
        [part for part in parts if part.kind != NODE_CONFIG]
        for parts in (stub.before, payload, stub.after)
    )
    if before or after:
        return compose.user_data(compose.in_order(before + middle + after))
    return compose.user_data(middle)


def protect(instance: Path) -> None:
    """cloud-init creates its copies of user-data world-readable, and restricts them afterwards.

    A reader, or a kill, could come in between. Files that exist keep their mode as it writes.
    """
    with files.named_errors(instance):
        for name in ("user-data.txt", "user-data.txt.i", "cloud-config.txt"):
            (instance / name).touch(0o600)
            (instance / name).chmod(0o600)
        for name in ("scripts", "boothooks", "handlers"):
            (instance / name).mkdir(exist_ok=True)
            (instance / name).chmod(0o700)


def rearm(instance: Path, per_once_semaphores: Path) -> None:
    """Let the modules run again that this instance's earlier boots ran without the payload."""
    if _applied(instance).exists():
        return
    with files.named_errors(instance / "sem"):
        used = list((instance / "sem").glob("*"))
        if used:
            since = min(path.stat().st_mtime_ns for path in used)
            once = [p for p in per_once_semaphores.glob("*") if p.stat().st_mtime_ns >= since]
            for path in once + used:
                path.unlink()


def record_applied(instance: Path) -> None:
    """cloud-init has read the payload. From here on, its semaphores mean what they say."""
    if not _applied(instance).exists():
        files.replace(_applied(instance))


def _applied(instance: Path) -> Path:
    return instance / state.FOLDER / "applied"
