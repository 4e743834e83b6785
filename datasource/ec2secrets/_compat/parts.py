"""One part of user-data: its type, its text, and whether cloud-init can run it."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from typing import NamedTuple

from ec2secrets.errors import Failure

SCRIPT = "text/x-shellscript"
CLOUD_CONFIG = "text/cloud-config"
ARCHIVE = "text/cloud-config-archive"
BOOTHOOK = "text/cloud-boothook"
INCLUDE = "text/x-include-url"
JINJA = "text/jinja2"
PART_HANDLER = "text/part-handler"
NODE_CONFIG = "application/node.eks.aws"

# The first lines that cloud-init knows. Where one begins another, the longer comes first.
MARKERS = {
    b"#!": SCRIPT,
    b"#cloud-boothook": BOOTHOOK,
    b"#cloud-config-archive": ARCHIVE,
    b"#cloud-config-jsonp": "text/cloud-config-jsonp",
    b"#cloud-config": CLOUD_CONFIG,
    b"#include-once": "text/x-include-once-url",
    b"#include": INCLUDE,
    b"#part-handler": PART_HANDLER,
    b"## template: jinja": JINJA,
}
MARKER = re.compile(b"|".join(MARKERS), re.IGNORECASE)
KNOWN = {
    *MARKERS.values(),
    *(f"{SCRIPT}-per-{when}" for when in ("boot", "instance", "once")),
    NODE_CONFIG,
}
_NODE_CONFIG = re.compile(rb"""^apiVersion: *["']?node\.eks\.aws/""", re.MULTILINE)

_MARKED_LINE = re.compile(b"^(?:%s)" % MARKER.pattern, re.MULTILINE)
LONE_CR = "has lines that end in a lone CR"


class Part(NamedTuple):
    where: str  # for messages: "part 2.1 of the payload"
    kind: str  # the media type, or "" if nothing tells it
    body: bytes
    filename: str = ""
    headers: tuple[tuple[str, str], ...] = ()  # to pass on, such as Merge-Type
    nested: bool = False  # neither the whole, nor a top-level part that declares its type
    flaw: str = ""  # why it could not be read: the rest of a sentence that begins with `where`

    def __repr__(self) -> str:
        return f"<{self.where}: {self.kind or 'no type'}>"


def sniff(body: bytes) -> str:
    """The type that a text's first line gives it."""
    if marker := MARKER.match(body):
        return MARKERS[marker[0].lower()]
    return NODE_CONFIG if _NODE_CONFIG.search(body) and not _MARKED_LINE.search(body) else ""


def as_if_clean(text: bytes) -> bytes:
    """Drop a byte-order mark, and convert line ends if the first line ends in CRLF."""
    text = text.removeprefix(BOM_UTF8)
    return text.replace(b"\r\n", b"\n") if re.match(rb"[^\n]*\r\n", text) else text


def typed(part: Part) -> Part:
    """Clean a text part and settle its type. As in cloud-init, a first line outranks `script`."""
    body = as_if_clean(part.body)
    if MARKER.match(stripped := body.lstrip()):  # nothing may stand before a script's #!
        body = as_if_clean(stripped)
        if gap := re.match(rb"(?i)(## template: jinja.*\n)\s+(?=#!)", body):
            body = gap[1] + body[gap.end() :]
        if part.kind == SCRIPT:
            return part._replace(body=body, kind=sniff(body))
    return part._replace(body=body, kind=part.kind or sniff(body))


def runnable(parts: Iterable[Part]) -> list[Part]:
    """Drop empty parts, and refuse any that cloud-init would skip or misread."""
    kept = [part for part in parts if part.flaw or not _is_empty(part)]
    for part in kept:
        if flaw := flaw_in(part):
            raise Failure(f"{part.where} {flaw}", "Correct it and publish it again")
    return kept


def _is_empty(part: Part) -> bool:
    if part.kind == CLOUD_CONFIG:  # nothing but comments, of which cloud-init would warn
        return not re.search(rb"(?:^|[\r\n])[ \t]*[^#\s]", part.body)
    return not part.body or part.body.isspace()


def flaw_in(part: Part) -> str:
    if part.flaw or (
        part.kind and part.kind not in KNOWN
    ):  # that type is a part handler's to judge
        return part.flaw
    try:
        part.body.decode()
    except UnicodeDecodeError as error:
        line = part.body.count(b"\n", 0, error.start) + 1
        return f"is not UTF-8 text (line {line}), and cloud-init reads no other encoding"
    if part.kind.startswith((SCRIPT, BOOTHOOK, JINJA)) and re.match(rb"[^\n]*\r[^\n]", part.body):
        return LONE_CR
    if not part.kind:
        return (
            "is of no type that cloud-init knows: it must be UTF-8 text that begins with #!, "
            "#cloud-config, ## template: jinja, #cloud-boothook, #include or a MIME header"
        )
    return ""
