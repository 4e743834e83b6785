"""Create a payload's chunks in a store: either all of them, or none."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import Failure
from .account import Account, CallFailed, Progress

_MAY_BE_IN_USE = Failure("another publish may be using it", "Try again", "chunks-left")


class ChunksLeft(Failure):
    """Some chunks could not be removed.

    `left` maps each chunk's name to the reason. `after` is the failure that made the clean-up
    necessary, if there was one.
    """

    def __init__(self, left: Mapping[str, Failure], after: Failure | None = None) -> None:
        name, reason = next(iter(left.items()))
        cause = f"could not remove {len(left)} of the chunks, beginning with {name}: {reason.cause}"
        if after:
            cause = f"{after.cause}, and then {cause}"
        super().__init__(cause, reason.remedy, "chunks-left")
        self.left = dict(left)
        self.after = after

    def __reduce__(self) -> tuple[Any, ...]:
        """Let pickle rebuild the exception, as a process pool does."""
        return ChunksLeft, (self.left, self.after)


class NameTaken(Failure):
    """Something is stored already under a chunk's name. `reason` says why it cannot be reused."""

    def __init__(self, name: str, reason: str = "") -> None:
        cause = f"{name} exists already, {reason}" if reason else f"{name} exists already"
        super().__init__(cause, "Choose another `prefix`", "prefix-taken")
        self.name = name
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        """Let pickle rebuild the exception, as a process pool does."""
        return NameTaken, (self.name, self.reason)


def parameters(
    tags: Iterable[tuple[str, str]], description: str, version_id: str | None
) -> dict[str, Any]:
    """Return the further parameters for the call that creates each of a payload's chunks."""
    found: dict[str, Any] = {"Description": description}
    if tag_list := [{"Key": key, "Value": value} for key, value in tags]:
        found["Tags"] = tag_list
    if version_id:
        found["ClientRequestToken"] = version_id  # AWS makes this the VersionId
    return found


def create_chunks(
    account: Account,
    chunks: Mapping[str, bytes],
    kms_key: str | None,
    tags: Iterable[tuple[str, str]],
    progress: Progress,
    description: str,
    version_id: str | None = None,
    is_shared: bool = False,
) -> None:
    """Create the chunks, which are given by name.

    After any exception, even one from `progress`, delete the chunks that this call created. A name
    that was already taken is never overwritten or deleted.

    With `is_shared`, another publish may give out a stub for the chunks as soon as they all exist.
    From then on, none is deleted.
    """
    upload = _Upload(account, kms_key, parameters(tags, description, version_id))
    try:
        for number, (name, chunk) in enumerate(chunks.items(), 1):
            progress("storing", number, len(chunks))
            upload.create(name, chunk)
    except BaseException as error:
        if is_shared and upload.most_created() == len(chunks):
            left = dict.fromkeys(chunks, _MAY_BE_IN_USE)
        else:
            left = upload.roll_back(progress)
        if not left:
            raise
        interrupted = Failure("publishing was interrupted", "Try again", "interrupted")
        raise ChunksLeft(left, error if isinstance(error, Failure) else interrupted) from error


class _Upload:
    """Creates chunks, and records which of them a rollback must delete."""

    def __init__(self, account: Account, kms_key: str | None, parameters: dict[str, Any]) -> None:
        self._account = account
        self._kms_key = kms_key
        self._parameters = parameters  # further ones for each create call
        self._created: list[str] = []
        self._possibly_created: dict[str, Failure] = {}  # reported, but not safe to delete

    def create(self, name: str, chunk: bytes) -> None:
        """Create one chunk. If AWS's reply is lost, read the chunk back to see what happened."""
        account = self._account
        try:
            account.store.create(account.call, name, chunk, self._kms_key, **self._parameters)
        except CallFailed as failure:
            self._raise_unless_created(name, chunk, failure)
        except KeyboardInterrupt:
            if self._read_back(name) == chunk:
                self._created.append(name)
            raise
        self._created.append(name)

    def most_created(self) -> int:
        """Return how many chunks this upload may have created."""
        return len(self._created) + len(self._possibly_created)

    def roll_back(self, progress: Progress) -> dict[str, Failure]:
        """Delete the chunks created so far. Return the names that may remain, with the reasons."""

        def progress_that_cannot_cancel(verb: str, number: int, total: int) -> None:
            with contextlib.suppress(Exception):
                progress(verb, number, total)

        left = self._account.remove(self._created, progress_that_cannot_cancel)
        return {**left, **self._possibly_created}

    def _raise_unless_created(self, name: str, chunk: bytes, failure: CallFailed) -> None:
        """Raise for a failed create call, unless an unanswered attempt did store the chunk."""
        if failure.may_have_acted:
            stored = self._read_back(name)
            if stored == chunk:
                return
            if stored is None:  # reads can lag behind writes, so this proves nothing
                self._possibly_created[f"{name}, if it was created"] = failure
        if failure.aws_code == self._account.store.exists:
            raise NameTaken(name) from None
        raise failure

    def _read_back(self, name: str) -> bytes | None:
        """Return what the store holds under a name, or None if it cannot be read."""
        try:
            return self._account.store.get(self._account.call, name)
        except Failure:
            return None
