"""ec2secrets.delete(): remove the chunks that a stub points to, and say which were really there.

A stub names no account. So with the wrong credentials its chunks are not found, just as they are
not once a node has deleted them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from ..errors import Failure
from ..stubs import finding
from ..stubs.pointer import Pointer
from . import payload
from .account import Account, CallFailed, Progress, is_missing, no_progress
from .arguments import require_endpoint
from .payload import File, Text
from .stores import STORES
from .upload import ChunksLeft

_Outcome = Literal["deleted", "not found", "unconfirmed"]


@dataclass(frozen=True)
class Deletion:
    """The result of delete(). Each field has the names of chunks."""

    deleted: tuple[str, ...]  # they were there, and are now gone
    not_found: tuple[str, ...]  # they were gone already, or are in another account
    unconfirmed: tuple[str, ...]  # they are not in this account now, and may never have been


def delete(
    user_data: Text | File,
    *,
    profile: str | None = None,
    endpoint_url: str | None = None,
    session: Any = None,
    progress: Progress | None = None,
) -> Deletion:
    """Remove the chunks that a stub points to. A chunk that is not found is not an error."""
    target = pointer_in(payload.as_file(user_data, "the user-data"))
    deletion, left = remove_chunks(target, profile, endpoint_url, session, progress or no_progress)
    if left:
        raise ChunksLeft(left)
    return deletion


def pointer_in(file: File) -> Pointer:
    """Return where the chunks of the stub in a file are, or refuse a file that has no stub."""
    stub = finding.find(finding.parts_of(file.content))
    if stub is None:
        raise Failure(f"{file.name} holds no stub", "Nothing was deleted", "no-stub")
    return stub.pointer


def remove_chunks(
    target: Pointer,
    profile: str | None,
    endpoint_url: str | None,
    session: Any = None,
    progress: Progress = no_progress,
) -> tuple[Deletion, dict[str, Failure]]:
    """Delete a pointer's chunks. Return what was done, and the reason for each that is left."""
    require_endpoint(target, endpoint_url)
    account = _ConfirmingAccount(target, profile, endpoint_url, session)
    if target.version_ids:
        _refuse_old_stub(account, target)
    left = account.remove(chunk_names(target), progress)
    deletion = Deletion(
        deleted=account.names_with("deleted"),
        not_found=account.names_with("not found"),
        unconfirmed=account.names_with("unconfirmed"),
    )
    return deletion, left


def chunk_names(target: Pointer) -> list[str]:
    """Return the name of each chunk that a pointer counts, in order."""
    return [target.chunk_name(number) for number in range(target.chunks)]


def _refuse_old_stub(account: Account, target: Pointer) -> None:
    """Refuse unless the stub's version is the current one. AWS cannot delete a version alone."""
    for number, name in enumerate(chunk_names(target)):
        try:
            current = account.store.read_value(account.call, name, None).version
        except CallFailed as failure:
            if is_missing(failure, account.store):
                continue
            raise
        if current != target.version_id(number):
            raise Failure(
                f"{name} has a newer version than this stub's, which would be deleted with it",
                "To delete every version, give the newest stub, or run "
                f"`ec2secrets delete --prefix {target.prefix}`",
                "old-stub",
            )


class _ConfirmingAccount(Account):
    """An account that finds out whether each chunk that it removes was there."""

    def __init__(
        self, target: Pointer, profile: str | None, endpoint_url: str | None, session: Any
    ) -> None:
        super().__init__(STORES[target.store], target.region, profile, endpoint_url, session)
        self._outcomes: dict[str, _Outcome] = {}

    def names_with(self, wanted: _Outcome) -> tuple[str, ...]:
        return tuple(name for name, outcome in self._outcomes.items() if outcome == wanted)

    def _delete(self, name: str) -> CallFailed | None:
        try:
            outcome = "deleted" if self.store.confirms_deletion else self._look_first(name)
            # Delete whatever the read has said, since reads can lag behind a write.
            self.store.delete(self.call, name)
        except CallFailed as failure:
            if failure.aws_code != self.store.not_found:
                return failure
            # After a lost reply, the retry does not find what the first attempt has deleted.
            outcome = "unconfirmed" if failure.may_have_acted else "not found"
        self._outcomes[name] = outcome
        return None

    def _look_first(self, name: str) -> _Outcome:
        """Read a chunk, and return what it will mean if its deletion succeeds."""
        try:
            self.store.read_value(self.call, name, None)
        except CallFailed as failure:
            if not failure.aws_code:
                raise  # the store is not answering, so the deletion would only wait as long again
            return "not found" if is_missing(failure, self.store) else "unconfirmed"
        return "deleted"
