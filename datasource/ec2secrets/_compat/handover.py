"""Prepare cloud-init's own state, so that a payload takes full effect, once, and stays private."""

from __future__ import annotations

from pathlib import Path

from ec2secrets import files
from ec2secrets.node import state
from ec2secrets.node.handover import FAILED as FAILED
from ec2secrets.node.handover import protect_copies

NO_LATER_MODULES: dict[str, list[str]] = {"cloud_config_modules": [], "cloud_final_modules": []}


def protect(instance: Path, shared_scripts: Path) -> None:
    protect_copies(instance)
    with files.named_errors(shared_scripts):
        shared_scripts.mkdir(exist_ok=True)
        shared_scripts.chmod(0o700)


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
