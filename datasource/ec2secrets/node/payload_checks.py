"""Refuse a payload that this node's cloud-init would quote in its logs, or skip."""

from __future__ import annotations

import traceback
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import yaml

from ..errors import Failure
from ..references import mistakes
from ..userdata import checks, parts
from ..userdata.parts import Part

# The names that Jinja gives to a template in a traceback, as it renders and as it compiles.
_RENDERING = "<template>"
_COMPILING = "<unknown>"


class Readers(Protocol):
    """How cloud-init reads a part. ec2secrets/readers.py has the real ones."""

    def render(self, template: str) -> str: ...

    def load_yaml(self, text: str) -> tuple[yaml.Node | None, Any]: ...

    def knows_type(self, kind: str) -> bool: ...

    def renders_boothooks(self) -> bool: ...

    def fails_on_empty_commands(self) -> bool: ...


def check(payload: Sequence[Part], public: Sequence[Part], readers: Readers) -> None:
    """Raise Failure for a mistake in the payload. `public` are the parts beside its stub."""
    mistakes.refuse_settings_in_payload(payload)
    check_parts(payload, [*public, *payload], readers)


def check_parts(secret: Sequence[Part], everything: Sequence[Part], readers: Readers) -> None:
    """Raise Failure for a mistake in the `secret` parts, which are among `everything`."""
    checker = _CheckerWithCloudInit(readers, _may_add_variables(everything))
    has_handler = parts.may_have_handler(everything)
    for part in parts.runnable(secret):
        # The warnings are for whoever publishes. Here, cloud-init gives its own.
        if not has_handler:
            list(checker.check_type(part))
        if part.kind != parts.NODE_CONFIG:  # nodeadm has another parser
            list(checker.check_content(part))


def _may_add_variables(members: Sequence[Part]) -> bool:
    """Tell whether code that runs before a template is rendered may edit the instance's data."""
    for part in members:
        runs_early = part.kind == parts.PART_HANDLER or parts.is_boothook(part.kind, part.body)
        if runs_early and b"instance-data" in part.body:
            return True
    return False


class _CheckerWithCloudInit(checks.Checker):
    allows_null = True

    def __init__(self, readers: Readers, may_get_more_variables: bool) -> None:
        self._readers = readers
        self._may_get_more_variables = may_get_more_variables

    def load_yaml(self, text: str) -> tuple[yaml.Node | None, Any]:
        return self._readers.load_yaml(text)

    def fails_on_empty_commands(self) -> bool:
        return self._readers.fails_on_empty_commands()

    def check_type(self, part: Part) -> Iterator[str]:
        if part.kind in parts.SHARED_SCRIPTS and not self._readers.knows_type(part.kind):
            raise _too_old(part, f"is {part.kind}")
        return super().check_type(part)

    def check_template(self, part: Part) -> Iterator[str]:
        if self._may_get_more_variables:
            return
        try:
            text = self._readers.render(part.body.decode()).encode(errors="replace")
        except Failure:
            raise
        except Exception as error:  # a template can raise any kind
            mistakes.check_template(part)  # a call of secret() has a message of its own
            raise _rendering_failure(part, error) from None
        if not text.strip():  # a condition has left out the whole part
            return

        kind = checks.kind_once_rendered(part, text)
        if kind == parts.BOOTHOOK and not self._readers.renders_boothooks():
            raise _too_old(part, "is a boothook in a Jinja template")
        rendered = Part(part.where, kind, text, first_line=part.first_line + 1)
        if text.count(b"\n") + 1 != part.body.count(b"\n"):  # its lines have moved
            rendered = Part(f"{part.where}, once rendered,", kind, text)
        yield from self.check_type(rendered)
        yield from self.check_content(rendered)


def _too_old(part: Part, description: str) -> Failure:
    cause = f"{part.where} {description}, which this image's cloud-init would skip"
    return Failure(cause, "Use another type of part, or a newer image", "bad-user-data")


def _rendering_failure(part: Part, error: Exception) -> Failure:
    """Make the error for a template that cloud-init would skip. It has a line if Jinja gave one."""
    original = error.__cause__ or error  # recent releases wrap Jinja's error in their own
    for frame in reversed(traceback.extract_tb(original.__traceback__)):
        row = frame.lineno or 0  # Jinja counts from 1, but is not given the part's first line
        if frame.filename == _COMPILING:
            return checks.invalid_jinja(part, row)
        if frame.filename == _RENDERING:
            line = part.first_line + row
            return checks.bad_part(part, f"is a Jinja template that fails to render (line {line})")
    return checks.bad_part(part, "is not a Jinja template that cloud-init can render")
