"""The released tree, taken from git history, and what a program written against it may use."""

from __future__ import annotations

import atexit
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

from . import REPOSITORY

COMMIT = "9d61868"
SURFACE = Path(__file__).with_name("surface.py")


@functools.cache
def tree() -> Path:
    folder = tempfile.mkdtemp(prefix="ec2secrets-released-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    git = ["git", "-c", f"safe.directory={REPOSITORY}", "-C", REPOSITORY]
    archive = subprocess.run([*git, "archive", COMMIT], capture_output=True)
    assert archive.returncode == 0, f"these tests need commit {COMMIT}: git fetch --unshallow"
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return Path(folder)


def package() -> Path:
    return tree() / "datasource/ec2secrets"


def broken(then: dict, now: dict) -> list[str]:
    """The names that no longer work as they did. Both arguments are what surface.py printed."""
    return [name for name in then if name not in now or not _still_works(then[name], now[name])]


def _still_works(then, now):
    if "parameters" not in then:
        return then == now
    old, new = then["parameters"], now.get("parameters", [])
    added_are_optional = all(parameter["optional"] for parameter in new[len(old) :])
    return new[: len(old)] == old and added_are_optional
