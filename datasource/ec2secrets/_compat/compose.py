"""Write parts as user-data that every supported cloud-init reads exactly."""

from __future__ import annotations

import base64
import os
from collections.abc import Sequence

from ec2secrets import limits
from ec2secrets.errors import Failure

from .parts import Part, sniff


def in_order(parts: Sequence[Part]) -> list[Part]:
    """cloud-init runs scripts by file name. Number the names, so that their order is the list's."""
    return [
        part._replace(filename=f"part-{number:03d}-{part.filename}".removesuffix("-")[:200])
        for number, part in enumerate(parts, 1)
    ]


def user_data(parts: Sequence[Part]) -> bytes:
    """A lone part as it is, where cloud-init would know it so. Otherwise a multipart."""
    if not parts:
        return b""
    first = parts[0]
    if (
        len(parts) == 1
        and not (first.filename or first.headers)
        and sniff(first.body) == first.kind
        and b"mime-version:" not in first.body[:4096].lower()  # cloud-init's whole test for MIME
    ):
        return first.body
    return multipart(parts)


def multipart(parts: Sequence[Part]) -> bytes:
    if len(parts) > limits.PARTS:
        raise Failure(f"the user-data is over the limit of {limits.PARTS} parts", "Merge some")
    names = [part.filename or f"part-{number:03d}" for number, part in enumerate(parts, 1)]
    if len(set(names) - {"runcmd", ".", ".."}) < len(parts):  # or one script replaces another
        parts = in_order(parts)
    boundary = os.urandom(16).hex().encode()
    pieces = [b'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="%s"\n' % boundary]
    for part in parts:
        charset = '; charset="utf-8"' if part.kind.startswith("text/") else ""
        fields = [("Content-Type", part.kind + charset), *part.headers]
        if part.filename:
            fields.append(("Content-Disposition", f'attachment; filename="{part.filename}"'))
        body = part.body
        if not body.isascii() or b"\r" in body:  # cloud-init mangles or skips 8-bit parts
            fields.append(("Content-Transfer-Encoding", "base64"))
            body = base64.encodebytes(body)
        head = "".join(f"{name}: {value}\n" for name, value in fields).encode("ascii", "replace")
        pieces += [b"\n--%s\n%s\n" % (boundary, head), body]
    return b"".join([*pieces, b"\n--%s--\n" % boundary])
