"""Create a payload's chunks: all of them, or none."""

from __future__ import annotations

import contextlib
import signal
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from ..errors import Failure
from .account import Account, CallFailed, progress


@contextlib.contextmanager
def _signals_noted() -> Iterator[list[int]]:
    """Only note interruptions: a call that is cut short could take effect after the clean-up."""
    noted: list[int] = []
    usual = {
        number: signal.signal(number, lambda number, _: noted.append(number))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN  # as under nohup
    }
    try:
        yield noted
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def stored(
    account: Account, chunks: Mapping[str, bytes], kms_key: str | None, tags: dict[str, Any]
) -> Iterator[None]:
    """Create the chunks. If that or the block fails, remove them, and no chunk of anyone else's."""
    created: list[str] = []
    unsure: list[str] = []
    with _signals_noted() as interrupted:
        try:
            for name in progress("storing", list(chunks)):
                try:
                    account.store.create(account.call, name, chunks[name], kms_key, **tags)
                except CallFailed as failure:
                    ours = failure.may_have_acted and _is_ours(account, name, chunks[name])
                    if ours is None:
                        unsure.append(f"{name}, if it was created")
                    if not ours:
                        if failure.code != account.store.exists:
                            raise
                        raise Failure(f"{name} exists already", "Choose another --prefix") from None
                created.append(name)
                if interrupted:
                    raise KeyboardInterrupt
            yield
        except BaseException:
            for name in [*account.remove(created), *unsure]:
                print(f"ec2secrets: could not remove {name}", file=sys.stderr)
            raise


def _is_ours(account: Account, name: str, chunk: bytes) -> bool | None:
    """Whether an unanswered create went through. None if reading, which may lag, does not tell."""
    try:
        return account.store.get(account.call, name) == chunk
    except Failure:
        return None
