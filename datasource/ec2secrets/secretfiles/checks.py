"""Run the checks of a group of files, once its new files are in place."""

from __future__ import annotations

import time
from collections.abc import Sequence

from .. import paths
from ..errors import Failure
from .comparing import Comparison

BOOT_SECONDS = 10.0  # for all of a boot's checks, since one may wait for a service


class Runner:
    def __init__(self, is_boot: bool) -> None:
        self._ends = time.monotonic() + (BOOT_SECONDS if is_boot else float("inf"))

    def first_failure(self, group: Sequence[Comparison]) -> Failure | None:
        """Run each different check once. A file that is deleted has nothing to check."""
        timeouts: dict[str, float] = {}
        for each in sorted(group, key=lambda each: each.path):
            check = each.placement.check
            if check and each.new_text is not None:
                timeouts[check] = max(each.placement.timeout, timeouts.get(check, 0))

        for command, timeout in timeouts.items():
            from . import user_commands  # here, so that a file with no check does not need it

            seconds = min(timeout, round(self._ends - time.monotonic(), 1))
            fault = "has not run, because the boot's time for checks was over"
            if seconds > 0:
                fault = user_commands.run(command, seconds, is_check=True) or ""
            if fault:
                remedy = f"Read {paths.COMMAND_OUTPUT}, and correct the value or the command"
                return Failure(f"the check for it {fault}", remedy, "check-failed")
        return None
