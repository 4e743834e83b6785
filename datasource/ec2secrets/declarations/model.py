"""What a declaration asks for, once it has been checked. It holds no value."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import Failure

if TYPE_CHECKING:
    from ..references.placement import Placement
    from ..references.syntax import Reference


class Service(NamedTuple):
    """What one systemd unit needs before it starts."""

    credentials: tuple[str, ...] = ()  # the names of references
    environment: tuple[str, ...] = ()  # the names of references that have format=env
    files: tuple[str, ...] = ()  # the paths of declared files


class Declaration(NamedTuple):
    """Secrets, files and services, each in the order written. An empty declaration is false."""

    secrets: Mapping[str, Reference] = {}  # by name
    files: Mapping[str, Placement] = {}  # by path
    defer: Mapping[str, bool] = {}  # by path, for only the files that say so
    services: Mapping[str, Service] = {}  # by the unit's whole name
    refresh: int | None = None  # in seconds

    def __bool__(self) -> bool:
        return bool(self.secrets or self.files or self.services or self.refresh)

    def __repr__(self) -> str:
        """Show no template and no command, since they may be part of a payload."""
        return f"Declaration({[*self.secrets, *self.files, *self.services]})"

    def as_json(self) -> dict[str, Any]:
        return {
            "secrets": {name: reference.fields() for name, reference in self.secrets.items()},
            "files": [placement._asdict() for placement in self.files.values()],
            "defer": dict(self.defer),
            "services": {unit: service._asdict() for unit, service in self.services.items()},
            "refresh": self.refresh,
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Declaration:
        from ..references import syntax  # here, because every boot loads this module
        from ..references.placement import Placement

        secrets = {name: syntax.parse(f"{name} {text}") for name, text in fields["secrets"].items()}
        files = {each["destination"]: Placement.from_json(each) for each in fields["files"]}
        services = {
            unit: Service(**{key: tuple(names) for key, names in service.items()})
            for unit, service in fields["services"].items()
        }
        return cls(secrets, files, dict(fields["defer"]), services, fields["refresh"])


def merge(declarations: Iterable[Declaration]) -> Declaration:
    """Add declarations up. Raise a Failure if two give one thing different meanings."""
    total = Total()
    for declaration in declarations:
        total.add(declaration)
    return total.declaration()


class Total:
    """The sum of the declarations so far."""

    def __init__(self) -> None:
        self._secrets: dict[str, Reference] = {}
        self._files: dict[str, Placement] = {}
        self._defer: dict[str, bool] = {}
        self._services: dict[str, Service] = {}
        self._refresh: int | None = None

    def add(self, declaration: Declaration) -> None:
        _add_entries(self._secrets, declaration.secrets, "the secret")
        _add_entries(self._files, declaration.files, "the file")
        _add_entries(self._defer, declaration.defer, "the file")
        _add_entries(self._services, declaration.services, "the service")
        self._refresh = self._refresh or declaration.refresh
        if declaration.refresh not in (None, self._refresh):
            raise _conflict("refresh")

    def declaration(self) -> Declaration:
        return Declaration(self._secrets, self._files, self._defer, self._services, self._refresh)


def _add_entries(total: dict[str, Any], entries: Mapping[str, Any], noun: str) -> None:
    for key, meaning in entries.items():
        if total.setdefault(key, meaning) != meaning:
            raise _conflict(f"{noun} {key}")


def _conflict(subject: str) -> Failure:
    cause = f"{subject} is declared twice, with different meanings"
    return Failure(cause, "Declare it once", "bad-declaration")
