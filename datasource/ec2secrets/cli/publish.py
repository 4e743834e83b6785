"""ec2secrets publish: store a payload, and print its stub.

If the stub cannot be printed, the chunks are deleted again, because nothing would point to them.
Those of --keep with --prefix stay: other stubs may need them, and the next run prints this one.
"""

from __future__ import annotations

import contextlib
import sys
from argparse import Namespace
from collections.abc import Iterator

from ..errors import Failure
from ..publishing.account import Progress
from ..publishing.deletion import delete
from ..publishing.publication import can_be_repeated, publish
from ..publishing.upload import ChunksLeft
from .signals import signals_noted
from .terminal import complain, read_file, show_progress


def run(arguments: Namespace) -> int:
    if [*arguments.files, *arguments.public].count("-") > 1:
        raise Failure("standard input is named twice", "Give - once", "bad-argument")
    tags = pairs(arguments.tag, "--tag must be KEY=VALUE")
    files = [read_file(path) for path in arguments.files]
    public = [read_file(path) for path in arguments.public]
    settings = pairs(arguments.set, "--set must be NAME=VALUE")
    connection = {"profile": arguments.profile, "endpoint_url": arguments.endpoint_url}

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
            loader=arguments.loader,
            settings=settings,
            base64=arguments.base64,
            progress=progress,
            **connection,
        )
        line_end = "\n" if arguments.base64 else ""
        try:
            if interruptions:
                raise KeyboardInterrupt
            print_whole(published.user_data + line_end)
        except (Failure, KeyboardInterrupt):
            if not can_be_repeated(arguments.keep, arguments.prefix):
                with leftovers_named():
                    delete(published.user_data, progress=progress, **connection)
            raise
    for warning in published.warnings:
        complain(f"warning: {warning}.")
    return 0


def progress_until(interruptions: list[int]) -> Progress:
    """Return a callback that shows progress, and stops the upload once a signal has arrived."""

    def progress(verb: str, number: int, total: int) -> None:
        if interruptions and verb == "storing":  # deleting is the clean-up, which must finish
            raise KeyboardInterrupt
        show_progress(verb, number, total)

    return progress


@contextlib.contextmanager
def leftovers_named() -> Iterator[None]:
    """Print the names of chunks that a clean-up could not delete, and raise the original error."""
    try:
        yield
    except ChunksLeft as error:
        for name in error.left:
            complain(f"could not remove {name}")
        if error.__cause__:
            raise error.__cause__ from None


def pairs(given: list[str], error_message: str) -> dict[str, str]:
    """Turn the KEY=VALUE arguments of a repeated option into a dictionary."""
    values = {}
    for pair in given:
        key, equals_sign, value = pair.partition("=")
        if not key or not equals_sign:
            raise Failure(error_message, "Correct it", "bad-argument")
        values[key] = value
    return values


def print_whole(user_data: str | bytes) -> None:
    """Write user-data to standard output and flush it, or raise a Failure."""
    content = user_data.encode() if isinstance(user_data, str) else user_data
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:
            output.write(content)
    except OSError as error:
        cause = f"cannot print the stub: {error.strerror}"
        raise Failure(cause, "Check where it goes", "cannot-write") from None
