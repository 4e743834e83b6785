"""Find the calls of secret() that a cloud-config has as the values of its keys.

Only `place` renders such a call. cloud-init would use its text as it stands, even as a password.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple, Union

import yaml

from ..userdata import parts
from ..userdata.parts import Part
from .lines import text_of
from .patterns import NAME, SECRET_CALL

KeyPath = tuple[Union[str, int], ...]  # such as ("users", 0, "hashed_passwd")

_KEYS_WITH_TEMPLATES = ("bootcmd", "runcmd", "write_files")  # their text may be for `place`
_CALL_IN_A_TAG = rf"\{{\{{[^{{}}]*?{SECRET_CALL}"
_ONLY_A_CALL = r"""\s*\{\{\s*secret ?\(\s*(["'])([\w.-]+)\1\s*\)\s*\}\}\s*"""
# Here even a call with the wrong braces counts, since its text would be a password that is public.
_PASSWORD_KEY = r"(?:hashed_|plain_text_)?passwd|password"
_CALL_AS_A_PASSWORD = rf"""(?:passwd|chpasswd:(?:\n[ \t{{].*)*?password)["']?:.*{SECRET_CALL}"""
_CALL_AS_A_PRIVATE_KEY = rf"(?m)^(?:ssh_keys|wireguard):(?:.*\n(?=[\s#{{]))*?.*{SECRET_CALL}"
# The ways to get a {{ past cloud-init's own Jinja: a raw block, or a string. Group 2 is the string.
_JINJA_ESCAPE = r"""\{%[-+]?\s*(?:end)?raw\s*[-+]?%\}|\{\{ *(["'])(.{0,200}?)\1 *\}\}"""


class Call(NamedTuple):
    """A value of a cloud-config that calls secret()."""

    path: KeyPath
    name: str | None  # the reference's, if the value is a string that holds only that call
    # Where the value is written in text_of(part), with its quotes and any anchor.
    start: int
    end: int
    row: int  # how many lines of the part come before it
    type: object  # the value of the key `type` beside it, or None


def calls_in(part: Part) -> Iterator[Call]:
    """Yield the calls outside bootcmd, runcmd and write_files. A Jinja part is not rendered.

    A mapping or a list that aliases repeat is searched only under its first path.
    """
    is_template = part.kind == parts.JINJA
    kind = parts.rendered_kind(part.body) if is_template else part.kind
    if kind != parts.CLOUD_CONFIG:
        return
    source = text = text_of(part)
    if is_template:
        from . import templates

        text = _with_tags_hidden(source)
    try:
        root = yaml.compose(text, Loader=yaml.SafeLoader)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError):
        # cloud-init uses no value of a part that is not YAML, but Jinja may yet make it YAML.
        found = re.search(_CALL_AS_A_PASSWORD, source) or re.search(_CALL_AS_A_PRIVATE_KEY, source)
        if is_template and found:
            yield Call((), None, *found.span(), source.count("\n", 0, found.end()), None)
        return

    values = list(_values(root))
    types = {path[:-1]: node.value for path, node in values if path[-1:] == ("type",)}
    for path, node in values:
        is_string = isinstance(node, yaml.ScalarNode)
        start, end = node.start_mark.index, node.end_mark.index
        value = node.value if is_string else text[start:end]
        is_whole = is_string
        if is_template:
            value = re.sub(_JINJA_ESCAPE, r"\2", templates.restore_tags(value))
            written = templates.restore_tags(text[start:end]).rstrip()  # without the tags below it
            end = start + len(written)
            is_whole = is_string and written == source[start:end]
        is_our_command = re.search(rf"{NAME}s place\b", value)  # as in `snap: commands:`
        is_password = path and re.fullmatch(_PASSWORD_KEY, str(path[-1]))
        if re.search(SECRET_CALL if is_password else _CALL_IN_A_TAG, value) and not is_our_command:
            only_a_call = re.fullmatch(_ONLY_A_CALL, value) if is_whole else None
            name = only_a_call[2] if only_a_call else None
            yield Call(path, name, start, end, source.count("\n", 0, start), types.get(path[:-1]))


def _with_tags_hidden(template: str) -> str:
    """Make a Jinja part fit for a YAML parser, with every character at its own offset."""
    from . import templates

    hidden, tag_lines = templates.hide_tags(template)
    lines = hidden.split("\n")
    for row, line in tag_lines.items():
        if re.fullmatch(_ONLY_A_CALL, re.sub(_JINJA_ESCAPE, r"\2", line)):
            lines[row] = templates.as_one_tag(line)
        else:
            lines[row] = "\n" * len(line)  # spaces would set the indent of a | block
    return "\n".join(lines)


def _values(root: yaml.Node | None) -> Iterator[tuple[KeyPath, yaml.Node]]:
    """Yield each string, and each {{ }} with no quotes, which YAML takes for a mapping."""
    searched = set()
    waiting: list[tuple[KeyPath, yaml.Node]] = [((), root)] if root else []
    while waiting:
        path, node = waiting.pop()
        if path and path[0] in _KEYS_WITH_TEMPLATES:
            continue
        if isinstance(node, yaml.ScalarNode) or _has_a_mapping_as_a_key(node):
            yield path, node
        elif node not in searched:
            searched.add(node)
            waiting += reversed(list(_children(path, node)))


def _children(path: KeyPath, node: yaml.Node) -> Iterator[tuple[KeyPath, yaml.Node]]:
    if isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            yield (*path, index), item
        return
    for key, value in node.value:
        if key.tag != "tag:yaml.org,2002:merge":
            yield (*path, key.value), value
        else:  # `<<` adds the keys of a mapping, or of a list of them
            for merged in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                yield path, merged


def _has_a_mapping_as_a_key(node: yaml.Node) -> bool:
    is_mapping = isinstance(node, yaml.MappingNode)
    return is_mapping and not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value)
