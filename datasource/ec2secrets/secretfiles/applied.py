"""What has been done on an instance. It is on the disk, so it has no value and no digest of one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from .disk.access import Access
from .observed import Problem
from .values import Origin

VERSION = 1


class Written(NamedTuple):
    """A file, or a block of one, that ec2secrets has written."""

    versions: dict[str, str]  # of the references that it was made from, by name
    recipe: str  # a digest of its placement
    stamp: tuple[int, int]  # changes when someone else writes it
    access: Access
    mount: str  # the mount point that it is below
    is_block: bool = False
    access_before: Access | None = None  # of a file that existed before it got our block
    is_once: bool = False  # whether it has a boot=first value, and so is not watched
    is_unchecked: bool = False  # whether a boot kept it although its check had not passed

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Written:
        written = cls(**fields)
        modified_ns, size = written.stamp
        before = written.access_before and Access(*written.access_before)
        access = Access(*written.access)
        return written._replace(stamp=(modified_ns, size), access=access, access_before=before)


class Changing(NamedTuple):
    """What it takes to undo a change of one file."""

    has_old_file: bool  # which is then kept under a hidden name
    is_block: bool
    modified_ns: int  # of the new file


class Applied:
    def __init__(self) -> None:
        # By each placed file's path:
        self.files: dict[str, Written] = {}
        self.changing: dict[str, Changing] = {}  # left only by a run that is killed
        self.rejected: dict[str, dict[str, str]] = {}  # versions, by reference
        self.failed_places: dict[str, Problem] = {}
        self.empty_mounts: dict[str, str] = {}  # for those that have no file yet

        # By each reference's whole line:
        self.origins: dict[str, Origin] = {}  # of the last value that was taken
        self.revoked: list[str] = []  # those that the store last refused

        self.folders: dict[str, Access] = {}  # each one above a placed file
        self.due: dict[str, Problem | None] = {}  # each action, and why it failed
        self.timer_seconds: int | None = None  # of the timer that was installed for a declaration

    def mount_of(self, path: str) -> str:
        """Return the mount point that a placed file has to be below."""
        return self.files[path].mount if path in self.files else self.empty_mounts.get(path, "/")

    def as_json(self) -> dict[str, Any]:
        files = {path: each._asdict() for path, each in self.files.items()}
        return {**vars(self), "files": files}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Applied:
        applied = cls()
        applied.files = {path: Written.from_json(each) for path, each in fields["files"].items()}
        applied.changing = {path: Changing(*each) for path, each in fields["changing"].items()}
        applied.rejected = fields["rejected"]
        applied.failed_places = fields["failed_places"]
        applied.empty_mounts = fields["empty_mounts"]
        applied.origins = {line: Origin(*each) for line, each in fields["origins"].items()}
        applied.revoked = fields["revoked"]
        applied.folders = {path: Access(*each) for path, each in fields["folders"].items()}
        applied.due = fields["due"]
        applied.timer_seconds = fields["timer_seconds"]
        return applied
