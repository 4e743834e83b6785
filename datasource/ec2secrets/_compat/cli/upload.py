from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from ec2secrets.cli.publish import leftovers_named, signals_noted
from ec2secrets.cli.terminal import complain, show_progress
from ec2secrets.publishing.upload import create_chunks

from .account import Account


@contextlib.contextmanager
def stored(
    account: Account, chunks: Mapping[str, bytes], kms_key: str | None, tags: dict[str, Any]
) -> Iterator[None]:
    """Create the chunks. If that or the block fails, remove them."""
    pairs = [(tag["Key"], tag["Value"]) for tag in tags.get("Tags", [])]
    with signals_noted() as interruptions:

        def progress(verb: str, number: int, total: int) -> None:
            if interruptions and verb == "storing":
                raise KeyboardInterrupt
            show_progress(verb, number, total)

        with leftovers_named():
            create_chunks(account, chunks, kms_key, pairs, progress)
        try:
            if interruptions:
                raise KeyboardInterrupt
            yield
        except BaseException:
            for name in account.remove(list(chunks)):
                complain(f"could not remove {name}")
            raise
