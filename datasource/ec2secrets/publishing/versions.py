"""Add a version to each secret of a kept payload, so that earlier stubs still boot.

A version never changes, and a stub names its own. So a stub stays whole, whatever another publish
does, and wherever this one stops. Nothing here deletes anything.

A node may not list versions, so it can read only its stub's, and those that have a label. That is
why an id is random, and why only the current version keeps a label.
"""

from __future__ import annotations

import os
import time
from collections.abc import Mapping

from ..errors import Failure
from ..stubs.pointer import Pointer
from . import descriptions, existing, upload
from .account import Account, CallFailed, Progress
from .existing import Found

_PAUSES = (0, 0.5, 1, 2, 4)  # before each look at what was written, since reads can lag


def new_id() -> str:
    return descriptions.VERSION_ID_START + os.urandom(16).hex()


def refuse_unversioned(chunk: Found) -> None:
    """Refuse a secret whose stubs may read its current version, or that Terraform manages."""
    if not (chunk.version_id or "").startswith(descriptions.VERSION_ID_START):
        reason = "and its value is not from `publish` with `keep` and `prefix`, of 0.5.0 or later"
        raise upload.NameTaken(chunk.name, reason)


def add(
    account: Account,
    target: Pointer,
    found: list[Found | None],
    stream: bytes,
    tags: Mapping[str, str],
    progress: Progress,
) -> None:
    """Spread a gzip stream over the secrets in `found`, and create those that are absent."""
    parameters = upload.parameters(tags.items(), descriptions.write(target), target.version_id(0))
    for number, (chunk, piece) in enumerate(zip(found, _even_pieces(stream, len(found)))):
        progress("storing", number + 1, len(found))
        if chunk:
            version = {"ClientRequestToken": target.version_id(number), "SecretBinary": piece}
            account.call("PutSecretValue", SecretId=chunk.identifier, **version)
            continue
        name = target.chunk_name(number)
        try:
            account.store.create(account.call, name, piece, target.kms_key, **parameters)
        except CallFailed as failure:
            if failure.aws_code != account.store.exists:  # settle() finds out who created it
                raise


def settle(account: Account, target: Pointer) -> None:
    """Check that the target's version is current in every secret, and unlabel all the others."""
    for pause in _PAUSES:
        time.sleep(pause)
        found = existing.chunks(account, target)
        current = [chunk for chunk in found if chunk and chunk.version_id == target.version_ids]
        is_current = len(current) == len(found) == target.chunks
        if is_current and all(_remove_old_labels(account, chunk) for chunk in current):
            return
    cause = f"another publish changed {target.prefix} at the same time"
    raise Failure(cause, "Try again. Earlier stubs keep their versions", "prefix-busy")


def _remove_old_labels(account: Account, chunk: Found) -> bool:
    """Take AWSPREVIOUS and any other label off old versions. Return False if one has just moved."""
    old_versions = [each for each in chunk.labels if each != chunk.version_id]
    for version_id in old_versions:
        for label in chunk.labels[version_id]:
            removal = {"VersionStage": label, "RemoveFromVersionId": version_id}
            try:
                account.call("UpdateSecretVersionStage", SecretId=chunk.identifier, **removal)
            except CallFailed as failure:
                if failure.aws_code != "InvalidParameterException":
                    raise
                return False
    return True


def _even_pieces(stream: bytes, count: int) -> list[bytes]:
    stream = stream.ljust(count, b"\0")  # no secret may be empty, and gzip skips final zeros
    ends = [len(stream) * number // count for number in range(count + 1)]
    return [stream[start:end] for start, end in zip(ends, ends[1:])]
