"""One level of MIME: where a body starts, how it is encoded, and where its parts are."""

from __future__ import annotations

import base64
import quopri
import re
from codecs import BOM_UTF8
from itertools import chain

from ec2secrets import limits

from . import headers, packing, parts

# Types that say nothing about the content, so its first bytes must.
_UNTYPED = {
    "text/plain",
    "text/x-not-multipart",
    *(f"application/{name}" for name in ("gzip", "gzip-compressed", "gzipped", "x-compress")),
    *(f"application/x-{name}" for name in ("compressed", "gunzip", "gzip", "gzip-compressed")),
}
_CONTENT = re.compile(
    rb"^[ \t]*(?:content-type:|apiVersion:|%s)" % parts.MARKER.pattern, re.I | re.MULTILINE
)


class Flaw(Exception):
    """Why a part cannot be read."""


def split(head: headers.Head, body: memoryview, most: int) -> list[memoryview]:
    """Cut a multipart's body at its boundaries, into at most `most` parts."""
    boundary = head.parameter("content-type", "boundary")
    if not boundary:
        raise Flaw("is multipart, but its Content-Type has no boundary")
    dashes = re.escape(b"--" + boundary.encode("latin-1"))
    delimiter = dashes + rb"(--)?[ \t]*\r?(?=\n|\Z)"
    # Two patterns, because only one that begins with a literal is searched for quickly.
    matches = chain([re.match(delimiter, body)], re.finditer(b"\n" + delimiter, body))
    pieces, start, epilogue = [], 0, body[:0]
    for match in filter(None, matches):
        piece = body[start : match.start()]
        pieces.append(piece[:-1] if bytes(piece[-1:]) == b"\r" else piece)
        start = match.end() + 1
        if match[1]:
            epilogue = body[start:]
            break
        if len(pieces) > most:
            raise Flaw(f"is over the limit of {limits.PARTS} parts")
    else:
        pieces.append(body[start:])
    if len(pieces) < 2:
        raise Flaw("is multipart, but no line begins a part with its boundary")
    if _CONTENT.search(pieces[0]) or re.search(rb"\S", epilogue):
        raise Flaw("has content before its first boundary or after its last")
    indented = re.compile(rb"\n[ \t]+%s[ \t]*\r?\n[ \t]*(?i:content-type:)" % dashes)
    for piece in pieces:  # a part may quote another document, which then declares the boundary
        if indented.search(piece) and not re.search(rb"(?i)boundary=", piece):
            raise Flaw("is multipart, but one of its boundaries is indented")
    return pieces[1:]


def opened(head: headers.Head, data: memoryview) -> tuple[str, memoryview]:
    """Return the type that `head` declares, and the decoded body."""
    if head.size > limits.MIME_HEADER_BYTES:
        raise Flaw(f"is over the limit of {limits.MIME_HEADER_BYTES >> 10} KiB of headers")
    if re.search(rb"\r[^\r\n]", data[: head.size]):
        raise Flaw(parts.LONE_CR)
    kinds = {kind for kind in head.media_types() - _UNTYPED if not kind.startswith("message/")}
    if len(kinds) > 1:
        raise Flaw("has Content-Type headers that disagree")
    kind = kinds.pop() if kinds else ""
    body = _decode(data[head.size :], "".join(head.values("content-transfer-encoding")[:1]))
    if not kind or kind in parts.KNOWN:
        start = bytes(body[:256]).removeprefix(BOM_UTF8).lstrip()
        if head.ended:
            clear = (
                not head.doubtful or parts.MARKER.match(start) or start[:2] == packing.GZIP_MAGIC
            )
        else:
            clear = not head.fields or (not head.doubtful and start.startswith((b"#", b"---")))
        if not clear:
            raise Flaw(
                "has no blank line after its headers, or an indented or unknown line among them"
            )
    return kind, body


def _decode(body: memoryview, encoding: str) -> memoryview:
    encoding = encoding.lower()
    if encoding == "base64":
        try:
            letters = bytes(body).translate(None, b" \t\r\n")
            return memoryview(base64.b64decode(letters, validate=True))
        except ValueError:
            raise Flaw("is not valid base64") from None
    if encoding == "quoted-printable":
        return memoryview(quopri.decodestring(bytes(body)))
    if encoding not in ("", "7bit", "8bit", "binary"):
        raise Flaw("has an unknown Content-Transfer-Encoding")
    return body
