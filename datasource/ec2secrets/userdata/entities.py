"""Parse a MIME document with `email`, as cloud-init does, but within our limits."""

from __future__ import annotations

import re
from email.feedparser import FeedParser
from email.message import Message
from functools import cached_property
from typing import Any

from .. import limits
from .parts import LONE_CR

# Up to a thousand lines, ending early at one that may be a boundary.
_PIECE = re.compile(rb"(?:(?!--)[^\r\n]*(?:\r\n?|\n)){0,1000}[^\r\n]*(?:\r\n?|\n)?")
# The lines that `email` takes for headers, and the blank line after them.
_HEAD = re.compile(rb"(?:(?!--)(?:[!-9;-~]*:|[ \t]|From ).*\n?)*(?:\r?\n)?")
_LONG_HEAD = f"is over the limit of {limits.MIME_HEADER_BYTES >> 10} KiB of headers"


class Flaw(Exception):
    """Why a part cannot be read: the rest of a sentence that begins with the part's name."""


class Entity(Message):
    """A document or a part of one, which knows where in the text it stands."""

    start = 0
    line = 1  # the number of its first line
    head = b""  # its headers and their blank line, as written
    header_bytes = 0
    depth = 0  # the layers of MIME around it

    def get_content_type(self) -> str:
        """A message/* part is left whole here, and then read like any pasted document."""
        return "text/plain" if self.is_message() else super().get_content_type()

    def is_message(self) -> bool:
        return super().get_content_type().startswith("message/")

    def children(self) -> list[Entity]:
        payload: Any = self.get_payload()
        return list(payload) if self.is_multipart() else []

    @cached_property
    def raw_body(self) -> bytes:
        return b"" if self.is_multipart() else str(self.get_payload() or "").encode("latin-1")

    def decoded_body(self) -> bytes:
        decoded: Any = self.get_payload(decode=True) or b""
        return self.raw_body if decoded == self.raw_body else bytes(decoded)  # to keep one copy

    def saved_filename(self, kind: str) -> str:
        """Where cloud-init finds the type for itself, it drops the Content-Type's `name` too."""
        declared = self.get_content_type()
        keeps_type = declared == kind or not declared.startswith("text/")
        has_disposition = self.get_param("filename", header="content-disposition") is not None
        return self.get_filename("") if keeps_type or has_disposition else ""


def parse(text: bytes, line: int, depth: int, spare_parts: int) -> Entity:
    """`text` begins at `line`, inside `depth` layers, and may add `spare_parts` to the count."""
    start = 0

    class Bounded(Entity):
        def __init__(self, policy: Any) -> None:
            super().__init__(policy)
            self.start = start
            self.line = line
            self.head = _head_at(text, start)
            self.depth = depth

        def set_raw(self, name: str, value: str) -> None:
            self.header_bytes += len(name) + len(value)
            if self.header_bytes > limits.MIME_HEADER_BYTES:
                raise Flaw(_LONG_HEAD)
            # The time that `email` takes over a header's parameters is quadratic.
            if name.lower().startswith("content-") and value.count(";") > limits.MIME_PARAMETERS:
                raise Flaw(f"is over the limit of {limits.MIME_PARAMETERS} parameters in a header")
            super().set_raw(name, value)

        def attach(self, payload: Any) -> None:
            nonlocal spare_parts
            payload.depth = deeper(self.depth)
            if self.is_multipart():  # the first part takes its parent's place in the count
                spare_parts -= 1
            if spare_parts < 0:
                raise Flaw(f"is over the limit of {limits.PARTS} parts")
            super().attach(payload)

    # The parser makes an entity on reading its first line, which is the first line of a piece.
    parser = FeedParser(Bounded)  # type: ignore[arg-type]
    for piece in _PIECE.finditer(text):
        if piece[0]:
            start = piece.start()
            parser.feed(piece[0].decode("latin-1"))
            line += piece[0].count(b"\n")
    document: Entity = parser.close()
    return document


def deeper(depth: int) -> int:
    if depth >= limits.MIME_LAYERS:
        raise Flaw(f"is over the limit of {limits.MIME_LAYERS} layers of MIME")
    return depth + 1


def _head_at(text: bytes, start: int) -> bytes:
    match = _HEAD.match(text, start, start + 2 * limits.MIME_HEADER_BYTES)
    head = match[0] if match else b""
    if re.search(rb"\r[^\r\n]", head):
        raise Flaw(LONE_CR)
    if len(head) > limits.MIME_HEADER_BYTES:
        raise Flaw(_LONG_HEAD)
    return head
