"""Slips that tools and editors make, which stock cloud-init would skip or fail on.

These are all the ways in which a payload can run otherwise than on stock. docs/formats.md has a
row for each.
"""

from __future__ import annotations

import enum
import re
from codecs import BOM_UTF8

from .parts import KNOWN, MARKER, Part
from .wrappings import UNTYPED


class Repair(enum.Enum):
    BYTE_ORDER_MARK = "byte-order mark"
    CRLF = "CRLF"
    LEADING_BLANK_LINES = "leading blank lines"
    EIGHT_BIT_TEXT = "8-bit text"
    PASTED_DOCUMENT = "pasted document"
    DOUBLED_CONTENT_TYPE = "doubled Content-Type"
    MISSING_BLANK_LINE = "missing blank line"
    EMPTY_PART = "empty part"
    NODE_CONFIG = "NodeConfig part"
    UNDECLARED_ENCODING = "undeclared encoding"
    CLASHING_NAMES = "clashing names"


_GAP_IN_TEMPLATE = re.compile(rb"(?i)(## template: jinja.*\n)\s+(?=#!)")
# A line of spaces in place of the blank line, or an indented #! that `email` folds into a header.
_UNCLEAR_END = re.compile(rb"(?im)^[ \t]+(?:\r?\n|(?=%s))" % MARKER.pattern)
_CONTENT_TYPE = re.compile(rb"(?im)^content-type:\s*[\"']?([\w.+-]+/[\w.+-]+)?.*\n?(?:[ \t].*\n?)*")
_MISSING_SEMICOLON = re.compile(
    rb"""^(content-type:\s*) ["']? ([\w.+-]+/[\w.+-]+)
         (?: ["',]+                                # "a/b", or a/b, c=d
           | (?= [ \t]* \( )                       # a/b (a note)
           | (?= (?:[ \t]|\r?\n[ \t])+ [^\s;] ) )  # a/b c=d""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_PADDED_ENCODING = re.compile(rb"(?im)^(content-transfer-encoding: *\S+)[ \t]+(?=\r?$)")


def clean_text(part: Part, made: set[Repair]) -> Part:
    """Undo what an editor did to a text part. Each repair is added to `made`."""
    body = without_mark_or_crlf(part.body, made)
    first_line = part.first_line

    stripped = body.lstrip()
    if len(stripped) < len(body) and MARKER.match(stripped):  # nothing may stand before a #!
        made.add(Repair.LEADING_BLANK_LINES)
        first_line += body.count(b"\n", 0, len(body) - len(stripped))
        body = without_mark_or_crlf(stripped, made)
    if gap := _GAP_IN_TEMPLATE.match(body):
        made.add(Repair.LEADING_BLANK_LINES)
        first_line += gap[0].count(b"\n") - 1
        body = gap[1] + body[gap.end() :]

    if len(body) == len(part.body):
        return part
    return part._replace(body=body, encoded=None, first_line=first_line)


def without_mark_or_crlf(text: bytes, made: set[Repair]) -> bytes:
    if text.startswith(BOM_UTF8):
        made.add(Repair.BYTE_ORDER_MARK)
        text = text.removeprefix(BOM_UTF8)
    if re.match(rb"[^\n]*\r\n", text):  # the first line decides, as in cloud-init's own scripts
        made.add(Repair.CRLF)
        text = text.replace(b"\r\n", b"\n")
    return text


def end_headers(head: bytes, body: bytes, made: set[Repair]) -> tuple[bytes, bytes]:
    """Return the head and the body, cut where the headers were meant to end."""
    unclear = _UNCLEAR_END.search(head)
    if not unclear:
        return head, body
    made.add(Repair.MISSING_BLANK_LINE)
    return head[: unclear.start()] + b"\n", head[unclear.end() :] + body


def settle_type(head: bytes, made: set[Repair]) -> bytes:
    """`email` reads only the first Content-Type, and some tools write a mere charset there."""
    settled = head
    headers = list(_CONTENT_TYPE.finditer(head))
    kinds = [(header[1] or b"").decode().lower() for header in headers]
    telling = [header for header, kind in zip(headers, kinds) if _outranks(kind, kinds[0])]
    if telling:
        start = telling[0].start()
        settled = _CONTENT_TYPE.sub(b"", head[:start]) + head[start:]
    settled = _MISSING_SEMICOLON.sub(rb"\1\2;", settled)
    if settled != head:
        made.add(Repair.DOUBLED_CONTENT_TYPE)

    settled, padded = _PADDED_ENCODING.subn(rb"\1", settled)  # which hides it from older Pythons
    if padded:
        made.add(Repair.UNDECLARED_ENCODING)
    return settled


def _outranks(kind: str, first: str) -> bool:
    if not first:
        return kind not in ("", *UNTYPED)
    return first in UNTYPED and (kind in KNOWN or kind.startswith("multipart/"))
