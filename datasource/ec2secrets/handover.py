"""Give a payload to cloud-init so that it takes full effect, and stays private."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from . import compose, files, state
from .parts import BOOTHOOK, CLOUD_CONFIG, NODE_CONFIG, Part
from .stub import Stub

# The user-data of a failed boot. An exception would end the stage before the SSH key is installed.
# A failing bootcmd makes the status an error and lets the other modules run.
FAILED = b"""#cloud-config
bootcmd:
  - echo 'ec2secrets did not deliver the user-data. Run `ec2secrets status` to see why.' >&2; exit 1
"""
# For the stages that follow a killed network stage. They would run half of the payload, and the
# next boot all of it.
NO_LATER_MODULES: dict[str, list[str]] = {"cloud_config_modules": [], "cloud_final_modules": []}


def user_data(stub: Stub, payload: Sequence[Part]) -> bytes:
    """Put the payload where the stub stood."""
    before, middle, after = (
        [part for part in parts if part.kind != NODE_CONFIG]
        for parts in (stub.before, payload, stub.after)
    )
    everything = before + middle + after
    if any(part.kind not in (CLOUD_CONFIG, BOOTHOOK) for part in before + after):
        everything = compose.in_order(everything)  # there may be public scripts to keep in order
    return compose.user_data(everything)


def protect(instance: Path, shared_scripts: Path) -> None:
    """cloud-init creates its copies of user-data world-readable, and restricts them afterwards.

    A reader, or a kill, could come in between. Files that exist keep their mode as it writes.
    """
    with files.named_errors(instance):
        for name in ("user-data.txt", "user-data.txt.i", "cloud-config.txt"):
            (instance / name).touch(0o600)
            (instance / name).chmod(0o600)
        for folder in (
            shared_scripts,
            *(instance / n for n in ("scripts", "boothooks", "handlers")),
        ):
            folder.mkdir(exist_ok=True)
            folder.chmod(0o700)


def rearm(instance: Path, per_once_semaphores: Path) -> None:
    """Let the modules run again that this instance's earlier boots ran without the payload."""
    if _applied(instance).exists():
        return
    with files.named_errors(instance / "sem"):
        used = list((instance / "sem").glob("*"))
        if used:
            since = min(path.stat().st_mtime_ns for path in used)
            once = [p for p in per_once_semaphores.glob("*") if p.stat().st_mtime_ns >= since]
            stale = [path for path in (instance / "scripts").iterdir() if path.is_file()]
            for path in stale + once + used:
                path.unlink()


def record_applied(instance: Path) -> None:
    """cloud-init has read the payload. From here on, its semaphores mean what they say."""
    if not _applied(instance).exists():
        files.replace(_applied(instance))


def _applied(instance: Path) -> Path:
    return instance / state.FOLDER / "applied"
