"""The reloads, restarts and --on-change commands that a change of files makes due.

An action is a text such as "reload nginx.service" or "run COMMAND". It is in the applied state from
before its file changes until it has succeeded, so no kill and no reboot loses it.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from typing import NamedTuple

from .. import paths
from ..errors import Failure
from ..references.placement import Placement
from . import systemd
from .state import Node

# In the order in which they run. A unit that has been restarted needs no reload.
_VERBS = ("restart", "reload", "run")


class Due(NamedTuple):
    """An action that is ready to run."""

    action: str
    placements: list[Placement]  # that ask for it
    since: float | None  # when one of their files last changed, by time.monotonic()
    is_retry: bool  # whether it has failed before


def of(placements: Iterable[Placement]) -> dict[str, list[Placement]]:
    """Return the actions of some files, each with the files that ask for it."""
    found: dict[str, list[Placement]] = {}
    for each in placements:
        commands = [each.on_change] if each.on_change else []
        for verb, targets in zip(_VERBS, (each.restart, each.reload, commands)):
            for target in targets:
                found.setdefault(f"{verb} {target}", []).append(each)
    return found


def parts_of(action: str) -> tuple[str, str]:
    """Return an action's verb, and its unit or command."""
    verb, _, target = action.partition(" ")
    return verb, target


def stop_clock(node: Node, changing: Iterable[Placement]) -> None:
    """Record that no unit has read these files, in case this run is killed once they change."""
    if running := of(changing).keys() & node.observed.due_since.keys():
        for action in running:
            del node.observed.due_since[action]
        node.observed.write()


def restart_clock(node: Node, changed: Iterable[Placement], now: float) -> None:
    """Record that only a unit which starts after `now` has read these files as they are."""
    for action in of(changed).keys() & node.applied.due.keys():
        node.observed.due_since[action] = now


def ready(node: Node, only: Collection[str] | None = None) -> list[Due]:
    """Return the due actions whose files are all in order, for every file or for `only` some."""
    found = []
    for action, placements in of(node.desired.placements().values()).items():
        destinations = [each.destination for each in placements]
        is_asked_for = only is None or any(path in only for path in destinations)
        is_due = is_asked_for and action in node.applied.due
        if is_due and all(_is_fit_to_be_read(node, path) for path in destinations):
            since = node.observed.due_since.get(action)
            found.append(Due(action, placements, since, is_retry=bool(node.applied.due[action])))
    return sorted(found, key=lambda due: (_VERBS.index(parts_of(due.action)[0]), due.action))


def carry_out(due: Due, only_active_units: bool) -> Failure | None:
    """Run one action. Call this without the lock, since a unit may run `ec2secrets place`."""
    verb, target = parts_of(due.action)
    retry = "The next `ec2secrets refresh` tries again"
    if verb == "run":
        from . import user_commands  # here, so that a file with no command does not need it

        timeout = max(each.timeout for each in due.placements)
        if fault := user_commands.run(target, timeout):
            path = due.placements[0].destination
            cause = f"{path} is in place, but its --on-change command {fault}"
            return Failure(cause, f"See {paths.COMMAND_OUTPUT}. {retry}", "on-change-failed")
    elif not _tell_unit(due, only_active_units):
        cause = f"the files are in place, but systemd could not {verb} {target}"
        return Failure(cause, f"See `systemctl status`. {retry}", "systemd")
    return None


def _tell_unit(due: Due, only_if_active: bool) -> bool:
    """Have a unit read its files again. Return False if that fails."""
    verb, name = parts_of(due.action)
    (unit,) = systemd.show([name])
    if unit.state == "inactive" or unit.was_stopped:  # or it is still to be installed or started
        return True
    has_read_them = due.since is not None and unit.started > due.since
    if unit.has_failed and (due.is_retry or not has_read_them):
        return systemd.start_again(name, wait=not only_if_active)
    if has_read_them:
        return True
    if unit.state == "activating":
        # It may have the old files, and would ignore a reload. But it may be waiting for `place`.
        return only_if_active or systemd.start_again(name, wait=True)
    return systemd.tell_if_running(name, verb)


def _is_fit_to_be_read(node: Node, path: str) -> bool:
    written = node.applied.files.get(path)
    if path in node.applied.changing:
        return False
    if written is None or written.is_once:
        return True
    return not written.is_unchecked and os.path.lexists(path)
