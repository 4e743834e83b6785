"""Find what a store already has under a kept payload's prefix, and refuse what cannot be reused.

Each chunk is asked for by its name, because a listing can lag by minutes, and needs a permission
for the whole account.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .. import limits
from ..errors import Failure
from ..stubs.pointer import Pointer
from . import descriptions, listing
from .account import Account, CallFailed
from .upload import NameTaken

CURRENT = "AWSCURRENT"  # the label of the version that a secret gives by default


class Found(NamedTuple):
    """A secret or parameter that has the name of a chunk. It need not be ours."""

    name: str
    identifier: str  # a secret's ARN, which cannot match a later secret of the same name
    mark: descriptions.Mark | None
    kms_key: str | None
    tags: Mapping[str, str] | None  # None for a parameter, whose tags take a call of their own
    labels: Mapping[str, Sequence[str]]  # by VersionId. A parameter has none.

    @property
    def is_kept(self) -> bool:
        return self.mark is not None and self.mark.use == descriptions.KEPT

    @property
    def version_id(self) -> str | None:
        """The id of a secret's current version."""
        return next((each for each, labels in self.labels.items() if CURRENT in labels), None)


def chunks(account: Account, target: Pointer) -> list[Found | None]:
    """Return each chunk that `target` counts, or None if it is absent, and then any further ones.

    Refuse if one of the names that `target` needs holds anything but a chunk of a kept payload.
    """
    found = []
    for number in range(limits.CHUNKS):
        chunk = _describe(account, target, number)
        if number >= target.chunks and not (chunk and chunk.is_kept):
            break
        if chunk and not chunk.is_kept:
            raise NameTaken(chunk.name, "and is not part of a kept payload")
        found.append(chunk)
    return found


def refuse_unfinished(target: Pointer, found: Sequence[Found | None]) -> None:
    """Refuse to build on a first publish that has not finished. It may yet remove its chunks."""
    first = found[0]
    if first and first.mark and len(found) >= first.mark.chunks and all(found[: first.mark.chunks]):
        return
    raise Failure(
        f"{target.prefix} lacks some chunks: another publish is storing them, or was killed",
        f"Try again. If this lasts, run `ec2secrets delete --prefix {target.prefix}` first",
        "prefix-busy",
    )


def refuse_changes(
    account: Account, chunk: Found, kms_key: str | None, tags: Mapping[str, str]
) -> None:
    """Refuse another key or other tags. A change could lock out the nodes of earlier stubs."""
    default_key = f"alias/aws/{account.store.name}"
    if _short_key(chunk.kms_key or default_key) != _short_key(kms_key or default_key):
        remedy = "Give the `kms_key` that it was published with, or choose another `prefix`"
        cause = f"{chunk.name} exists already, with the key {chunk.kms_key or default_key}"
        raise Failure(cause, remedy, "prefix-taken")
    if tags and not tags.items() <= _tags(account, chunk).items():
        remedy = "Change its tags in AWS first, or choose another `prefix`"
        raise Failure(f"{chunk.name} exists already, with other tags", remedy, "prefix-taken")


def _describe(account: Account, target: Pointer, number: int) -> Found | None:
    describe = _parameter if target.store == "ssm" else _secret
    try:
        return describe(account, target.chunk_name(number), target.prefix)
    except CallFailed as failure:
        if failure.aws_code == account.store.not_found:
            return None
        if failure.aws_code == "AccessDeniedException":
            cause = f"{target.chunk_name(0)} exists already, and {failure.cause}"
            remedy = "Allow that call to publish again, or choose another `prefix`"
            raise Failure(cause, remedy, "prefix-taken") from None
        raise


def _secret(account: Account, name: str, prefix: str) -> Found:
    secret = account.call("DescribeSecret", SecretId=name)
    is_deleted = secret.get("DeletedDate") is not None
    return Found(
        name=name,
        identifier=secret["ARN"],
        mark=None if is_deleted else descriptions.read(secret.get("Description", ""), prefix),
        kms_key=secret.get("KmsKeyId"),
        tags={tag["Key"]: tag.get("Value", "") for tag in secret.get("Tags", [])},
        labels=secret.get("VersionIdsToStages", {}),
    )


def _parameter(account: Account, name: str, prefix: str) -> Found:
    """Of SSM's calls that give a description, only this one can be allowed for certain names."""
    history = listing.paginate(account, "GetParameterHistory", "Parameters", Name=name)
    newest = max(history, key=lambda version: version["Version"])
    mark = descriptions.read(newest.get("Description", ""), prefix)
    return Found(name, name, mark, newest.get("KeyId"), tags=None, labels={})


def _tags(account: Account, chunk: Found) -> Mapping[str, str]:
    if chunk.tags is not None:
        return chunk.tags
    reply = account.call("ListTagsForResource", ResourceType="Parameter", ResourceId=chunk.name)
    return {tag["Key"]: tag["Value"] for tag in reply["TagList"]}


def _short_key(key: str) -> str:
    """Return a KMS key's bare id or alias/NAME, whether or not it is written as an ARN."""
    return key.rpartition(":")[2].removeprefix("key/")
