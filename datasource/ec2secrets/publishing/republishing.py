"""Publish a kept payload again, under a prefix that is in use.

The same content is not stored again. New content becomes a new version of the same secrets. SSM
numbers its versions, so that any node could read them all, and there new content is refused.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping

from .. import limits
from ..errors import Failure
from ..stubs import packing
from ..stubs.pointer import Pointer
from ..userdata import wrappings
from . import existing, versions
from .account import Account, Progress
from .existing import Found
from .upload import NameTaken


def republish(
    account: Account, planned: Pointer, stream: bytes, tags: Mapping[str, str], progress: Progress
) -> Pointer:
    """Return where the payload in `stream` is, once it is stored. `planned` is for a new prefix."""
    found = existing.chunks(account, planned)
    existing.refuse_unfinished(planned, found)
    present = [chunk for chunk in found if chunk]
    for chunk in present:
        if planned.version_ids:
            versions.refuse_unversioned(chunk)
        existing.refuse_changes(account, chunk, planned.kms_key, tags)

    target = _stored_already(account, planned, present, packing.unpack(stream, planned.sha256))
    if not planned.version_ids:
        if target is None:
            reason = "with other content, and only Secrets Manager can keep both"
            raise NameTaken(planned.chunk_name(0), reason)
        return target

    if target is None:
        # A payload that has shrunk still uses every secret. So none of them is left with an old
        # payload as its current version, and the newest stub's policy covers every earlier stub.
        target = planned._replace(chunks=len(found))
        versions.add(account, target, found, stream, tags, progress)
    versions.settle(account, target)  # with the same content too, in case the last run was killed
    return target


def _stored_already(
    account: Account, planned: Pointer, chunks: list[Found], payload: bytes
) -> Pointer | None:
    """Return the pointer to the chunks' current content if that is `payload`, and else None."""
    version_id = chunks[0].version_id
    if any(chunk.version_id != version_id for chunk in chunks):  # a publish stopped halfway
        return None
    store = account.store
    pieces = [store.get_chunk(account.call, chunk.name, version_id).content for chunk in chunks]
    try:
        stream = store.decode(b"".join(pieces))
        salted = wrappings.gunzip(stream, 2 * limits.BYTES) or b""
        digest = hashlib.sha256(salted).hexdigest()
        if packing.unpack(stream, digest) != payload:
            return None
    except Failure:  # a node could not read it either
        return None
    return planned._replace(chunks=len(chunks), sha256=digest, version_ids=version_id)
