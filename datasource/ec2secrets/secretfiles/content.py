"""Make the content of a placed file from the references' values: one value, or a template."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..errors import Failure
from ..references import rendering
from ..references.placement import Placement
from ..references.rendering import Absent, NoValue
from ..references.syntax import Reference
from .values import FileValue


class NotFetched(NoValue):
    """The node lacks the value: the reference has boot=first, or could not be fetched."""


class Undeclared(NoValue):
    """There is no reference of that name."""


class Secrets(NamedTuple):
    """A node's references, and the values that it has for them at one moment. Both are by name."""

    references: Mapping[str, Reference]
    values: Mapping[str, FileValue]
    facts: Mapping[str, str]  # about the instance, for templates

    def value(self, name: str) -> bytes:
        """Return a reference's value, or raise a subclass of NoValue."""
        if name not in self.references:
            raise Undeclared(name)
        if name not in self.values:
            raise NotFetched(name)
        content = self.values[name].content
        if content is None:
            raise Absent(name)
        return content

    def versions(self, names: Iterable[str]) -> dict[str, str]:
        """Return a text that identifies each of these values, if the node has it."""
        found = {}
        for name in self.values.keys() & names:
            reference = self.references[name]
            origin = self.values[name].origin
            found[name] = f"{reference.fields()}\n{origin.version}"
            if reference.store == "ssm" and origin.version:  # a new parameter is at version 1 again
                found[name] += f" {origin.created}"
        return found

    def are_for_first_boot(self, names: Iterable[str]) -> bool:
        return any(self.references[name].boot for name in self.references.keys() & names)


def is_version_of(reference: Reference, version: str) -> bool:
    """Tell whether a text from Secrets.versions() is for this very source."""
    return version.startswith(f"{reference.fields()}\n")


def content_of(placement: Placement, secrets: Secrets) -> bytes | None:
    """Return what a file should hold, or None if it is for an optional value that is absent.

    Raise NotFetched if the node lacks a value, and a Failure if the content cannot be made.
    """
    try:
        if placement.template is None:
            return secrets.value(str(placement.name))
        return rendering.render(placement.template, secrets.value, secrets.facts)
    except Absent as absent:
        if placement.template is None:
            return None
        cause = f"the template needs reference {absent}, which is optional and absent"
        raise Failure(cause, f'Write secret("{absent}") | default("")', "bad-template") from None
    except Undeclared as undeclared:
        name = str(undeclared)
        is_written_out = name == placement.name or name in str(placement.template)
        shown = name if is_written_out else "that the template computes"  # it may be a value
        remedy = "Add it to the user-data or with `ec2secrets add`, or use `place --remove`"
        raise Failure(f"there is no reference {shown}", remedy, "no-reference") from None


def names_used_by(placement: Placement, secrets: Secrets) -> set[str]:
    """Return the names of the references that a placement needs."""
    if placement.template is None:
        return {str(placement.name)}

    names = set()

    def recording_value(name: str) -> bytes:
        if name in secrets.references:  # any other name that a template computes may be a value
            names.add(name)
        return secrets.value(name)

    with contextlib.suppress(NoValue, Failure):
        names.update(rendering.names_in(placement.template))  # even in a branch that is not taken
        rendering.render(placement.template, recording_value, secrets.facts)
    return names
