"""The errors that ec2secrets raises. Each has a cause, a remedy and a code.

Errors are written to the console and the log. So an error must never quote a payload, a server's
reply or a credential. Nor may it quote another library's exception, which could contain one.
"""

from __future__ import annotations

import os
from typing import Literal, NewType

# Every code of ours. docs/troubleshooting.md gives the remedy for each, under the same headings.
Code = Literal[
    # Retried until the deadline
    "timed-out",
    "no-answer",
    "slow-store",
    "clock",
    "metadata",
    "no-role",
    "denied",
    "bad-credentials",
    "not-found",
    "kms",
    "throttled",
    "no-code",
    "store-error",
    # Failed at once
    "untrusted-certificate",
    "bad-setting",
    "no-botocore",
    "bad-stub",
    "bad-name",
    "newer-format",
    "misplaced-stub",
    "misplaced-loader",
    "corrupt-code",
    "unknown-cloud-init",
    "bad-reference",
    "bad-declaration",
    "bad-value",
    "corrupt-payload",
    "too-large",
    "bad-user-data",
    "cannot-write",
    "cannot-read",
    "unexpected",
    # Found after delivery began
    "unfinished",
    "killed",
    "stub-ran",
    "cannot-join",
    # From a command
    "bad-argument",
    "aws-configuration",
    "no-stub",
    "prefix-taken",
    "prefix-busy",
    "old-stub",
    "chunks-left",
    "interrupted",
    "needs-root",
    "not-run",
    "too-early",
    "modules-failed",
    "damaged-state",
    "no-reference",
    "bad-placement",
    "bad-template",
    "check-failed",
    "on-change-failed",
    "cannot-run",
    "held-back",
    "missing",
    "changed",
    "action-due",
    "left-over",
    "systemd",
    "unit-failed",
    "no-unit",
    "bad-image",
    # From the canary
    "not-installed",
    "empty-console",
    "canary-timeout",
    "payload-not-run",
    "not-deleted",
    "node-failed",
    "instance-ended",
    "left-behind",
]
# A code that we only pass on: AWS's own, on a workstation, or one that was read from a file or a
# console, which another release may have written.
RelayedCode = NewType("RelayedCode", str)


class Failure(Exception):
    """Base error. Only the `Transient` subclass is retried.

    `code` is for programs, and never changes. The words of `cause` and `remedy` are for people, and
    may change in any release.
    """

    def __init__(self, cause: str, remedy: str, code: Code | RelayedCode = "unexpected") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy
        self.code = code

    def __str__(self) -> str:
        cause = self.cause.removesuffix(".")  # a cause that comes from botocore may end in a period
        return f"{cause}. {self.remedy}."

    def with_cause(self, cause: str) -> Failure:
        """Return a copy of this failure with another cause. The class, remedy and code stay."""
        kind = next(kind for kind in (Outage, Transient, Failure) if isinstance(self, kind))
        return kind(cause, self.remedy, self.code)


class Transient(Failure):
    """An error that may be temporary. The call is retried until the deadline."""


class Outage(Transient):
    """A service is unavailable: it gave no usable answer, answered with a 5xx, or is throttling.

    A refusal is never an outage. That includes a denial, a missing secret or role, a bad
    credential, a KMS refusal, and every 4xx that is not throttling.
    """


def is_outage_status(http_status: int) -> bool:
    """Whether an HTTP status says that the server is failing or throttling."""
    return http_status >= 500 or http_status == 429


def corrupt_payload(how: str) -> Failure:
    """Return the error for a bad payload. `how` completes "the payload", as in "is empty"."""
    remedy = "Store the payload again, and launch the node with its new stub"
    return Failure(f"the payload {how}", remedy, "corrupt-payload")


def as_failure(error: Exception) -> Failure:
    """Convert any exception to a Failure that gives its type and location, but not its message."""
    if isinstance(error, Failure):
        return error
    import traceback  # here, because every command imports this module

    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{os.path.basename(frame.filename)}:{frame.lineno}"
    remedy = "Run `ec2secrets doctor`, and report this line as a bug if it finds nothing"
    return Failure(f"unexpected {type(error).__name__} at {place}", remedy, "unexpected")
