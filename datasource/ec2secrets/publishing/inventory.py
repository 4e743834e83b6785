"""Tell the payloads in a store from everything else that it holds. See docs/internals/behaviour.md.

A name alone never makes a payload one-time, since anyone can choose any name.
"""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import NamedTuple

from .. import limits
from . import descriptions, listing
from .account import Account
from .descriptions import KEPT, ONE_TIME
from .listing import Entry

UNKNOWN = "unknown"
OURS = "ec2secrets"
CAPA = "capa"

_LIST_LAG_SECONDS = 600  # twice what AWS gives for ListSecrets

_CAPA_FOLDER = r"(aws\.|/)cluster\.x-k8s\.io/"
_CAPA_PREFIX = re.compile(_CAPA_FOLDER + r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_LIKELY_PREFIX = re.compile(
    rf"""
      /?ec2secrets/.+       # the default of `publish`
    | .+/[0-9a-f]{{32}}     # the Terraform module's, under any name
    | {_CAPA_FOLDER}.+
    """,
    re.VERBOSE,
)


class Payload(NamedTuple):
    prefix: str
    chunks: list[Entry]  # those that are still there
    use: str  # ONE_TIME, KEPT or UNKNOWN
    writer: str  # OURS, CAPA or UNKNOWN
    absent: tuple[int, ...] = ()  # the numbers that its description counts, but the list lacks

    def created(self) -> datetime | None:
        """Return the date of the youngest chunk, or None if any chunk has no date."""
        dates = [chunk.created for chunk in self.chunks if chunk.created]
        return max(dates) if len(dates) == len(self.chunks) else None

    def age_seconds(self) -> float | None:
        created = self.created()
        return max(0, time.time() - created.timestamp()) if created else None

    def not_yet_listed(self) -> tuple[int, ...]:
        """Return the numbers of the absent chunks, if they may be too new for the list to show."""
        age = self.age_seconds()
        return self.absent if age is None or age < _LIST_LAG_SECONDS else ()


def payloads(account: Account) -> list[Payload]:
    """Return the payloads, oldest first. Those with no date come last."""
    # These are the characters of a stub's prefix, so every name that matches is safe to print.
    chunk_name = re.compile(rf"([\w/+=.@-]+){account.store.separator}(0|[1-9]\d*)", re.ASCII)
    by_prefix: dict[str, dict[int, Entry]] = defaultdict(dict)
    for entry in listing.entries(account):
        match = chunk_name.fullmatch(entry.name)
        if match and int(match[2]) < limits.CHUNKS:
            by_prefix[match[1]][int(match[2])] = entry

    found = []
    for prefix, numbered in by_prefix.items():
        payload = _ours(prefix, numbered) or _capas(prefix, numbered) or _unmarked(prefix, numbered)
        if payload:
            found.append(payload)
    undated = datetime.max.replace(tzinfo=timezone.utc)
    return sorted(found, key=lambda payload: (payload.created() or undated, payload.prefix))


def _ours(prefix: str, numbered: Mapping[int, Entry]) -> Payload | None:
    marks = {}
    for number, entry in numbered.items():
        mark = descriptions.read(entry.description, prefix)
        if mark and number < mark.chunks:
            marks[number] = mark
    if not marks:
        return None

    total = max(mark.chunks for mark in marks.values())
    if any(mark.use == KEPT for mark in marks.values()):
        use = KEPT
    elif any(number < total and number not in marks for number in numbered):
        use = UNKNOWN  # someone has changed a chunk's description, or taken its name
    else:
        use = ONE_TIME
    absent = tuple(number for number in range(total) if number not in numbered)
    return Payload(prefix, [numbered[number] for number in marks], use, OURS, absent)


def _capas(prefix: str, numbered: Mapping[int, Entry]) -> Payload | None:
    """CAPA writes no description. Its tag is not proof either, since tags get copied."""
    chunks = [entry for entry in numbered.values() if entry.has_capa_tag and not entry.description]
    if not chunks:
        return None
    is_certain = len(chunks) == len(numbered) and _CAPA_PREFIX.fullmatch(prefix)
    return Payload(prefix, chunks, ONE_TIME if is_certain else UNKNOWN, CAPA)


def _unmarked(prefix: str, numbered: Mapping[int, Entry]) -> Payload | None:
    """Release 0.1.0 wrote no description."""
    chunks = [entry for entry in numbered.values() if not entry.description]
    if not chunks or not _LIKELY_PREFIX.fullmatch(prefix):
        return None
    return Payload(prefix, chunks, UNKNOWN, UNKNOWN)
