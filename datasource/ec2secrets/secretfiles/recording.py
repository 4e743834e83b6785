"""Keep the applied and the observed state in step with what reconcile.py has done to the files."""

from __future__ import annotations

import contextlib
from pathlib import Path

from ..errors import Failure
from . import actions
from .applied import Written
from .comparing import Comparison, recipe_of, stamp_of
from .disk import access, folders
from .observed import problem
from .state import REJECTED, Node

INTERRUPTED = Failure(
    "a run that was changing it has been killed, or could not put the old file back",
    "Run `ec2secrets refresh`",
    "interrupted",
)
HELD_BACK = Failure(
    "it is held back, because a file or a reference that it goes with has failed",
    "Correct that failure, and run `ec2secrets refresh`",
    "held-back",
)


def note_file(
    node: Node, comparison: Comparison, mount: str, is_once: bool, is_unchecked: bool
) -> None:
    """Record a file that is now as it should be."""
    placement = comparison.placement
    path = placement.destination
    earlier = comparison.written
    file = comparison.new if comparison.differs else comparison.old
    if comparison.new_text is None or not (file and file.access):
        node.applied.files.pop(path, None)
        node.applied.empty_mounts[path] = mount
        return

    access_before = earlier.access_before if earlier else None
    if placement.block and comparison.old and not earlier:
        access_before = comparison.old.access
    node.applied.empty_mounts.pop(path, None)
    node.applied.files[path] = Written(
        versions=comparison.versions,
        recipe=recipe_of(placement),
        stamp=stamp_of(file, placement.block),
        access=file.access,
        mount=mount,
        is_block=placement.block,
        access_before=access_before,
        is_once=is_once,
        is_unchecked=is_unchecked,
    )


def note_rejection(node: Node, comparison: Comparison) -> None:
    """Record which values a file's check may have objected to."""
    path = comparison.placement.destination
    earlier = node.applied.rejected.get(path, {})
    node.applied.rejected[path] = {**earlier, **comparison.new_versions()}


def note_overwrite(node: Node, comparison: Comparison) -> list[str]:
    """Record and return a warning if someone else's change of a placed file has been lost."""
    if not comparison.written:
        return []
    warning = f"something else had changed {comparison.path}, and its change is now overwritten"
    if not comparison.placement.block:
        warning += ". To share a file, use `place --block`"
    node.observed.overwritten[comparison.placement.destination] = warning
    return [warning]


def note_failure(node: Node, path: str, failure: Failure) -> None:
    node.observed.placement_failures[path] = problem(failure)


def note_held_back(node: Node, path: str) -> None:
    if path in node.applied.rejected:  # which is the better reason
        node.observed.placement_failures.setdefault(path, problem(REJECTED))
    else:
        note_failure(node, path, HELD_BACK)


def note_no_failure(node: Node, path: str, is_current: bool) -> None:
    """Only a file that has the store's current values is clear of a check's rejection."""
    if is_current:
        node.applied.rejected.pop(path, None)
    if path not in node.applied.rejected:
        node.observed.placement_failures.pop(path, None)


def drop_failed_place(node: Node, path: str) -> None:
    node.applied.failed_places.pop(path, None)
    node.observed.failed_places.pop(path, None)


def drop_file(node: Node, path: str) -> None:
    applied = node.applied
    for by_path in (applied.files, applied.changing, applied.rejected, applied.empty_mounts):
        by_path.pop(path, None)
    drop_failed_place(node, path)
    node.observed.placement_failures.pop(path, None)
    node.observed.overwritten.pop(path, None)


def tidy(node: Node) -> None:
    """Drop the records that nothing needs any more, and remember what the folders are like."""
    applied = node.applied
    placements = node.desired.placements()
    wanted_actions = actions.of(placements.values())
    applied.due = {action: each for action, each in applied.due.items() if action in wanted_actions}
    since = node.observed.due_since
    node.observed.due_since = {action: since[action] for action in since if action in applied.due}
    applied.rejected = {path: each for path, each in applied.rejected.items() if path in placements}
    for path in node.observed.placement_failures.keys() - placements.keys():
        del node.observed.placement_failures[path]
    if node.instance.has_booted:
        lines = {each.line() for each in node.references.values()}
        applied.origins = {line: each for line, each in applied.origins.items() if line in lines}
    needed = _note_folders(node)
    applied.folders = {path: each for path, each in applied.folders.items() if path in needed}


def save_new_files(node: Node) -> None:
    """Save the desired state. Its folders come first, or a boot after a kill could open one."""
    _note_folders(node)
    node.save_applied()
    node.save_desired()


def _note_folders(node: Node) -> set[str]:
    """Return the folders above the placed files. Remember who may use each, to make it again."""
    needed = folders.above(node.desired.placements())
    for path in sorted(needed):
        with contextlib.suppress(OSError):
            node.applied.folders[path] = access.of(Path(path))
    return needed
