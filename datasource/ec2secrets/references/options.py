"""Check the options of a placed file and of a refresh, as far as that needs no node.

Each function takes a value as it is written, and returns it as it is used. `label` is what a
message calls the value, such as "--mode". No message quotes the value.
"""

from __future__ import annotations

import re
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from .. import limits, paths
from ..errors import Failure

if TYPE_CHECKING:
    from .syntax import Reference

# The form of each kind of value. The declaration's JSON Schema has these too.
MODE = "0?[0-7]{3}"
OWNER = r"[\w.@$-]{1,256}(:[\w.@$-]{1,256})?"
UNIT = r"\w[\w:.@\\-]{0,246}"
NOT_BLANK = r"\s*\S[\s\S]*"
AGE = "([0-9]{1,9})([dhms])"

UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_SHORTEST_INTERVAL_SECONDS = 60  # AWS charges for each call
_REFERENCE_NAME = r"(?!\.)[\w.-]{1,255}"
_DEVICE_FOLDERS = ("/dev/", "/proc/", "/sys/")
_UNIT_TYPES = (".service", ".socket", ".target", ".mount", ".timer", ".path")


def mode(text: str, label: str) -> int:
    """Return a file's permission bits."""
    _require(text, label, MODE, "three octal digits, such as 0440")
    bits = int(text, 8)
    if bits & stat.S_IWOTH:  # YAML turns an unquoted 0400 in a list of words into 256
        remedy = 'In YAML, put the mode in quotes, as in "0400"'
        raise Failure(f"{label} would let anyone write the file", remedy, "bad-argument")
    return bits


def owner(text: str, label: str) -> str:
    """Return USER or USER:GROUP. Only a node knows whether they exist."""
    _require(text, label, OWNER, "USER or USER:GROUP")
    return text


def user(text: str, label: str) -> str:
    _require(text, label, r"[\w.@$-]{1,256}", "a user's name")
    return text


def reference_name(text: str, label: str) -> str:
    _require(text, label, _REFERENCE_NAME, "a reference's name")
    return text


def variable(text: str, label: str) -> str:
    """Return VARIABLE=NAME: an environment variable, and the reference that has its value."""
    form = "VARIABLE=NAME: letters, digits and _ with no leading digit, then a reference's name"
    _require(text, label, rf"(?!\d)\w+={_REFERENCE_NAME}", form)
    return text


def unit(text: str, label: str) -> str:
    """Return a unit's name with the type that systemctl assumes, so nginx is nginx.service."""
    _require(text, label, UNIT, "the name of one systemd unit")
    return text if text.endswith(_UNIT_TYPES) else f"{text}.service"


def command(text: str, label: str) -> str:
    """Return a shell command."""
    _require(text, label, NOT_BLANK, "a shell command")
    return text


def seconds_in(text: str, label: str) -> int:
    """Read an age such as 90m. A bare number is refused: it may mean hours or days."""
    match = re.fullmatch(AGE, text)
    if not match:
        cause = f"{label} must be a whole number followed by s, m, h or d"
        raise Failure(cause, "Write it as 90m, 24h or 7d", "bad-argument")
    return int(match[1]) * UNIT_SECONDS[match[2]]


def interval(text: str, label: str) -> int:
    """Return the seconds between two refreshes."""
    seconds = seconds_in(text, label)
    if seconds < _SHORTEST_INTERVAL_SECONDS:
        raise Failure(f"{label} must be at least 1m", "Write it as 15m, 1h or 7d", "bad-argument")
    return seconds


def timeout(text: str, label: str) -> int:
    """Return the seconds that a check or a command may take."""
    seconds = seconds_in(text, label)
    if not seconds:
        raise Failure(f"{label} must be at least 1s", "Write it as 30s or 10m", "bad-argument")
    return seconds


def destination(text: str, label: str) -> str:
    """Return the path of a placed file, which may be relative."""
    if not names_a_file(text):
        raise Failure(f"{label} must be a file's path", "Add the file's name", "bad-argument")
    if not text.isprintable():
        cause = f"{label} has a control character, or is not UTF-8"
        raise Failure(cause, "Choose another path", "bad-argument")
    return text


def refuse_reserved_folders(path: Path, label: str, own_folder: str | Path) -> None:
    """Refuse an absolute path among the devices, or in the folder of ec2secrets' own files."""
    # /dev/stdout, for example, is a link that may lead to a regular file.
    text = f"{path}/"
    if text.startswith(_DEVICE_FOLDERS) and not text.startswith("/dev/shm/"):
        raise Failure(f"{label} is not a regular file", "Choose another path", "bad-placement")
    if text.startswith(f"{own_folder}/"):
        cause = f"{paths.RUN} is for ec2secrets' own files"
        raise Failure(cause, "Choose another folder, such as /run/my-service", "bad-placement")


def refuse_mixed_boots(used: Iterable[Reference], label: str) -> None:
    """Refuse a template that later boots could not render, so that it would miss every rotation."""
    if len({reference.boot for reference in used}) > 1:
        cause = f"{label} has a reference with boot=first, and one that can change"
        raise Failure(cause, "Put them in two files, or give both boot=first", "bad-template")


def names_a_file(path: str) -> bool:
    """Tell whether a path could be a file's, and not only a folder's."""
    return bool(path) and not path.endswith("/")


def template(content: bytes, label: str) -> str:
    """Return a template's text, without a byte-order mark. jinja_mistakes.py checks its Jinja."""
    if len(content) > limits.TEMPLATE_BYTES:
        cause = f"{label} is over the limit of {limits.TEMPLATE_BYTES >> 10} KiB"
        raise Failure(cause, "Keep the secret part in a file of its own", "too-large")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Failure(f"{label} is not UTF-8 text", "Save it as UTF-8", "bad-template") from None
    if not text.strip():
        raise Failure(f"{label} is empty", "Check what wrote it", "bad-template")
    return text


def _require(text: str, label: str, pattern: str, form: str) -> None:
    if not re.fullmatch(pattern, text, re.ASCII):
        raise Failure(f"{label} must be {form}", "Correct it", "bad-argument")
