"""A node's three records: what is desired, what is applied, and what this boot has observed."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .. import paths
from ..errors import Failure
from ..references.syntax import Reference
from . import applied, desired, records, values
from .applied import Applied
from .content import Secrets
from .desired import Desired
from .observed import Observed, Problem, problem
from .values import FileValue

_UNCHECKED = Failure(
    "a boot had no old file to keep, so it has a value that has not passed its check",
    "Correct the value, and run `ec2secrets refresh`",
    "check-failed",
)
REJECTED = Failure(
    "a check has rejected a new value, so it keeps the old one",
    "Correct the value, and run `ec2secrets refresh`",
    "check-failed",
)


class Instance(NamedTuple):
    """What a boot has found out about the instance."""

    folder: Path  # cloud-init's
    id: str = ""  # empty if this boot has failed before it knew the references
    references: Sequence[Reference] = ()  # the user-data's
    facts: Mapping[str, str] = {}  # for templates
    keeps_offline_copy: bool = False

    @property
    def has_booted(self) -> bool:
        return bool(self.id)


class Node:
    """Change a node only with its lock held, and save() it afterwards."""

    def __init__(self, instance: Instance, wanted: Desired, done: Applied, seen: Observed) -> None:
        self.instance = instance
        self.desired = wanted
        self.applied = done
        self.observed = seen
        self._saved_text = ""

    @property
    def references(self) -> dict[str, Reference]:
        """The references that are in force, by name."""
        return self.desired.references(self.instance.references)

    def secrets(self, new_values: Mapping[str, FileValue] | None = None) -> Secrets:
        """Return the values in the references' own files, with `new_values` in place of the old."""
        references = self.references
        origins = {name: each for name, each in self.observed.origins.items() if name in references}
        held = values.read_all(origins)
        return Secrets(references, {**held, **(new_values or {})}, self.instance.facts)

    def recorded_problems(self) -> dict[str, Problem]:
        """Return what the records have against each file, without looking at it."""
        found = dict(self.observed.placement_failures)
        for path, written in self.applied.files.items():
            if written.is_unchecked:
                found.setdefault(path, problem(_UNCHECKED))
        for path in self.applied.rejected:
            found.setdefault(path, problem(REJECTED))
        return {**found, **self.observed.failed_places, **self.applied.failed_places}

    def mark_as_saved(self) -> None:
        """Note that the applied state is the same as on the disk."""
        self._saved_text = json.dumps(self.applied.as_json())

    def save_desired(self) -> None:
        path = self.instance.folder / paths.DESIRED
        records.write(path, desired.VERSION, self.desired.as_json())

    def save_applied(self) -> None:
        if json.dumps(self.applied.as_json()) != self._saved_text:
            path = self.instance.folder / paths.APPLIED
            records.write(path, applied.VERSION, self.applied.as_json())
            self.mark_as_saved()

    def save(self) -> None:
        """Save the applied and the observed state at the end of a run."""
        with contextlib.suppress(Failure):  # what must not be lost has been saved already
            self.save_applied()

        observed = self.observed
        if self.instance.has_booted:
            observed.keep_only(desired.sources_of(self.references))
        observed.note_absent()
        observed.public_problems = self.recorded_problems()
        observed.public_stats = {
            path: [written.stamp[0], *written.access[:3]]
            for path, written in self.applied.files.items()
            if not written.is_once
        }
        observed.public_units = self.desired.units()
        observed.write()
