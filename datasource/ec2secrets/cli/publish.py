"""ec2secrets publish: store a payload, and print its stub. It does both or neither."""

from __future__ import annotations

import contextlib
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator

from ..errors import Failure
from ..publishing.account import Progress
from ..publishing.publication import delete, publish
from ..publishing.upload import ChunksLeft
from .terminal import complain, read_file, show_progress


def run(arguments: Namespace) -> int:
    if [*arguments.files, *arguments.public].count("-") > 1:
        raise Failure("standard input is named twice", "Give - once", "bad-argument")
    tags = pairs(arguments.tag, "--tag must be KEY=VALUE")
    files = [read_file(path) for path in arguments.files]
    public = [read_file(path) for path in arguments.public]
    access = {"profile": arguments.profile, "endpoint_url": arguments.endpoint_url}

    with signals_noted() as interruptions, leftovers_named():
        progress = progress_until(interruptions)
        published = publish(
            files,
            store=arguments.store,
            region=arguments.region,
            keep=arguments.keep,
            prefix=arguments.prefix,
            kms_key=arguments.kms_key,
            tags=tags,
            public=public,
            # A program written for 0.1.0 may call this with neither of these.
            loader=getattr(arguments, "loader", False),
            settings=pairs(getattr(arguments, "set", []), "--set must be NAME=VALUE"),
            base64=arguments.base64,
            progress=progress,
            **access,
        )
        try:
            if interruptions:
                raise KeyboardInterrupt
            print_whole(published.user_data + "\n" if arguments.base64 else published.user_data)
        except (Failure, KeyboardInterrupt):
            with leftovers_named():
                delete(published.user_data, progress=progress, **access)
            raise
    for warning in published.warnings:
        complain(f"warning: {warning}.")
    return 0


@contextlib.contextmanager
def signals_noted() -> Iterator[list[int]]:
    """Only note interruptions: a call that is cut short could take effect after the clean-up."""
    noted: list[int] = []
    usual = {}
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as it is under nohup
            usual[number] = signal.signal(number, lambda received, _: noted.append(received))
    try:
        yield noted
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def progress_until(interruptions: list[int]) -> Progress:
    """Show progress, and stop before the next chunk is stored once a signal has been noted."""

    def progress(verb: str, number: int, total: int) -> None:
        if interruptions and verb == "storing":
            raise KeyboardInterrupt
        show_progress(verb, number, total)

    return progress


@contextlib.contextmanager
def leftovers_named() -> Iterator[None]:
    """Name the chunks that a clean-up left, and go on with what made it necessary."""
    try:
        yield
    except ChunksLeft as error:
        for name in error.left:
            complain(f"could not remove {name}")
        if error.__cause__:
            raise error.__cause__ from None


def pairs(given: list[str], rule: str) -> dict[str, str]:
    found = {}
    for pair in given:
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise Failure(rule, "Correct it", "bad-argument")
        found[key] = value
    return found


def print_whole(stub: str) -> None:
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:
            output.write(stub.encode())
    except OSError as error:
        raise Failure(
            f"cannot print the stub: {error.strerror}", "Check where it goes", "cannot-write"
        ) from None
