"""Refuse parts that cloud-init would reject. Its messages quote them, where any user can read.

The messages here give a line's number, and never its text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from ..errors import Failure
from ..userdata import parts
from ..userdata.parts import Part

_YAML_TYPES = {parts.CLOUD_CONFIG: dict, parts.NODE_CONFIG: dict, parts.ARCHIVE: list}
_STRING = "tag:yaml.org,2002:str"
_PLACEHOLDER = "jinja-expression"
_NULL = "tag:yaml.org,2002:null"
_JSON_PATCH = "text/cloud-config-jsonp"


def check(members: Sequence[Part]) -> list[str]:
    """Raise for what every release of cloud-init rejects. Return warnings of what only some do."""
    has_handler = any(part.kind == parts.PART_HANDLER for part in members)
    warnings: list[str] = []
    for part in members:
        if part.kind not in parts.KNOWN and not has_handler:
            raise _error(part, f"is {part.kind or 'text/plain'}, a type that cloud-init skips")
        if part.kind.startswith(parts.SCRIPT) and not part.body.startswith(b"#!"):
            raise _error(part, "is a script that does not begin with #!")
        if part.kind == parts.JINJA:
            warnings += _check_template(part)
        if part.kind in _YAML_TYPES:
            warnings += _check_yaml(part)
        if part.kind == _JSON_PATCH:
            warnings.append(_logged_whole(part))
    return warnings


def as_warnings(members: Sequence[Part]) -> Iterator[str]:
    """Give all that check() finds, for `inspect`, which explains user-data even if it is wrong."""
    for part in members:
        try:
            yield from check([part])
        except Failure as failure:
            yield failure.cause


def with_archives_opened(members: Sequence[Part]) -> Iterator[Part]:
    """Call this only after check()."""
    for part in members:
        yield part
        if part.kind == parts.ARCHIVE and part.body.strip():
            yield from _archived_parts(part, yaml.safe_load(part.body))


def _check_yaml(part: Part) -> Iterator[str]:
    wanted = _YAML_TYPES[part.kind]
    is_json_for_nodeadm = part.kind == parts.NODE_CONFIG and part.body.lstrip().startswith(b"{")
    try:
        root, document = _load(part.body.expandtabs() if is_json_for_nodeadm else part.body)
    except Exception as error:  # PyYAML lets many kinds through
        raise _error(part, f"is not valid YAML{_place_of(error, part)}") from None
    if not isinstance(document, wanted):
        raise _error(part, f"holds no YAML {'mapping' if wanted is dict else 'list'}")
    if part.kind == parts.CLOUD_CONFIG:
        yield from _check_commands(part, root)
    if part.kind == parts.ARCHIVE:
        for entry in _archived_parts(part, list(document)):
            is_checked = entry.kind in (parts.CLOUD_CONFIG, parts.JINJA, _JSON_PATCH)
            if is_checked and not parts.only_comments(entry.body):
                yield from check([entry])


def _archived_parts(archive: Part, entries: list[object]) -> Iterator[Part]:
    for number, entry in enumerate(entries, 1):
        fields = entry if isinstance(entry, dict) else {"content": entry}
        content = fields.get("content")
        if isinstance(content, str):
            body = content.encode(errors="replace")
            kind = fields.get("type") or parts.sniff(body.lstrip()) or parts.CLOUD_CONFIG
            yield Part(f"entry {number} of {archive.where}", str(kind), body)


def _check_template(part: Part) -> Iterator[str]:
    import jinja2

    first_line, _, template = part.body.decode().partition("\n")
    start = template.lstrip().encode()
    if not (parts.MARKER.match(start) or start.startswith(b"{")):
        raise _error(part, "is a Jinja template that does not go on with #cloud-config or #!")
    try:
        # These are cloud-init's options. Compiling runs nothing, and finds unknown filters too.
        environment = jinja2.Environment(trim_blocks=True, extensions=["jinja2.ext.do"])
        environment.compile(template, raw=True)
    except jinja2.TemplateSyntaxError as error:
        raise Failure(
            f"{part.where} is not a valid Jinja template (line {part.first_line + error.lineno})",
            "Correct it. Put shell such as ${#x} between {% raw %} and {% endraw %}",
            "bad-user-data",
        ) from None
    except RecursionError:
        raise _error(part, "is a Jinja template that is nested too deeply") from None

    if parts.sniff(start) == _JSON_PATCH:
        yield _logged_whole(part)
    if parts.sniff(start) != parts.CLOUD_CONFIG:
        return
    # Only the node can render it. Without its tags, and with a word for each expression, most
    # templates are YAML.
    plain = first_line + "\n"
    for _, token, text in environment.lex(template):
        if token == "data":
            plain += text
        else:
            plain += _PLACEHOLDER if token == "variable_begin" else "\n" * text.count("\n")
    try:
        root, _ = _load(plain)
    except Exception as error:
        place = _place_of(error, part)
        if not re.search(r"\{[{%]", template):
            raise _error(part, f"is not valid YAML{place}") from None
        yield f"{part.where} may not render to valid YAML{place}, so its commands are not checked"
    else:
        yield from _check_commands(part, root)


def _load(text: str | bytes) -> tuple[yaml.Node | None, Any]:
    """The nodes, which know their lines, and the document. Making that follows merge keys."""
    loader = yaml.SafeLoader(text)
    root = loader.get_single_node()
    return root, loader.construct_document(root) if root else None


def _place_of(error: Exception, part: Part) -> str:
    mark = getattr(error, "problem_mark", None)
    return f" (line {part.first_line + mark.line})" if mark else ""


def _check_commands(part: Part, root: yaml.Node | None) -> Iterator[str]:
    """runcmd and bootcmd are lists, of strings or of lists of words."""
    if not isinstance(root, yaml.MappingNode):
        return
    values = {key.value: value for key, value in root.value if isinstance(key.value, str)}
    for name in ("bootcmd", "runcmd"):
        if name in values and _PLACEHOLDER not in values[name].value:
            yield from _check_command_list(part, name, values[name])


def _check_command_list(part: Part, name: str, commands: yaml.Node) -> Iterator[str]:
    def line(node: yaml.Node) -> int:
        return part.first_line + int(node.start_mark.line)

    if not isinstance(commands, yaml.SequenceNode):
        raise _error(part, f"has a {name} that is not a list (line {line(commands)})")
    if not commands.value:
        yield f"{part.where} has an empty {name} (line {line(commands)}), of which cloud-init warns"
    for command in commands.value:
        entry = f"{part.where} has a {name} entry (line {line(command)})"
        if isinstance(command, yaml.SequenceNode):
            if any(word.tag != _STRING for word in command.value):
                yield (
                    f"{entry} with a word that is not a string. Some releases of cloud-init warn "
                    "of that, and quote the entry. Put the word in quotes"
                )
        elif command.tag == _NULL:
            yield f"{entry} that is empty. Older cloud-init fails on that, and logs all of {name}"
        elif command.tag != _STRING:
            raise Failure(
                f"{entry} that is neither a string nor a list",
                "Put it in quotes. YAML takes a line that has `: ` in it for a mapping",
                "bad-user-data",
            )


def _logged_whole(part: Part) -> str:
    return (
        f"{part.where} is a #cloud-config-jsonp, which cloud-init writes whole to its log. Older "
        "releases let any user read that log. Put secrets in a #cloud-config"
    )


def _error(part: Part, flaw: str) -> Failure:
    return Failure(f"{part.where} {flaw}", parts.CORRECT_IT, "bad-user-data")
