"""What happened on this boot, for the console, the log, the guard and `ec2secrets status`."""

from __future__ import annotations

import contextlib
import json
import os
import select
from pathlib import Path
from typing import Any

from . import files, paths
from .errors import Code, Failure, RelayedCode

LOGGER_NAME = "ec2secrets"


class Report:
    """The content of status.json. Anyone may read it, so nothing secret belongs here."""

    def __init__(self, state: str = "not-run", **recorded: Any) -> None:
        self.state = state  # not-run, delivered, failed or no-stub
        # The next five fields are from the stub, if there is one.
        self.store: str | None = None
        self.region: str | None = None
        self.prefix: str | None = None
        self.chunks = 0
        self.keep = False  # whether the chunks are to stay in the store
        self.source: str | None = None  # where this boot got the payload: "store" or "disk"
        self.fetched = 0  # chunks fetched on this boot
        self.deleted = 0  # chunks deleted on this boot
        self.undeleted = 0  # chunks still in the store after delivery
        self.retries = 0
        self.seconds: float = 0  # how long the delivery took
        self.cause: str | None = None  # of the failure, or of chunks being left undeleted
        self.remedy: str | None = None
        self.files: list[dict[str, str]] = []  # each reference's name and source
        self.forgotten = False  # whether `ec2secrets forget` has removed the payload
        self.code: Code | RelayedCode | None = None  # of the failure
        self.absent: list[str] = []  # the references that have no file
        self.warnings: list[str] = []
        # Another release may have run this boot, and recorded fields that this one does not have.
        vars(self).update((name, recorded[name]) for name in vars(self).keys() & recorded.keys())

    def explain(self, failure: Failure) -> None:
        """Record a failure's code, cause and remedy. The state stays as it is."""
        self.code = failure.code
        self.cause = failure.cause
        self.remedy = failure.remedy

    def warn(self, warnings: list[str]) -> None:
        """Tell the console and `status`. A warning in the log would degrade cloud-init's status."""
        self.warnings += warnings
        for warning in warnings:
            log_and_console(f"warning: {warning}")

    def write(self) -> None:
        try:
            make_folder()
            files.replace(paths.STATUS, json.dumps(vars(self)).encode(), mode=0o644, sync=False)
        except Failure as failure:
            _log(str(failure), "WARNING")


def make_folder() -> None:
    """Make the report's folder, which anyone may read whatever the umask."""
    with files.named_errors(paths.STATUS):
        paths.RUN.mkdir(exist_ok=True)
        paths.RUN.chmod(0o755)


def read() -> Report:
    """Return this boot's report. With none, the state is not-run."""
    try:
        return Report(**json.loads(paths.STATUS.read_bytes()))
    except FileNotFoundError:
        return Report()
    except (OSError, ValueError, TypeError):
        cause = f"cannot read {paths.STATUS}"
        return Report("failed", cause=cause, remedy="Read cloud-init's log", code="cannot-read")


def log_and_console(message: str, level: str = "INFO") -> None:
    """Log a line, and write it straight to the console: images filter and buffer standard error."""
    _log(message, level)
    line = f"ec2secrets: {message}\n".encode(errors="replace")
    for device in [paths.CONSOLE, *_other_serial_consoles()]:
        with contextlib.suppress(OSError):
            _write_to_terminal(device, line)


def announce_failure(failure: Failure, outcome: str = "") -> None:
    """Say that the boot has failed. `outcome` is a sentence on what that means for the node.

    The canary reads this line. The loader has its own copy, for failures before this code arrives.
    """
    lines = [line.strip() for line in str(failure).split("\n")]  # it may be a list of mistakes
    words = ["FAILED:", *lines, outcome, f"[{failure.code}]"]
    log_and_console(" ".join(filter(None, words)), "ERROR")


def _log(message: str, level: str) -> None:
    import logging  # here, so that `status` and `place` do not load it

    logging.getLogger(LOGGER_NAME).log(getattr(logging, level), "ec2secrets: %s", message)


def _other_serial_consoles() -> list[Path]:
    """Return the serial ports that are consoles, but that /dev/console does not lead to.

    EC2's console output is the serial port. /dev/console is only the kernel's last console, which
    on some images is the screen.
    """
    try:
        names = paths.ACTIVE_CONSOLES.read_text().split()
    except OSError:
        return []
    return [paths.DEVICES / name for name in names[:-1] if name.startswith(("ttyS", "ttyAMA"))]


def _write_to_terminal(device: Path, data: bytes) -> None:
    """Wait for a busy terminal, but give up on one that accepts nothing for a second."""
    terminal = os.open(device, os.O_WRONLY | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        while data:
            _, writable, _ = select.select([], [terminal], [], 1)
            if not writable:
                return
            written = os.write(terminal, data)
            data = data[written:]
    finally:
        os.close(terminal)
