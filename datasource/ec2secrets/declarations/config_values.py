"""Put secrets into the few keys of cloud-config whose values cloud-init keeps out of its logs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Callable

from ..errors import Failure
from ..references import config_calls, search, spelling
from ..references.config_calls import Call
from ..references.lines import text_of
from ..references.rendering import NoValue
from ..references.syntax import Reference
from ..userdata.parts import JINJA, Part
from . import fit_values
from .problems import Problems

# The keys that may have a value, by cloud-init's module. Each path's steps are joined with a slash.
_KEYS = {
    "users_groups": r"(?:user|users/[^/]+)/(?:hashed|plain_text)_passwd",
    "set_passwords": r"chpasswd/users/\d+/password",
    "ssh": r"ssh_keys/\w+_(?:private|public|certificate)",
    "wireguard": r"wireguard/interfaces/\d+/content",
}
# It is random, so that it is nobody's password even if someone runs its module again by hand.
_STAND_IN = os.urandom(16).hex()
# Any other character is written as an escape, which means nothing to Jinja.
_NEEDS_AN_ESCAPE = r"[^A-Za-z0-9 $+,./:=@_-]"


def calls_in(part: Part) -> list[Call]:
    """Return the calls that are replaced. references/mistakes.py refuses any other."""
    if not search.may_call_secret(part):
        return []
    if part.kind == JINJA and re.search(rb"macro\s+secret\b", part.body):
        return []
    allowed = [call for call in config_calls.calls_in(part) if call.name and _module_of(call)]
    return sorted({call.start: call for call in allowed}.values(), key=lambda call: call.start)


def check(part: Part, references: Mapping[str, Reference], problems: Problems) -> Iterator[str]:
    """Check the calls that are replaced, as far as that needs no value, and yield their names."""
    text = text_of(part)
    for call in calls_in(part):
        name = call.name or ""
        if name not in references:
            remedy = spelling.remedy(name, references, "Add it to `secrets`")
            problems.add(call.row, "`secret()` names a secret that is not declared", remedy)
        elif references[name].optional:
            cause = f"this key needs a value, but the secret {name} is optional"
            problems.add(call.row, cause, "Remove `optional`")
        if text.startswith(("&", "!"), call.start):
            cause = "a call of secret() has an anchor or a tag, which could take it to another key"
            problems.add(call.row, cause, "Write the call out wherever it is needed")
        yield name


def with_values(
    part: Part, value_of: Callable[[str], bytes], is_spared: Callable[[str], bool]
) -> Part:
    """Return the part with a quoted string in place of each call. No line's number changes."""
    calls = calls_in(part)
    if not calls:
        return part
    text = text_of(part)
    pieces = []
    position = 0
    for call in calls:
        line_ends = "\n" * text.count("\n", call.start, call.end)
        value = _STAND_IN if is_spared(_module_of(call)) else _value(part, call, value_of)
        pieces += [text[position : call.start], _quoted(value), line_ends]
        position = call.end
    body = "".join([*pieces, text[position:]]).encode(errors="surrogateescape")
    return part._replace(body=body, encoded=None)


def _value(part: Part, call: Call, value_of: Callable[[str], bytes]) -> str:
    try:
        return fit_values.for_key(call, value_of(call.name or ""))
    except NoValue:
        fault = "has no value"
        remedy = "A module that runs on this boot needs it. Boot again once it can be fetched"
    except Failure as failure:
        fault, remedy = failure.cause, failure.remedy
    place = f"line {part.first_line + call.row} of {part.where}"
    raise Failure(f"the secret {call.name}, which {place} uses, {fault}", remedy, "bad-value")


def _module_of(call: Call) -> str:
    """Return the module that reads a call's key, or "" if the key may not have a value."""
    path = "/".join(str(step).replace("/", " ") for step in call.path)
    return next((module for module, keys in _KEYS.items() if re.fullmatch(keys, path)), "")


def _quoted(value: str) -> str:
    return '"' + re.sub(_NEEDS_AN_ESCAPE, _escape, value) + '"'


def _escape(character: re.Match[str]) -> str:
    code = ord(character[0])
    return f"\\x{code:02x}" if code < 0x100 else f"\\U{code:08x}"
