"""Run a command, and turn how it ends into an exit status."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from collections.abc import Sequence

from .. import garbage
from ..errors import Failure

_CLOSED_PIPE = 141  # what a shell reports for a program that SIGPIPE has ended


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command."""
    try:
        try:
            return _run(argv)
        finally:
            _flush()
    except BrokenPipeError:  # as in `ec2secrets list | head -1`
        # Python flushes once more as it exits, and would report that failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CLOSED_PIPE


def _flush() -> None:
    print(end="", flush=True)  # sys.stdout is None if the caller has closed it


def _run(argv: Sequence[str] | None) -> int:
    try:
        with garbage.uncollected():
            from ..usage.arguments import parse

            arguments = parse(argv)
            # Each command loads only its own needs: doctor has to run where botocore is missing.
            command = importlib.import_module(f".{arguments.command}", __package__)
        return int(command.run(arguments))
    except Failure as failure:
        with contextlib.suppress(BrokenPipeError):
            _flush()  # so that a log of both streams ends with the failure
        _complain(f"{failure} [{failure.code}]")
        return 1
    except KeyboardInterrupt:
        _complain("interrupted")
        return 130


def _complain(message: str) -> None:
    from .terminal import complain  # here, so that `exec` does not pay for its imports

    complain(message)
