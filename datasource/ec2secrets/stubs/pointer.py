"""The pointer: where a payload's chunks are."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import limits
from ..aws.partitions import REGION
from ..aws.stores import STORES
from ..errors import Failure
from ..settings import ENDPOINT_FORM, is_endpoint


class Pointer(NamedTuple):
    store: str
    region: str
    prefix: str
    chunks: int
    sha256: str | None = None  # CAPA's stub has none
    keep: bool = False
    kms_key: str | None = None
    endpoint: str | None = None  # only CAPA's stub has one

    def chunk_name(self, number: int) -> str:
        return f"{self.prefix}{STORES[self.store].separator}{number}"


def _matches(pattern: str) -> Any:
    return lambda value: isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII)


_RULES = {
    "store": (_matches("|".join(STORES)), " or ".join(STORES)),
    "region": (_matches(REGION), "a region such as us-east-1"),
    "prefix": (_matches(r"[\w/+=.@-]{1,500}"), "1 to 500 letters, digits and /_+=.@-"),
    "chunks": (
        lambda value: type(value) is int and 1 <= value <= limits.CHUNKS,
        f"a number from 1 to the limit of {limits.CHUNKS:,} chunks",
    ),
    "sha256": (_matches("[0-9a-f]{64}"), "64 lower-case hex digits"),
    "keep": (lambda value: isinstance(value, bool), "true or false"),
    "kms_key": (_matches(r"[\w:/-]{1,2048}"), "a KMS key's id, ARN or alias"),
    "endpoint": (is_endpoint, ENDPOINT_FORM),
}


def checked(fields: Mapping[str, Any], labels: Mapping[str, str], remedy: str) -> Pointer:
    """Make a pointer of `fields`. An error calls a field what `labels` calls it."""
    for name, value in fields.items():
        is_valid, form = _RULES[name]
        if not is_valid(value):
            raise Failure(f"{labels[name]} must be {form}", remedy)
    return Pointer(**fields)
