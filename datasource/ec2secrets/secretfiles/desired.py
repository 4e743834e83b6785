"""What has been asked for on an instance. It has no history."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from .. import paths
from ..declarations.model import Declaration, Service
from ..errors import Failure
from ..references import syntax
from ..references.placement import Placement
from ..references.syntax import Reference

VERSION = 1


class Desired:
    """Each mapping of references is by name, and each mapping of files is by path.

    Where two of these differ, what a command has said on the node wins over the user-data.
    """

    def __init__(self) -> None:
        self.at_launch = Declaration()  # the user-data's
        self.applied: dict[str, Declaration] = {}  # by the file given to `apply`
        self.added: dict[str, Reference] = {}
        self.placed: dict[str, Placement] = {}
        self.removed: dict[str, Reference] = {}  # of the user-data's references
        self.unplaced: list[str] = []  # of the user-data's files

    def references(self, in_user_data: Sequence[Reference]) -> dict[str, Reference]:
        """Return the references that are in force. `in_user_data` has its declared ones too."""
        found = {each.name: each for each in in_user_data if each != self.removed.get(each.name)}
        for declaration in self.applied.values():
            found.update(declaration.secrets)
        return {**found, **self.added}

    def declared_files(self) -> dict[str, Placement]:
        files = self.at_launch.files
        found = {path: files[path] for path in files if path not in self.unplaced}
        for declaration in self.applied.values():
            found.update(declaration.files)
        return found

    def files(self) -> dict[str, Placement]:
        return {**self.declared_files(), **self.placed}

    def services(self) -> dict[str, Service]:
        found = dict(self.at_launch.services)
        for declaration in self.applied.values():
            found.update(declaration.services)
        return found

    def refresh_seconds(self) -> int | None:
        intervals = [each.refresh for each in (*self.applied.values(), self.at_launch)]
        return next(filter(None, intervals), None)

    def placements(self) -> dict[str, Placement]:
        """Return every file to keep. A service's values are files too, which restart it."""
        found = self.files()
        for unit, service in self.services().items():
            for name in (*service.credentials, *service.environment):
                path = service_file(unit, name)
                found[path] = Placement(path, name, restart=(unit,))
            for path in service.files:
                if path in found and unit not in found[path].units():
                    found[path] = found[path]._replace(restart=(*found[path].restart, unit))
        return found

    def units(self) -> list[str]:
        """Return the units that the files are for, and the timer if it is declared."""
        found = {unit for each in self.placements().values() for unit in each.units()}
        return sorted(found) + ([paths.REFRESH_TIMER.name] if self.refresh_seconds() else [])

    def remove_files(self, unwanted: Collection[str]) -> None:
        """Take files out, even the user-data's. Refuse if a service or an applied file has one."""
        for path in unwanted:
            self.refuse_if_applied(path)
        for unit, service in self.services().items():
            if set(files_of(unit, service)).intersection(unwanted):
                remedy = "Declare that service without it, with `ec2secrets apply`"
                raise Failure(f"the declared service {unit} needs it", remedy, "bad-placement")
        for path in unwanted:
            self.placed.pop(path, None)
            if path in self.at_launch.files and path not in self.unplaced:
                self.unplaced.append(path)

    def refuse_if_applied(self, name_or_path: str) -> None:
        for source, declaration in self.applied.items():
            if name_or_path in (*declaration.secrets, *declaration.files):
                remedy = "Take it out of that file, and run `ec2secrets apply` again"
                raise Failure(f"{source} declares {name_or_path}", remedy, "bad-placement")

    def as_json(self) -> dict[str, Any]:
        return {
            "at_launch": self.at_launch.as_json(),
            "applied": {source: each.as_json() for source, each in self.applied.items()},
            "added": sources_of(self.added),
            "placed": [each._asdict() for each in self.placed.values()],
            "removed": sources_of(self.removed),
            "unplaced": self.unplaced,
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Desired:
        desired = cls()
        desired.at_launch = Declaration.from_json(fields["at_launch"])
        for source, declaration in fields["applied"].items():
            desired.applied[source] = Declaration.from_json(declaration)
        desired.added = references_from(fields["added"])
        for placement in map(Placement.from_json, fields["placed"]):
            desired.placed[placement.destination] = placement
        desired.removed = references_from(fields["removed"])
        desired.unplaced = fields["unplaced"]
        return desired


def service_file(unit: str, name: str) -> str:
    """Return the path from which systemd gives a unit one value."""
    return str(paths.SERVICE_FILES / unit / name)


def files_of(unit: str, service: Service) -> list[str]:
    """Return the path of every file that a service needs."""
    names = (*service.credentials, *service.environment)
    return [*service.files, *(service_file(unit, name) for name in names)]


def sources_of(references: Mapping[str, Reference]) -> dict[str, str]:
    """Return the rest of each reference's line, by its name."""
    return {name: each.fields() for name, each in references.items()}


def references_from(sources: Mapping[str, str]) -> dict[str, Reference]:
    """Do the reverse of sources_of()."""
    return {name: syntax.parse(f"{name} {fields}") for name, fields in sources.items()}
