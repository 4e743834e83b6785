"""`ec2secrets status`: the boot's report, and how the node's secrets are now."""

from __future__ import annotations

import os
import time
from typing import Any

from .. import paths
from ..errors import Failure
from ..node import last_boot
from ..secretfiles import desired, opening
from ..secretfiles.observed import Problem, problem, timestamp
from . import looking, units

_NO_PROBLEM = {"code": None, "cause": None, "remedy": None}
_NOT_ROOT = "without root, placed files are compared only by their time, owner and mode"


class Status:
    """It holds nothing secret."""

    def __init__(self, look_at_files: bool = True) -> None:
        self.report = last_boot.current_report()
        self.observed = opening.this_boots_observations()
        self.notes: list[str] = []
        self.file_problems: dict[str, Problem] = {}  # by path
        self.unit_problems: dict[str, Problem] = {}  # by name
        if not look_at_files:
            self.file_problems = self.observed.public_problems
        elif self.report.state != "not-run":
            self._look_at_files()
            self.unit_problems = units.problems(self.observed)

    def _look_at_files(self) -> None:
        if not os.access(paths.RUN, os.W_OK):
            self.file_problems = looking.without_root(self.observed)
            self.notes += [_NOT_ROOT] if self.observed.public_stats else []
            return
        with last_boot.lock(paths.SECRETS_LOCK):  # so that no change is seen half done
            self.observed = opening.this_boots_observations()
            instance = opening.this_boots_instance()
            try:
                node = opening.load(instance, self.observed)
            except Failure as failure:
                self.file_problems = {str(instance.folder / paths.STATE_FOLDER): problem(failure)}
                return
            if instance.has_booted:
                self.observed.keep_only(desired.sources_of(node.references))  # after a killed `add`
                self.file_problems = looking.as_root(node)
            if instance.has_booted and self.report.state != "failed":
                self._look_at_own_files(set(node.secrets().values))

    def _look_at_own_files(self, present: set[str]) -> None:
        observed = self.observed
        for name in filter(self.is_refreshed, observed.sources):
            if name not in present and name not in observed.failures():
                cause = f"reference {name} has lost its file, or a run that fetched it was killed"
                observed.note_failure(name, Failure(cause, "Run `ec2secrets refresh`", "missing"))

    def warnings(self) -> list[str]:
        return [*self.report.warnings, *self.observed.all_warnings()]

    def is_refreshed(self, name: str) -> bool:
        """Tell whether `refresh` fetches a reference, which it does unless it has boot=first."""
        return not self.observed.sources[name].endswith(" boot=first")

    def is_stale(self, name: str) -> bool:
        """Tell whether an outage has kept a reference from being renewed."""
        return name in self.observed.outages or name in self.observed.stale()

    def faults(self) -> list[str]:
        """Name the references, files and units that are wrong. An outage alone is no fault."""
        failed = self.observed.reference_failures
        reasons = [f"reference {name} is not current" for name in failed]
        reasons += [f"{path} is not current" for path in self.file_problems]
        return reasons + [f"{unit}: {each['cause']}" for unit, each in self.unit_problems.items()]

    def too_old(self, max_age: float) -> list[str]:
        """Name the references that were last fetched more than `max_age` seconds ago."""
        reasons = []
        for name in filter(self.is_refreshed, self.observed.sources):
            origin = self.observed.origins.get(name)
            if not origin:
                reasons.append(f"reference {name} has not been fetched")
            elif time.time() - origin.time > max_age:
                reasons.append(f"reference {name} was last fetched at {timestamp(origin.time)}")
        return reasons

    def as_json(self) -> dict[str, Any]:
        observed = self.observed
        last_refresh = None
        if observed.last_refresh:
            outcome = observed.refresh_failure or _NO_PROBLEM
            last_refresh = {"time": observed.last_refresh, **outcome}
        failed = self.file_problems
        return {
            **vars(self.report),
            "files": observed.files(),
            "absent": observed.absent,
            "warnings": self.warnings(),
            "refreshed": observed.refreshed,
            "last_refresh": last_refresh,
            "references": [self._reference_as_json(name) for name in observed.sources],
            "failed_placements": [{"destination": path, **failed[path]} for path in failed],
            "failed_units": [{"unit": unit, **each} for unit, each in self.unit_problems.items()],
        }

    def _reference_as_json(self, name: str) -> dict[str, Any]:
        origin = self.observed.origins.get(name)
        return {
            "name": name,
            "source": self.observed.sources[name],
            "version": origin and origin.version,
            "region": origin and origin.region,
            "fetched_at": origin and timestamp(origin.time),
            "stale": self.is_stale(name),
            **self.observed.failures().get(name, _NO_PROBLEM),
        }
