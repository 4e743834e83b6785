"""Parse a MIME document with Python's `email` package, and stop as soon as it exceeds a limit.

cloud-init uses the same package, so both find the same parts. The limits are checked during the
parse, because `email` can take minutes over a document that is within the limit on total size.
"""

from __future__ import annotations

import re
from email.feedparser import FeedParser
from email.message import Message
from functools import cached_property
from typing import Any

from .. import limits
from . import parts

# Up to a thousand lines. The piece ends early, after any line that may be a boundary.
_PIECE = rb"(?!\Z)(?:(?!--)[^\r\n]*(?:\r\n?|\n)){0,1000}[^\r\n]*(?:\r\n?|\n)?"
# The lines that `email` takes for headers, and the blank line after them.
_HEADER_BLOCK = rb"(?:(?:[!-9;-~]*:|[ \t]|From ).*\n?)*(?:\r?\n)?"


class UnreadablePart(Exception):
    """A part cannot be read. The message completes a sentence that begins with the part's name."""


class Totals:
    """The running counts for one user-data, which all the documents nested in it share."""

    def __init__(self) -> None:
        self._parts = 1
        self._header_lines = 0

    def add_header_lines(self, count: int) -> None:
        self._header_lines += count
        if self._header_lines > limits.MIME_HEADER_LINES:
            raise UnreadablePart(
                f"is over the limit of {limits.MIME_HEADER_LINES:,} lines of headers in all"
            )

    def add_parts(self, count: int) -> None:
        self._parts += count
        if self._parts > limits.PARTS:
            raise UnreadablePart(f"is over the limit of {limits.PARTS} parts")


class Entity(Message):
    """A MIME document, or a part of one. Its text is held as Latin-1: one character per byte."""

    header_block = b""  # the headers and the blank line after them, as written
    depth = 0  # how many layers of MIME are around this entity
    outer_boundary = ""  # the boundary of the multipart that contains this entity

    def set_raw(self, name: str, value: str) -> None:
        """Accept a header from the parser, unless it exceeds a limit."""
        # `email` takes quadratic time over a header's parameters.
        if name.lower().startswith("content-") and value.count(";") > limits.MIME_PARAMETERS:
            raise UnreadablePart(
                f"is over the limit of {limits.MIME_PARAMETERS} parameters in a header"
            )
        super().set_raw(name, value)

    def get_content_type(self) -> str:
        """Report a message/* part as plain text, so that the parser does not descend into it."""
        if self.is_message():
            return "text/plain"
        return super().get_content_type()

    def is_message(self) -> bool:
        """Tell whether the declared type is message/*, such as message/rfc822."""
        return super().get_content_type().startswith("message/")

    @cached_property
    def raw_body(self) -> bytes:
        """The body as written."""
        return str(self.get_payload() or "").encode("latin-1")

    @cached_property
    def body(self) -> bytes:
        """The body with its Content-Transfer-Encoding decoded."""
        decoded: Any = self.get_payload(decode=True) or b""
        if decoded == self.raw_body:
            return self.raw_body  # keep only one copy in memory
        return bytes(decoded)

    def saved_filename(self, kind: str) -> str:
        """Return the file name that cloud-init sees. `kind` is the part's type, or "" if unknown.

        When cloud-init detects a part's type from its text, it replaces the Content-Type header.
        That drops the header's `name` parameter, so only a Content-Disposition can name the part.
        """
        declared = self.get_content_type()
        kind = kind or parts.sniff(self.body.lstrip()) or declared
        keeps_content_type = declared == kind or not declared.startswith("text/")
        has_disposition = self.get_param("filename", header="content-disposition") is not None
        if keeps_content_type or has_disposition:
            return self.get_filename("")
        return ""


def parse(text: bytes, depth: int, totals: Totals) -> Entity:
    """Parse a document that is inside `depth` layers of MIME. Raise UnreadablePart at a limit.

    `email` does not report where a part begins, but it creates an entity when it reads the part's
    first line. So the text is fed in pieces that end at each boundary, and a new entity always
    begins at the start of the current piece.
    """
    piece_start = 0

    class LimitedEntity(Entity):
        def __init__(self, policy: Any) -> None:
            super().__init__(policy)
            self.header_block = _header_block_at(text, piece_start, totals)
            self.depth = depth

        def attach(self, payload: Any) -> None:
            """Accept a part from the parser, unless it exceeds a limit."""
            payload.depth = one_layer_deeper(self.depth)
            payload.outer_boundary = self.get_boundary()
            # A multipart's first part is not counted: it replaces the multipart in the count.
            totals.add_parts(1 if self.is_multipart() else 0)
            super().attach(payload)

    parser = FeedParser(LimitedEntity)  # type: ignore[arg-type]
    try:
        for piece in re.finditer(_PIECE, text):
            piece_start = piece.start()
            parser.feed(piece[0].decode("latin-1"))
        document: Entity = parser.close()
        for entity in document.walk():
            entity.get_filename()  # raises for a malformed name, which callers then need not catch
    except (TypeError, ValueError, LookupError):  # raised for malformed RFC 2231 parameters
        raise UnreadablePart("has a header that Python's email package cannot read") from None
    return document


def one_layer_deeper(depth: int) -> int:
    """Return `depth` + 1, unless that exceeds the limit on layers of MIME."""
    if depth >= limits.MIME_LAYERS:
        raise UnreadablePart(f"is over the limit of {limits.MIME_LAYERS} layers of MIME")
    return depth + 1


def _header_block_at(text: bytes, start: int, totals: Totals) -> bytes:
    """Return the headers that begin at `start`, and refuse too many before `email` reads them."""
    match = re.compile(_HEADER_BLOCK).match(text, start, start + 2 * limits.MIME_HEADER_BYTES)
    candidate = match[0] if match else b""
    # A line such as `--a:b` could be either a header or a boundary. It counts towards the limits
    # as a header, but the block that is returned ends before it.
    block = re.split(rb"(?m)^--", candidate, maxsplit=1)[0]

    if re.search(rb"\r[^\r\n]", block):
        raise UnreadablePart(parts.LONE_CR)
    if len(candidate) > limits.MIME_HEADER_BYTES:
        kibibytes = limits.MIME_HEADER_BYTES >> 10
        raise UnreadablePart(f"is over the limit of {kibibytes} KiB of headers")
    totals.add_header_lines(len(candidate.splitlines()))
    return block
