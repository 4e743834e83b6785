"""Writing files so that a power cut or a reader never finds half of one."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from .errors import Failure


@contextlib.contextmanager
def named_errors(path: Path) -> Iterator[None]:
    """Turn an OSError in the block into a Failure that names `path`."""
    try:
        yield
    except OSError as error:
        remedy = "Check that the disk is writable and has free space, then reboot"
        raise Failure(f"cannot write {path}: {error.strerror}", remedy, "cannot-write") from None


def replace(path: Path, *pieces: bytes, mode: int = 0o600, sync: bool = True) -> None:
    """Write a new file that has `mode` from its creation, and rename it into place."""
    temporary = path.with_name(f".{path.name}.new")
    with named_errors(path):
        temporary.unlink(missing_ok=True)
        try:
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                os.fchmod(file.fileno(), mode)  # whatever the umask
                file.writelines(pieces)
                file.flush()
                if sync:
                    os.fsync(file.fileno())
            os.replace(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)
    if sync:
        sync_folders(path.parent)


def remove(paths: Sequence[Path]) -> None:
    """Delete files in order. When this returns, no power cut brings them back."""
    for path in paths:
        path.unlink(missing_ok=True)
    for folder in {path.parent for path in paths}:
        sync_folders(folder)


def sync_folders(folder: Path) -> None:
    """Sync a folder and those above it on the same disk: on a first boot they are new too."""
    with named_errors(folder):
        folder = folder.resolve()
        device = folder.stat().st_dev
        for each in (folder, *folder.parents):
            if each.stat().st_dev != device:
                break
            descriptor = os.open(each, os.O_RDONLY | os.O_DIRECTORY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
