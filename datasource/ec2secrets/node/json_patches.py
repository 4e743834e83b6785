"""Refuse a #cloud-config-jsonp part that could put secrets into cloud-init's log.

If a JSON patch fails, cloud-init logs the merged cloud-config of all the parts above it.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..errors import Failure
from ..userdata import parts
from ..userdata.parts import Part
from .contents import Contents

_MAY_GIVE_CLOUD_CONFIG = (parts.CLOUD_CONFIG, parts.JINJA, *parts.EXPANDING)


def refuse_below_the_stub(contents: Contents) -> None:
    if not _has_any(contents.document.parts, _MAY_GIVE_CLOUD_CONFIG):
        return
    for part in contents.after:
        if part.kind == parts.JSON_PATCH:
            cause = f"{part.where} has a JSON patch, whose failure would log the payload"
            remedy = "Move it above the stub, or write it as a #cloud-config"
            raise Failure(cause, remedy, "bad-user-data")


def may_be_included_below_the_payload(contents: Contents) -> bool:
    """Tell whether an #include or an archive could bring a patch to the payload's cloud-config."""
    payload = contents.document.parts
    has_cloud_config = _has_any(payload, _MAY_GIVE_CLOUD_CONFIG)
    return has_cloud_config and _has_any([*payload, *contents.after], parts.EXPANDING)


def refuse_included(contents: Contents, expanded: Sequence[Part]) -> None:
    """`expanded` are the parts that cloud-init has found, once it has followed each #include."""
    if _count(expanded) > _count(contents.parts):
        cause = "an #include or an archive brings a JSON patch, whose failure would log secrets"
        raise Failure(cause, "Write the patch as a #cloud-config", "bad-user-data")


def _has_any(members: Sequence[Part], kinds: Collection[str]) -> bool:
    return any(part.kind in kinds for part in members)


def _count(members: Sequence[Part]) -> int:
    return sum(part.kind == parts.JSON_PATCH for part in members)
