"""What the commands share: reading the files that they are given, and writing to standard error."""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from .. import limits
from ..errors import Failure
from ..report import LOGGER_NAME
from ..userdata.inputs import File

# The Python API's messages name its keyword arguments in backticks, as in `kms_key`.
_KEYWORD = (
    "`(store|region|keep|prefix|kms_key|public|profile|endpoint_url|image|instance_profile|subnet"
    "|security_group|instance_type|launch_template|references|timeout|dry_run|capa|loader"
    "|no_payload)s?`"
)


def read_file(path: str) -> File:
    """Read a file, or standard input for "-". Stop one byte past the limit."""
    is_stdin = path == "-"
    name = "standard input" if is_stdin else path
    try:
        with open(sys.stdin.fileno() if is_stdin else path, "rb", closefd=not is_stdin) as file:
            return File(name, file.read(limits.BYTES + 1))
    except OSError as error:
        cause = f"cannot read {name}: {error.strerror}"
        raise Failure(cause, "Check the path", "cannot-read") from None


def complain(message: str) -> None:
    """Print an error or a warning to standard error."""
    print(f"ec2secrets: {with_flags(message)}", file=sys.stderr)


def complain_of(warnings: Iterable[str], failures: Iterable[Failure]) -> None:
    for warning in warnings:
        complain(f"warning: {warning}")
    for failure in failures:
        complain(f"{failure} [{failure.code}]")


@contextlib.contextmanager
def notices_on_stderr() -> Iterator[None]:
    """Show the lines that say what a fetch is waiting for. A boot has them only on the console."""
    import logging  # here, so that `status` and `place` do not load it

    logger = logging.getLogger(LOGGER_NAME)
    handler = logging.StreamHandler(sys.stderr)
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.removeHandler(handler)


def with_flags(message: str) -> str:
    """Name the command's flags in place of the API's keywords: --kms-key for `kms_key`."""
    return re.sub(_KEYWORD, lambda match: "--" + match[1].replace("_", "-"), message)


def as_fields(failure: Failure) -> dict[str, str]:
    """Return a failure's code, cause and remedy, as --json prints them."""
    cause, remedy = with_flags(failure.cause), with_flags(failure.remedy)
    return {"code": failure.code, "cause": cause, "remedy": remedy}


def show_changes(changed: Mapping[Path, object]) -> None:
    """List the files that `enable` or `disable` has changed. None stands for a removed file."""
    for path, entry in changed.items():
        print("removed" if entry is None else "wrote", path)


def name_what_is_left(left: Mapping[str, Failure]) -> None:
    """List the chunks that could not be deleted, each with its reason."""
    for name, failure in left.items():
        complain(f"could not remove {name}: {failure}")


def show_progress(verb: str, number: int, total: int) -> None:
    """On a terminal, keep one line up to date, such as "stored chunk 3 of 20"."""
    if sys.stderr.isatty():
        end = "\n" if number == total else "\r"
        print(f"{verb} chunk {number} of {total}", end=end, file=sys.stderr, flush=True)
