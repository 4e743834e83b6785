"""Write and read the description that marks a secret or parameter as one of our chunks.

    ec2secrets one-time payload: chunks=3 prefix=team/app

`list` and `sweep` recognise payloads by this mark. The Terraform modules write the same text.
The mark includes the prefix, so that a copy of a chunk under another name does not count as marked.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ..stubs.pointer import Pointer

ONE_TIME = "one-time"  # the node deletes the chunks
KEPT = "kept"  # the chunks stay, for any number of nodes
# How the VersionIds of `publish` begin. Every stub for such a secret names a version.
VERSION_ID_START = "ec2secrets-"

_MARK = re.compile(
    f"ec2secrets (?P<use>{ONE_TIME}|{KEPT}) payload: "
    "chunks=(?P<chunks>[0-9]{1,4}) prefix=(?P<prefix>.*)"
)


class Mark(NamedTuple):
    """What a chunk's description says about its payload."""

    use: str  # ONE_TIME or KEPT
    chunks: int  # how many the whole payload has


def write(target: Pointer) -> str:
    """Return the description for each of a payload's chunks."""
    use = KEPT if target.keep else ONE_TIME
    return f"ec2secrets {use} payload: chunks={target.chunks} prefix={target.prefix}"


def read(description: str, prefix: str) -> Mark | None:
    """Return the mark in a description, or None if it has no mark for this prefix."""
    match = _MARK.fullmatch(description)
    if not match or match["prefix"] != prefix:
        return None
    return Mark(match["use"], int(match["chunks"]))
