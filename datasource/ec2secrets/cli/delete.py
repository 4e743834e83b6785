"""ec2secrets delete: remove one payload's chunks, given its stub or its prefix."""

from __future__ import annotations

from argparse import Namespace

from ..errors import Failure
from ..publishing import publication, sweeping
from .list import account_for
from .terminal import name_what_is_left, read_file, show_progress


def run(arguments: Namespace) -> int:
    if arguments.stub is None:
        return _by_prefix(arguments)
    if getattr(arguments, "store", None) or getattr(arguments, "region", None) is not None:
        raise Failure(
            "a stub names its own store and region",
            "Leave out --store and --region",
            "bad-argument",
        )
    target = publication.pointer_in(read_file(arguments.stub))
    left = publication.remove_chunks(
        target, arguments.profile, arguments.endpoint_url, progress=show_progress
    )
    return _report(target.prefix, target.chunks, left)


def _by_prefix(arguments: Namespace) -> int:
    account = account_for(arguments)
    payload = sweeping.with_prefix(account, arguments.prefix)
    chunks = len(payload.chunks) + len(payload.not_yet_listed())
    left = sweeping.remove(account, payload, show_progress)
    return _report(payload.prefix, chunks, left)


def _report(prefix: str, chunks: int, left: dict[str, Failure]) -> int:
    name_what_is_left(left)
    print(f"{chunks - len(left)} of {chunks} chunks of {prefix} are gone")
    return 1 if left else 0
