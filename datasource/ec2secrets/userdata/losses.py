"""Text that cloud-init would silently skip, or take for something else. Each is an error."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from email.errors import InvalidBase64LengthDefect

from . import wrappings
from .entities import Entity, Flaw
from .parts import KNOWN, MARKER

_MEANT_TO_RUN = rb"%s|\#\ ec2secrets-" % re.sub(rb"([# ])", rb"\\\1", MARKER.pattern)
_LOST_IN_PREAMBLE = re.compile(
    rb"^[ \t]* (?: content-type: | apiVersion: | %s )" % _MEANT_TO_RUN,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_LOST_IN_EPILOGUE = re.compile(
    rb"""^[ \t]* (?! --\S+--\s*$ )  # not a closing boundary that is written twice
         (?: [^\#\s] | %s )         # anything but a comment"""
    % _MEANT_TO_RUN,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_YAML_AMONG_HEADERS = re.compile(
    rb"""^ (?! content-|x-|(?:mime-version|merge-type|launch-index|comments|date|from|subject|to): )
           [a-z][\w-]*:                   # runcmd:
       | ^[ \t]+ (?= [\w-]+:\s | -\s )    # an indented key, or an item of a list""",
    re.MULTILINE | re.VERBOSE,
)
# Above a blank line and a body, an odd line is most likely a header, unless it is plainly YAML.
_PLAINLY_YAML = re.compile(
    rb"""^(?!content-|x-|launch-index|mime-) [a-z][\w-]*: [ \t]*
            (?: [\[{|>] | (?:\d+|true|false)? \r?$ )     # runcmd: [ls], or a: 1
       | ^(?: [a-z]+_\w+ | hostname|fqdn|timezone|locale|password|user|apiVersion|kind ):
       | ^(?i:content-type|mime-version):.*\n
            (?=[ \t]+ (?: [\w-]+:\s | -\s ))             # indented YAML straight below""",
    re.MULTILINE | re.VERBOSE,
)


def around_parts(container: Entity, text: bytes) -> Iterator[tuple[str, bytes]]:
    """What a multipart loses outside its parts. Yields the flaw, and the text that is lost."""
    sides = [
        ("before its first boundary", _LOST_IN_PREAMBLE, container.preamble, container),
        (
            "after its last boundary",
            _LOST_IN_EPILOGUE,
            container.epilogue,
            container.children()[-1],
        ),
    ]
    for side, pattern, outside, earlier in sides:
        lost = (outside or "").encode("latin-1")
        if match := pattern.search(lost):
            offset = text.find(lost, _body_end(earlier)) + match.start()
            line = earlier.line + text.count(b"\n", earlier.start, offset)
            yield f"has content {side} (line {line}), which cloud-init would skip", lost


def check_leaf(entity: Entity, boundary: str | None) -> None:
    """Refuse a part that is read wrongly. `boundary` is its parent's."""
    kind = entity.get_content_type()
    raw = entity.raw_body
    body_line = entity.line + entity.head.count(b"\n")

    if kind.startswith("multipart/") and not entity.get_boundary():
        raise Flaw(f"is multipart, but its Content-Type has no boundary (line {entity.line})")
    if kind.startswith("multipart/") and raw.strip():
        raise Flaw(f"is multipart, but no line begins a part with its boundary (line {body_line})")

    if entity.get("content-transfer-encoding", "").lower() == "base64":
        stray = re.search(rb"[^A-Za-z0-9+/=\s]", raw)
        is_cut = any(isinstance(defect, InvalidBase64LengthDefect) for defect in entity.defects)
        if stray or is_cut:
            line = body_line + raw.count(b"\n", 0, stray.start() if stray else len(raw.rstrip()))
            raise Flaw(f"is not valid base64 (line {line})")

    # A part may quote another document with the same boundary, which it then declares.
    indented = boundary and _indented_boundary(raw, boundary)
    if indented and b"boundary=" not in raw.lower():
        line = body_line + raw.count(b"\n", 0, indented.start() + 1)
        raise Flaw(f"runs into the next part, whose boundary is indented (line {line})")


def check_head(entity: Entity, head: bytes, body: bytes) -> None:
    """Refuse headers that have swallowed the start of a body."""
    kind = entity.get_content_type().split()[0]
    start = body[:256].removeprefix(BOM_UTF8).lstrip()
    if MARKER.match(start) or start.startswith(wrappings.GZIP_MAGIC):
        return  # the body begins as bodies do, so all that is above it was meant as headers
    if kind not in KNOWN and kind not in wrappings.UNTYPED:
        return
    is_separated = start and head.endswith((b"\n\n", b"\n\r\n"))
    swallowed = (_PLAINLY_YAML if is_separated else _YAML_AMONG_HEADERS).search(head)
    if swallowed or head.startswith((b" ", b"\t")):
        line = entity.line + head.count(b"\n", 0, swallowed.end() if swallowed else 0)
        raise Flaw(f"has no blank line after its headers, or an indented line (line {line})")


def _body_end(entity: Entity) -> int:
    return entity.start + len(entity.head) + len(entity.raw_body)


def _indented_boundary(raw: bytes, boundary: str) -> re.Match[bytes] | None:
    dashes = re.escape(b"--" + boundary.encode("latin-1", "replace"))
    return re.search(rb"\n[ \t]+%s[ \t]*\r?\n[ \t]*(?i:content-type:)" % dashes, raw)
