"""Bring files and links to a wanted state, in a way that can be taken back."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Union

from .. import files
from ..errors import Failure


class File(NamedTuple):
    content: bytes
    mode: int = 0o644


class Link(NamedTuple):
    target: str


Entry = Union[File, Link, None]  # None stands for nothing at that path


def require_root(command: str) -> None:
    if os.geteuid() != 0:
        raise Failure(f"{command} changes /etc, so it needs root", "Run it with sudo", "needs-root")


@contextlib.contextmanager
def applied(wanted: Mapping[Path, Entry]) -> Iterator[dict[Path, Entry]]:
    """Make the changes in order, and yield those that were needed.

    If one of them or the block fails, put everything back.
    """
    before = {path: _read(path) for path in wanted}
    changed = [path for path in wanted if wanted[path] != before[path]]
    try:
        for path in changed:
            _write(path, wanted[path])
        yield {path: wanted[path] for path in changed}
    except BaseException:
        for path in reversed(changed):
            if _read(path) != before[path]:
                _write(path, before[path])
        raise


def _read(path: Path) -> Entry:
    with files.named_errors(path):
        if path.is_symlink():
            return Link(os.readlink(path))
        if not path.exists():
            return None
        return File(path.read_bytes(), stat.S_IMODE(path.stat().st_mode))


def _write(path: Path, entry: Entry) -> None:
    with files.named_errors(path):
        if entry is None:
            path.unlink()
            _remove_if_empty(path.parent)
            return
        _make_folder(path.parent)
        if isinstance(entry, File):
            files.replace(path, entry.content, mode=entry.mode)
        else:
            path.unlink(missing_ok=True)
            path.symlink_to(entry.target)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir()
        folder.chmod(0o755)  # whatever the umask


def _remove_if_empty(folder: Path) -> None:
    """Remove an empty folder of drop-ins, links or presets. Any other is not ours to remove."""
    is_optional = folder.name.endswith((".service.d", ".wants", "system-preset"))
    if is_optional and not any(folder.iterdir()):
        folder.rmdir()
