"""Take any user-data apart into a flat list of parts.

The standard library's parser will not do: it has no limits, and it quietly reads a body as
headers, or drops it, when the framing is a little off.
"""

from __future__ import annotations

import base64
import quopri
import re
from codecs import BOM_UTF8
from itertools import chain

from . import headers, limits, packing, parts
from .parts import Part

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


class _Flaw(Exception):
    """Why a part cannot be read."""


def read(data: bytes, name: str, gzip_layers: int = 0) -> list[Part]:
    """List the parts in order. One that cannot be read is listed too, with its `flaw` set.

    `name` is what messages call `data`; `gzip_layers` is how many were already taken off it.
    """
    reader = _Reader(name, len(data))
    reader.visit(memoryview(data), (), 0, gzip_layers, has_head=False)
    return reader.parts


class _Reader:
    def __init__(self, name: str, size: int) -> None:
        self.name = name
        self.size = size  # of everything, with what has been unpacked so far
        self.count = 1  # of the parts seen that hold no others
        self.parts: list[Part] = []

    def visit(
        self, data: memoryview, path: tuple[int, ...], depth: int, layers: int, has_head: bool
    ) -> None:
        where = f"part {'.'.join(map(str, path))} of {self.name}" if path else self.name
        part = Part(where, "", b"")
        try:
            # Each turn takes off one wrapping: headers, or gzip.
            while True:
                if has_head:
                    head = headers.read(data)
                    if filename := head.filename():
                        part = part._replace(where=f"{where} ({filename})", filename=filename)
                    kind, data = _open(head, data)
                    part = part._replace(
                        kind=kind or part.kind, headers=head.passed_on() or part.headers
                    )
                    if kind.startswith("multipart/"):
                        for number, child in enumerate(self._split(head, data, depth), 1):
                            self.visit(child, (*path, number), depth + 1, layers, has_head=True)
                        return
                if part.kind and part.kind not in parts.KNOWN:
                    self.parts.append(part._replace(body=bytes(data)))
                    return
                if data[:2] == packing.GZIP_MAGIC:
                    layers += 1
                    data, has_head = self._gunzip(data, layers), False
                elif (start := headers.document_start(data)) is not None:
                    data, has_head = data[start:], True
                    if not any(
                        t.startswith("multipart/") for t in headers.read(data).media_types()
                    ):
                        depth = _deeper(depth)
                else:
                    nested = depth > 1 or (depth == 1 and not (path and part.kind))
                    self.parts.append(parts.typed(part._replace(body=bytes(data), nested=nested)))
                    return
        except _Flaw as flaw:
            self.parts.append(part._replace(body=bytes(data), flaw=str(flaw)))

    def _gunzip(self, data: memoryview, layers: int) -> memoryview:
        if layers > limits.GZIP_LAYERS:
            raise _Flaw(f"is over the limit of {limits.GZIP_LAYERS} layers of gzip")
        room = max(0, limits.BYTES - self.size + len(data))
        plain = packing.gunzip(bytes(data), room)
        self.size += limits.BYTES if plain is None else max(0, len(plain) - len(data))
        if plain is None:
            raise _Flaw("is corrupt: it is not a valid gzip stream")
        if len(plain) > room:
            raise _Flaw(f"is over the limit of {limits.BYTES >> 20} MiB unpacked")
        return memoryview(plain)

    def _split(self, head: headers.Head, body: memoryview, depth: int) -> list[memoryview]:
        _deeper(depth)
        boundary = head.parameter("content-type", "boundary")
        if not boundary:
            raise _Flaw("is multipart, but its Content-Type has no boundary")
        dashes = re.escape(b"--" + boundary.encode("latin-1"))
        delimiter = dashes + rb"(--)?[ \t]*\r?(?=\n|\Z)"
        # Two patterns, because only one that begins with a literal is searched for quickly.
        matches = chain([re.match(delimiter, body)], re.finditer(b"\n" + delimiter, body))
        pieces, start, epilogue = [], 0, body[:0]
        self.count -= 1
        for match in filter(None, matches):
            piece = body[start : match.start()]
            pieces.append(piece[:-1] if bytes(piece[-1:]) == b"\r" else piece)
            start = match.end() + 1
            if match[1]:
                epilogue = body[start:]
                break
            self.count += 1
            if self.count > limits.PARTS:
                raise _Flaw(f"is over the limit of {limits.PARTS} parts")
        else:
            pieces.append(body[start:])
        if len(pieces) < 2:
            raise _Flaw("is multipart, but no line begins a part with its boundary")
        if _CONTENT.search(pieces[0]) or re.search(rb"\S", epilogue):
            raise _Flaw("has content before its first boundary or after its last")
        indented = re.compile(rb"\n[ \t]+%s[ \t]*\r?\n[ \t]*(?i:content-type:)" % dashes)
        for piece in pieces:  # a part may quote another document, which then declares the boundary
            if indented.search(piece) and not re.search(rb"(?i)boundary=", piece):
                raise _Flaw("is multipart, but one of its boundaries is indented")
        return pieces[1:]


def _deeper(depth: int) -> int:
    if depth >= limits.MIME_LAYERS:
        raise _Flaw(f"is over the limit of {limits.MIME_LAYERS} layers of MIME")
    return depth + 1


def _open(head: headers.Head, data: memoryview) -> tuple[str, memoryview]:
    """Return the type that `head` declares, and the decoded body."""
    if head.size > limits.MIME_HEADER_BYTES:
        raise _Flaw(f"is over the limit of {limits.MIME_HEADER_BYTES >> 10} KiB of headers")
    if re.search(rb"\r[^\r\n]", data[: head.size]):
        raise _Flaw(parts.LONE_CR)
    kinds = {kind for kind in head.media_types() - _UNTYPED if not kind.startswith("message/")}
    if len(kinds) > 1:
        raise _Flaw("has Content-Type headers that disagree")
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
            raise _Flaw(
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
            raise _Flaw("is not valid base64") from None
    if encoding == "quoted-printable":
        return memoryview(quopri.decodestring(bytes(body)))
    if encoding not in ("", "7bit", "8bit", "binary"):
        raise _Flaw("has an unknown Content-Transfer-Encoding")
    return body
