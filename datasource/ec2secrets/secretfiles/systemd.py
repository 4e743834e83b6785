"""Talk to systemd."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..errors import Failure

if TYPE_CHECKING:
    from subprocess import CompletedProcess

_PROPERTIES = (
    "LoadState,ActiveState,SubState,Result,ConditionResult,ConditionTimestampMonotonic,"
    "InactiveExitTimestampMonotonic,ActiveExitTimestampMonotonic,ExecMainExitTimestampMonotonic"
)


class Unit(NamedTuple):
    exists: bool
    state: str  # such as active, activating, inactive or failed
    started: float  # when it last began to start, by time.monotonic(), or 0
    has_failed: bool = False  # also while it waits to be restarted after a failure
    is_skipped: bool = False  # whether a condition kept it from starting when it was last due to
    was_stopped: bool = False  # whether it has failed only in being stopped, as Java's services do


def show(names: Sequence[str]) -> list[Unit]:
    """Return the state of each unit. It is "unknown" if systemd does not answer."""
    return [_unit_from(fields) for fields in _properties(_PROPERTIES, names)]


def units_after(names: Sequence[str]) -> set[str]:
    """Return the units that wait directly for any of these."""
    return _related("Before", names)


def _related(relation: str, names: Sequence[str]) -> set[str]:
    lists = [fields.get(relation, "") for fields in _properties(relation, names)]
    return {unit for words in lists for unit in shlex.split(words)}


def _properties(wanted: str, names: Sequence[str]) -> list[dict[str, str]]:
    if not names:
        return []
    paragraphs = _systemctl("show", f"--property={wanted}", "--", *names).stdout.split("\n\n")
    if len(paragraphs) != len(names):
        paragraphs = [""] * len(names)
    return [dict(line.split("=", 1) for line in each.splitlines()) for each in paragraphs]


def _unit_from(fields: Mapping[str, str]) -> Unit:
    state = fields.get("ActiveState", "unknown")
    is_restarting = fields.get("SubState", "").startswith("auto-restart")
    was_due = _time_of("Condition", fields) > 0
    return Unit(
        exists=fields.get("LoadState") != "not-found",
        state=state,
        started=_time_of("InactiveExit", fields),
        has_failed=state == "failed" or (is_restarting and fields.get("Result") != "success"),
        is_skipped=state == "inactive" and was_due and fields.get("ConditionResult") == "no",
        was_stopped=state == "failed" and _was_asked_to_stop(fields),
    )


def _was_asked_to_stop(fields: Mapping[str, str]) -> bool:
    """In a crash, the process ends first. In a stop, the unit leaves its active state first."""
    if fields.get("Result") not in ("exit-code", "signal", "core-dump", "timeout"):
        return False  # systemd itself has stopped it, as for a watchdog, or would not start it
    began_to_stop = _time_of("ActiveExit", fields)
    return _time_of("InactiveExit", fields) < began_to_stop < _time_of("ExecMainExit", fields)


def _time_of(event: str, fields: Mapping[str, str]) -> float:
    return int(fields.get(f"{event}TimestampMonotonic", 0)) / 1e6


def tell_if_running(unit: str, verb: str) -> bool:
    """Restart or reload a unit. One that cannot reload is restarted. Return False on error."""
    command = "try-restart" if verb == "restart" else "try-reload-or-restart"
    return succeeds(command, "--", unit)


def start_again(unit: str, wait: bool) -> bool:
    """Start a unit afresh, even if it is starting already, or has hit its limit of starts."""
    options = [] if wait else ["--no-block"]
    units = [*_failed_triggers([unit]), unit]
    return succeeds("reset-failed", "--", *units) and succeeds("restart", *options, "--", *units)


def start_if_skipped(names: Sequence[str]) -> None:
    """Do not wait for them: early in a boot, that would deadlock."""
    if skipped := [name for name, unit in zip(names, show(names)) if unit.is_skipped]:
        succeeds("start", "--no-block", "--", *_failed_triggers(skipped), *skipped)


def _failed_triggers(names: Sequence[str]) -> list[str]:
    """A socket gives up if its unit is skipped or crashes many times, and has to be started too."""
    triggers = sorted(_related("TriggeredBy", names))
    return [name for name, unit in zip(triggers, show(triggers)) if unit.has_failed]


def read_unit_files() -> None:
    if not succeeds("daemon-reload"):
        remedy = "See `systemctl status`. The next `ec2secrets refresh` tries again"
        raise Failure("systemd could not read its unit files again", remedy, "systemd")


def is_shutting_down() -> bool:
    try:
        return _systemctl("is-system-running").stdout.strip() == "stopping"
    except Failure:
        return False


def succeeds(*arguments: str) -> bool:
    return _systemctl(*arguments).returncode == 0


def _systemctl(*arguments: str) -> CompletedProcess[str]:
    import subprocess  # here, so that a file with no unit does not need it

    command = ["systemctl", *arguments]
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    except OSError as error:
        cause = f"cannot run systemctl: {error.strerror}"
        raise Failure(cause, "Units and the timer need systemd", "systemd") from None
