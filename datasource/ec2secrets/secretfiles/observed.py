"""What this boot has seen: which values it has, and what its last attempts met.

Anyone may read this record, so no value belongs here, and no digest or length of one.
"""

from __future__ import annotations

import json
import time
from typing import Any

from .. import files, paths
from ..errors import Failure, Outage, RelayedCode
from .values import Origin

_TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
Problem = dict[str, str]  # a failure's code, cause and remedy


class Observed:
    def __init__(self, **recorded: Any) -> None:
        # By each reference's name:
        self.sources: dict[str, str] = {}  # the rest of its line
        self.origins: dict[str, Origin] = {}
        self.reference_failures: dict[str, Problem] = {}  # why it is not current
        self.outages: dict[str, Problem] = {}  # these hide none of the above
        self.absent: list[str] = []  # those that have no file

        # By each placed file's path:
        self.placement_failures: dict[str, Problem] = {}  # why it is not current
        self.failed_places: dict[str, Problem] = {}  # that a full disk cannot hold
        self.overwritten: dict[str, str] = {}  # warnings, until the next boot

        self.unit_failures: dict[str, Problem] = {}  # of drop-ins and the timer
        self.warnings: dict[str, str] = {}  # by subject, while their cause lasts
        self.due_since: dict[str, float] = {}  # by action, in time.monotonic()
        self.last_refresh: str | None = None  # when a refresh last ended
        self.refresh_failure: Problem | None = None  # why that one failed
        self.refreshed: str | None = None  # when a refresh last succeeded

        # Only `status` reads these, for a user who may not read the applied state.
        self.public_problems: dict[str, Problem] = {}
        self.public_stats: dict[str, list[int]] = {}
        self.public_units: list[str] = []  # those that the files are for
        vars(self).update(recorded)

    def note_failure(self, name: str, failure: Failure) -> None:
        """Record why a reference has not been renewed."""
        if isinstance(failure, Outage):
            self.outages[name] = problem(failure)
        else:
            self.outages.pop(name, None)
            self.reference_failures[name] = problem(failure)

    def clear_failures(self, name: str) -> None:
        self.outages.pop(name, None)
        self.reference_failures.pop(name, None)

    def failures(self) -> dict[str, Problem]:
        """Why the last attempt has not renewed each reference, by its name."""
        return {**self.outages, **self.reference_failures}

    def keep_only(self, sources: dict[str, str]) -> None:
        """Record which references are in force, and drop what is known about any other."""
        for name in self.sources:
            if sources.get(name) != self.sources[name]:
                self.origins.pop(name, None)
                self.clear_failures(name)
        self.sources = sources

    def note_absent(self) -> None:
        self.absent = [name for name in self.sources if not (paths.SECRETS / name).exists()]

    def files(self) -> list[dict[str, str]]:
        """Each reference's name and source, as the report lists them."""
        return [{"name": name, "source": source} for name, source in self.sources.items()]

    def stale(self) -> list[str]:
        """The references that this boot has gone on without, because of an outage."""
        return [name for name, origin in self.origins.items() if origin.is_stale]

    def replicas(self) -> list[str]:
        return [name for name, origin in self.origins.items() if origin.is_replica]

    def all_warnings(self) -> list[str]:
        return [*self.lasting_warnings(), *self.overwritten.values()]

    def lasting_warnings(self) -> list[str]:
        """The warnings that describe the node as it is now, and not an earlier event."""
        warnings = list(self.warnings.values())
        if stale := ", ".join(self.stale()):
            warnings.append(
                f"the store was out of reach at boot, so these references are stale: {stale}"
            )
        if replicas := ", ".join(self.replicas()):
            warnings.append(f"these references have values from the failover region: {replicas}")
        return warnings

    def write(self) -> None:
        files.replace(paths.OBSERVED, json.dumps(vars(self)).encode(), mode=0o644, sync=False)


def read() -> Observed | None:
    if not paths.OBSERVED.exists():
        return None
    observed = Observed(**json.loads(paths.OBSERVED.read_bytes()))
    observed.origins = {name: Origin(*origin) for name, origin in observed.origins.items()}
    return observed


def problem(failure: Failure) -> Problem:
    return {"code": failure.code, "cause": failure.cause, "remedy": failure.remedy}


def failure_from(problem: Problem) -> Failure:
    return Failure(problem["cause"], problem["remedy"], RelayedCode(problem["code"]))


def in_words(problem: Problem) -> str:
    return f"{failure_from(problem)} [{problem['code']}]"


def timestamp(seconds: float) -> str:
    """Write a time as in 2030-01-31T12:00:00Z."""
    return time.strftime(_TIME_FORMAT, time.gmtime(seconds))


def seconds_since_1970(text: str) -> int:
    """Read a time that timestamp() wrote."""
    import calendar  # here, because only `status --prometheus` needs it

    return calendar.timegm(time.strptime(text, _TIME_FORMAT))
