"""Create a payload's chunks: all of them, or none."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import Failure
from .account import Account, CallFailed, Progress


class ChunksLeft(Failure):
    """Some chunks could not be removed. `left` has their names, and why each is left."""

    def __init__(self, left: Mapping[str, Failure], after: Failure | None = None) -> None:
        name, first = next(iter(left.items()))
        cause = f"could not remove {len(left)} of the chunks, beginning with {name}: {first.cause}"
        whole_cause = f"{after.cause}, and then {cause}" if after else cause
        super().__init__(whole_cause, first.remedy, "chunks-left")
        self.left = dict(left)
        self.after = after  # the failure that made them useless, if there was one

    def __reduce__(self) -> tuple[Any, ...]:
        return ChunksLeft, (self.left, self.after)


def create_chunks(
    account: Account,
    chunks: Mapping[str, bytes],
    kms_key: str | None,
    tags: Iterable[tuple[str, str]],
    progress: Progress,
    description: str | None = None,
) -> None:
    """Create the chunks. If anything is raised, by `progress` too, remove them and no others."""
    tag_list = [{"Key": key, "Value": value} for key, value in tags]
    more: dict[str, Any] = {"Tags": tag_list} if tag_list else {}
    if description:
        more["Description"] = description
    created: list[str] = []
    unsure: dict[str, Failure] = {}
    try:
        for number, (name, chunk) in enumerate(chunks.items(), 1):
            progress("storing", number, len(chunks))
            try:
                account.store.create(account.call, name, chunk, kms_key, **more)
            except CallFailed as failure:
                is_ours = failure.may_have_acted and _is_ours(account, name, chunk)
                if is_ours is None:
                    unsure[f"{name}, if it was created"] = failure
                if not is_ours and failure.aws_code == account.store.exists:
                    raise Failure(
                        f"{name} exists already", "Choose another `prefix`", "prefix-taken"
                    ) from None
                if not is_ours:
                    raise
            except KeyboardInterrupt:
                if _is_ours(account, name, chunk):
                    created.append(name)
                raise
            created.append(name)
    except BaseException as error:
        left = {**account.remove(created, _unfailing(progress)), **unsure}
        if left:
            interrupted = Failure("publishing was interrupted", "Try again", "interrupted")
            raise ChunksLeft(left, error if isinstance(error, Failure) else interrupted) from error
        raise


def _unfailing(progress: Progress) -> Progress:
    """`progress` without its exceptions: a caller that cancels must not cancel the clean-up."""

    def report(verb: str, number: int, total: int) -> None:
        with contextlib.suppress(Exception):
            progress(verb, number, total)

    return report


def _is_ours(account: Account, name: str, chunk: bytes) -> bool | None:
    """Whether an unanswered create went through. None if reading, which may lag, does not tell."""
    try:
        return account.store.get(account.call, name) == chunk
    except Failure:
        return None
