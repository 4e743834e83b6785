"""Cluster API Provider AWS's stub. It is read as data and never run.

It is a boothook, a bash script with the pointer in its variables, and an include of the file
that the script would write.
"""

from __future__ import annotations

import re
from typing import Any

from ..userdata.parts import INCLUDE, Part
from . import pointer

FILE = b"/etc/secret-userdata.txt"
_VARIABLES = {"region": "REGION", "prefix": "SECRET_PREFIX", "chunks": "CHUNKS"}
_AWS_COMMAND = re.compile(
    r"^[^#\n]*?\baws (secretsmanager|ssm)\b", re.MULTILINE
)  # not in a comment
_ENDPOINT = re.compile(r"^[ \t]*ENDPOINT=(.*)", re.MULTILINE)
_LABELS = {
    **{field: f"the CAPA stub's {variable}" for field, variable in _VARIABLES.items()},
    "endpoint": "the CAPA stub's ENDPOINT",
    "store": "the CAPA stub's store, named by its aws commands,",
}


def is_include(part: Part) -> bool:
    return part.kind == INCLUDE and part.body.strip() == b"file://" + FILE


def is_script(script: bytes, has_include: bool) -> bool:
    """Two of the three variables are enough, so that a missing one is an error."""
    present = sum(b"\n%s=" % variable.encode() in script for variable in _VARIABLES.values())
    return present >= 2 and (has_include or FILE in script)


def read(script: bytes) -> pointer.Pointer:
    text = script.decode(errors="replace")
    fields: dict[str, Any] = {
        field: _value(re.findall(rf"^{variable}=(.*)", text, re.MULTILINE))
        for field, variable in _VARIABLES.items()
    }
    if re.fullmatch("[0-9]{1,9}", fields["chunks"] or ""):
        fields["chunks"] = int(fields["chunks"])
    stores = set(_AWS_COMMAND.findall(text))
    fields["store"] = stores.pop() if len(stores) == 1 else None
    if endpoints := _ENDPOINT.findall(text):
        flag = _value(endpoints)
        url = flag and flag.removeprefix("--endpoint-url").strip()
        if url != "":  # with no endpoint, nothing follows the flag
            fields["endpoint"] = url
    return pointer.checked(fields, _LABELS, "Check what changed the user-data after CAPA wrote it")


def _value(assigned: list[str]) -> str | None:
    match = re.fullmatch(r'"([^"]*)"\s*', assigned[0]) if len(assigned) == 1 else None
    # CAPA fills the script in with Go's html/template, which escapes a plus sign.
    return match[1].replace("&#43;", "+") if match else None
