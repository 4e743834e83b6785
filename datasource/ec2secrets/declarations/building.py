"""Make one Declaration from the entries of several parts, and check the names that they use."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .. import limits
from ..errors import Failure
from ..references import options, rendering, spelling, syntax
from ..references.patterns import SECRET_CALL
from ..references.placement import Placement
from ..references.syntax import Reference
from . import forms, schema
from .model import Declaration, Service, Total
from .problems import Problems
from .yaml_tree import Node

# The end of a call that a template would print as it stands, as from a raw block.
_PRINTED_CALL = rf"{SECRET_CALL}[^\n]{{0,300}}(?:\}}\}}|%\}})"


class _Use(NamedTuple):
    """A place that names a secret or a file."""

    problems: Problems
    row: int
    key: str  # such as "from" or "credentials"
    name: str


class Builder:
    """Takes the entries in order. `lines` are the references that lines beside them declare."""

    def __init__(self, lines: Iterable[Reference]) -> None:
        self._lines = {reference.name: reference for reference in lines}
        self._total = Total()
        # These include the entries that have a mistake, so that using one is no further mistake.
        self.names = set(self._lines)
        self._paths: set[str] = set()
        self._uses: list[_Use] = []
        self._templates: list[tuple[Problems, int, set[str]]] = []  # each one's row and names

    def add(self, node: Node, problems: Problems) -> None:
        """Add the value of one `ec2secrets:` key."""
        keys = forms.checked(node, schema.DECLARATION, schema.KEY, problems).value or {}
        values = _values(keys)
        for name, secret in values.get("secrets", []):
            self._add_secret(name, secret, problems)
        for file in values.get("files", []):
            self._add_file(file, problems)
        for unit, service in values.get("services", []):
            self._add_service(unit, service, problems)
        if "refresh" in values:
            self._add(Declaration(refresh=values["refresh"]), keys["refresh"].row, problems)

    def finish(self, known: Iterable[Reference]) -> Declaration:
        """Check each use of a name, which may also be one of `known`, and return the sum."""
        declaration = self._total.declaration()
        references = {each.name: each for each in known} | self._lines | dict(declaration.secrets)
        names = self.names | set(references)
        for problems, row, key, name in self._uses:
            reference = references.get(name)
            if key == "files":
                if name not in self._paths:
                    remedy = spelling.remedy(name, self._paths, "Add it to `files`")
                    problems.add(row, "a service needs a file that is not declared", remedy)
            elif name not in names:
                remedy = spelling.remedy(name, names, "Add it to `secrets`")
                problems.add(row, f"`{key}` names a secret that is not declared", remedy)
            elif key in ("credentials", "environment") and reference and reference.boot:
                cause = f"`{key}` names {name}, which a service would lack after a reboot"
                problems.add(row, cause, "Remove `boot: first`, or give the service a file")
            elif key == "environment" and reference and reference.format != "env":
                cause = f"`environment` names {name}, which is not a file of variables"
                problems.add(row, cause, "Give that secret `format: env`")
        for problems, row, used in self._templates:
            declared = [references[name] for name in used if name in references]
            try:
                options.refuse_mixed_boots(declared, "the template")
            except Failure as failure:
                problems.add_failure(row, failure)
        return declaration

    def _add_secret(self, name: Node, secret: Node, problems: Problems) -> None:
        if name.value is None:
            return
        is_new = name.value not in self.names
        self.names.add(name.value)
        if is_new and len(self.names) == limits.REFERENCES + 1:
            problems.add_failure(name.row, _too_many(limits.REFERENCES, "secrets"))

        fields = _values(secret.value or {})
        if sum(field in fields for field in syntax.SOURCE_FIELDS) != 1:
            return  # forms.py has said so
        try:
            words = [f"{field}={text}" for field, text in fields.items()]
            reference = syntax.from_words([name.value, *words])
        except syntax.MalformedLine as fault:
            problems.add(name.row, f"this secret {fault}", "Correct it")
            return
        if self._lines.get(reference.name, reference) != reference:
            cause = f"a reference line gives the name {reference.name} to another source"
            problems.add(name.row, cause, "Declare it once")
        self._add(Declaration(secrets={reference.name: reference}), name.row, problems)

    def _add_file(self, file: Node, problems: Problems) -> None:
        keys = file.value or {}
        fields = _values(keys)
        if "from" in fields:
            self._uses.append(_Use(problems, keys["from"].row, "from", fields["from"]))
        if "template" in fields:
            self._check_template(keys["template"], problems)
        if "path" not in fields:
            return

        path = fields.pop("path")
        is_new = path not in self._paths
        self._paths.add(path)
        if is_new and len(self._paths) == limits.DECLARED_FILES + 1:
            problems.add_failure(file.row, _too_many(limits.DECLARED_FILES, "files"))

        defer = {path: fields.pop("defer") == "true"} if "defer" in fields else {}
        fields["name"] = fields.pop("from", None)
        fields["block"] = fields.get("block") == "true"
        fields["reload"] = _distinct(fields.get("reload", []))
        fields["restart"] = _distinct(fields.get("restart", []))
        self._add(
            Declaration(files={path: Placement(path, **fields)}, defer=defer), file.row, problems
        )

    def _check_template(self, template: Node, problems: Problems) -> None:
        from jinja2 import nodes  # here, because Jinja is slow to import

        from ..references import jinja_dialect, jinja_mistakes

        text = template.value

        def row_of(line: int) -> int:
            return template.row + (line if template.style == "|" else 0)

        mistakes = jinja_mistakes.find(text)
        for mistake in mistakes:
            cause = f"the template fails on its line {mistake.line}: {mistake.fault}"
            problems.add(row_of(mistake.line), cause, mistake.remedy)
        try:
            lines_by_name = rendering.names_in(text)
        except Failure:  # it cannot be parsed, which is among those mistakes
            return
        self._templates.append((problems, template.row, set(lines_by_name)))
        for name, line in lines_by_name.items():
            self._uses.append(_Use(problems, row_of(line), "secret()", name))
        for data in jinja_dialect.tree_of(text).find_all(nodes.TemplateData):
            if re.search(_PRINTED_CALL, data.data):
                cause = "the template would print a call of secret(), and not its value"
                remedy = "Remove {% raw %} or other escapes. cloud-init does not render this text"
                problems.add(row_of(data.lineno), cause, remedy)

    def _add_service(self, unit: Node, service: Node, problems: Problems) -> None:
        lists = _values(service.value or {})
        for key, items in lists.items():
            named = [item for item in items if item.value is not None]
            self._uses += [_Use(problems, item.row, key, item.value) for item in named]
        if unit.value:
            needs = Service(**{key: _distinct(items) for key, items in lists.items()})
            self._add(Declaration(services={unit.value: needs}), unit.row, problems)

    def _add(self, entry: Declaration, row: int, problems: Problems) -> None:
        try:
            self._total.add(entry)
        except Failure as failure:
            problems.add_failure(row, failure)


def _values(record: Mapping[str, Node]) -> dict[str, Any]:
    """Return the value of each key that has no mistake."""
    return {key: node.value for key, node in record.items() if node.value is not None}


def _distinct(items: Iterable[Node]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item.value for item in items if item.value is not None))


def _too_many(most: int, things: str) -> Failure:
    cause = f"the user-data is over the limit of {most:,} {things}, in all its parts"
    return Failure(cause, "Use fewer", "too-large")
