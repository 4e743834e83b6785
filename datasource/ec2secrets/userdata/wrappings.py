"""Recognise what user-data may come wrapped in: gzip, base64, and MIME's headers."""

from __future__ import annotations

import base64
import gzip
import io
import re
import zlib
from codecs import BOM_UTF8

from .. import limits
from .parts import sniff

GZIP_MAGIC = b"\x1f\x8b"
GZIP_TYPES = {
    *(f"application/{name}" for name in ("gzip", "gzip-compressed", "gzipped", "x-compress")),
    *(f"application/x-{name}" for name in ("compressed", "gunzip", "gzip", "gzip-compressed")),
}
# Types that say nothing about the content, so its first bytes must.
UNTYPED = {"text/plain", "text/x-not-multipart", *GZIP_TYPES}

_BASE64 = re.compile(rb'(?:\xef\xbb\xbf)?"?([A-Za-z0-9+/=\s]+)(?:"\s*)?')
_BASE64_LAYERS = 2
_DOCUMENT = re.compile(
    rb"""(?:\xef\xbb\xbf)? \s* (?:From\ .*\n)?
         (?= (?: [!"$-9;-~]+: .*\n (?:[ \t].*\n)* )*?  # any headers, folded or not,
             (?:content-type|mime-version): )          # and then one of MIME's""",
    re.IGNORECASE | re.VERBOSE,
)


def gunzip(data: bytes, limit: int) -> bytes | None:
    """Unpack at most `limit` + 1 bytes, so that the caller sees excess. None if it is corrupt."""
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
    except (OSError, EOFError, zlib.error):
        return None


def from_base64(text: bytes) -> bytes | None:
    """Decode user-data that is in base64, once or twice over. None if `text` is not that.

    Many plain words are valid base64, so the result counts only if it begins as user-data does.
    """
    for _ in range(_BASE64_LAYERS):
        match = _BASE64.fullmatch(text)
        if not match:
            break
        try:
            text = base64.b64decode(match[1].translate(None, b" \t\r\n"), validate=True)
        except ValueError:
            break
        if text.startswith(GZIP_MAGIC) or document_start(text) is not None:
            return text
        if sniff(text.removeprefix(BOM_UTF8).lstrip()):
            return text
    return None


def document_start(text: bytes) -> int | None:
    """Find where the headers of a MIME document begin. None if `text` is no such document."""
    match = _DOCUMENT.match(text, 0, limits.MIME_HEADER_BYTES)
    return match.end() if match else None


def stock_takes_for_mime(text: bytes) -> bool:
    """Tell whether stock cloud-init would parse `text` as MIME. This is the whole of its test."""
    return b"mime-version:" in text[:4096].lower()
