"""`ec2secrets place`: add one file to the desired state, or take one out."""

from __future__ import annotations

import contextlib
import os
from typing import NamedTuple

from ...errors import Failure
from ...references.placement import Placement
from .. import actions, conflicts, groups, leftovers, opening, reconcile, recording
from ..content import NotFetched, content_of, names_used_by
from ..observed import failure_from, problem
from ..state import Node
from . import steps


class Outcome(NamedTuple):
    missing: str | None  # the reference that has no value, if the file was left as it is for that
    warnings: list[str]


def place(wanted: Placement) -> Outcome:
    """Write and record a file. If it has changed, check it, and reload what is running."""
    opening.usable_boot()
    with steps.at_work():
        with opening.locked() as node:
            if removed := _removed_reference(node, wanted):  # the user-data may run this every boot
                return Outcome(removed, [])
            earlier = node.desired.files().get(wanted.destination)
            if wanted == earlier:
                outcome, affected = _place_again(node, wanted)
            else:
                try:
                    outcome = _place_anew(node, wanted, earlier)
                except Failure as failure:
                    _note_failure(node, wanted.destination, failure)
                    raise
                affected = {wanted.destination}
            ready = actions.ready(node, affected)

        # A script often places a file before it writes or starts the unit that reads it.
        if failures := steps.run_actions(ready, only_active_units=True):
            raise failures[0]
    return outcome


def record_failure(path: str, failure: Failure) -> None:
    """Have `status` report a `place` that failed before it could say what it wanted."""
    with contextlib.suppress(Failure):
        opening.usable_boot()
        with opening.locked() as node:
            _note_failure(node, path, failure)


def remove(path: str) -> list[str]:
    """Remove one placement, and return any warning. This works however the boot has ended."""
    with opening.locked() as node:
        applied = node.applied
        if path in node.desired.placements():
            node.desired.remove_files([path])
            node.save_desired()
        elif written := leftovers.find(node).get(path):
            applied.files[path] = written
        elif not (path in applied.files or path in node.recorded_problems()):
            cause = f"{path} was not placed on this instance"
            raise Failure(cause, "Give the destination as `place` was given it", "bad-placement")
        return reconcile.run(node, reconcile.Trigger(only=[path])).warnings


def _place_again(node: Node, wanted: Placement) -> tuple[Outcome, set[str]]:
    """Reconcile the file's whole group, so that a value which is held back stays held back."""
    path = wanted.destination
    recording.drop_failed_place(node, path)
    group = groups.around([path], node.desired.placements().values())
    result = reconcile.run(node, reconcile.Trigger(only=group))
    if path in result.failures:
        raise _named(path, result.failures[path])
    missing = _missing_reference(node, wanted)
    warnings = result.warnings
    if held := node.observed.placement_failures.get(path):
        if not os.path.lexists(path):
            raise _named(path, failure_from(held))
        warnings.append(f"{path} is left as it is: {held['cause']}")
    return Outcome(missing, warnings), group


def _place_anew(node: Node, wanted: Placement, earlier: Placement | None) -> Outcome:
    """Write the file by itself, since a script places the files of a group one after another."""
    path = wanted.destination
    if path in node.desired.declared_files():
        cause = f"{path} is declared, with another meaning"
        raise Failure(cause, "Change the declaration, or choose another path", "bad-placement")
    conflicts.refuse_bad_placements([wanted], node.desired.placements(), node.secrets())
    missing = _missing_reference(node, wanted)

    # The record comes first, so that the next run can complete one that is killed.
    placed_before = dict(node.desired.placed)
    rejected_before = dict(node.applied.rejected)
    due_before = dict(node.applied.due)
    problems_before = dict(node.observed.placement_failures)
    written_before = node.applied.files.get(path)
    node.desired.placed[path] = wanted
    try:
        recording.save_new_files(node)
        node.observed.overwritten.pop(path, None)
        node.observed.placement_failures.pop(path, None)
        result = reconcile.run(node, reconcile.Trigger(only=[path], is_new_place=True))
        if failed := node.observed.placement_failures.get(path):
            raise _named(path, failure_from(failed))
    except BaseException as error:
        if not isinstance(error, Failure) and node.applied.files.get(path) != written_before:
            raise  # a signal has come too late to undo the file, so its placement stays too
        node.desired.placed = placed_before
        node.applied.rejected = rejected_before
        node.applied.due.update(due_before)
        node.observed.placement_failures = problems_before
        with contextlib.suppress(Failure):
            node.save_desired()
        raise

    recording.drop_failed_place(node, path)
    warnings = result.warnings
    if path in result.replaced and not earlier and not wanted.block:
        warnings.append(f"{path} had other content, now overwritten. To share a file, use --block")
    is_new_source = earlier and (earlier.name, earlier.template) != (wanted.name, wanted.template)
    if wanted.block and is_new_source and path in result.changed:
        warnings.append(f"a file has only one block, so the earlier one in {path} is replaced")
    return Outcome(missing, warnings)


def _note_failure(node: Node, path: str, failure: Failure) -> None:
    cause = failure.cause.removeprefix(f"{path}: ")
    node.applied.failed_places[path] = problem(failure.with_cause(f"`place` failed: {cause}"))
    try:
        node.save_applied()
    except Failure:  # the disk is full, but /run may not be
        node.observed.failed_places[path] = node.applied.failed_places[path]


def _removed_reference(node: Node, wanted: Placement) -> str | None:
    """Return the name of a reference that the file needs, if `remove` has taken it away."""
    names = names_used_by(wanted, node.secrets()) - node.references.keys()
    return next((each.name for each in node.instance.references if each.name in names), None)


def _missing_reference(node: Node, wanted: Placement) -> str | None:
    """Return the reference that has no value, if any. Refuse if a script may not go on without."""
    try:
        return wanted.name if content_of(wanted, node.secrets()) is None else None
    except NotFetched as missing:
        name = str(missing)
    reference = node.references[name]
    written = node.applied.files.get(wanted.destination)
    is_optional_value = reference.optional and not wanted.template
    if is_optional_value or os.path.exists(wanted.destination) or (written and written.is_once):
        return name
    if reference.boot:
        cause = f"reference {name} has boot=first, so this boot has not fetched it"
        raise Failure(cause, "Place it from a script, which runs on the first boot", "no-reference")
    cause = f"this boot could not fetch reference {name}"
    raise Failure(cause, "Run `ec2secrets refresh` first", "no-reference")


def _named(path: str, failure: Failure) -> Failure:
    return failure.with_cause(f"{path}: {failure.cause}")
