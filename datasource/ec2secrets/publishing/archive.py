"""The archive: the node's code, which the loader fetches from the user's Secrets Manager.

The archive's text is one JSON object, which maps each file's path below the package to its content.
The loader pins the SHA-256 of that text. The text is cut into pieces of a fixed length, and each
piece is gzipped by itself into one secret, called a chunk. So a chunk unpacks to the same text
whoever compressed it, and two publishers may each create some of an archive's chunks.

The Terraform modules build the same text by the same rule.
"""

from __future__ import annotations

import functools
import gzip
import hashlib
import json
import re
import time
from pathlib import Path

from .. import __version__
from ..errors import Failure
from ..stubs.pointer import Pointer
from ..userdata import wrappings
from . import descriptions
from .account import Account, CallFailed
from .stores import STORES

STORE = STORES["secretsmanager"]
FOLDER = "ec2secrets-code/"  # of every release's archive
PIECE_LENGTH = 150_000  # which gzip makes small enough for one secret
MAX_LENGTH = 1 << 22  # the loader unpacks no more than this

_PACKAGE = Path(__file__).parents[1]
_CANDIDATES = ("**/*.py", "units/*.service")
# The archive leaves out hidden files, the folders that a stock image has no use for, and the
# commands that import from those folders.
_EXCLUDED_PATH = r"^(image|publishing)/|(^|/)\."
_EXCLUDED_CONTENT = r"(?m)^from \.\.(image|publishing)\b"
_READ_PAUSES = (0.5, 1, 2, 4)  # another publisher's new secret may not be readable at once


def members(package: Path = _PACKAGE) -> dict[str, str]:
    """Return the path and content of each file in the archive. Line ends are read as LF."""
    found = {}
    for pattern in _CANDIDATES:
        for path in package.glob(pattern):
            name = path.relative_to(package).as_posix()
            if re.search(_EXCLUDED_PATH, name):
                continue
            content = path.read_text(encoding="utf-8")
            if not re.search(_EXCLUDED_CONTENT, content):
                found[name] = content
    return found


@functools.cache
def text() -> bytes:
    """Return the archive's text, exactly as Terraform's jsonencode() writes it."""
    written = json.dumps(members(), separators=(",", ":"), sort_keys=True)
    for character in "<>&":
        written = written.replace(character, f"\\u{ord(character):04x}")
    return written.encode()


def pointer(region: str) -> Pointer:
    """Say where this version's archive is. That is outside ec2secrets/, where nodes may delete."""
    digest = hashlib.sha256(text()).hexdigest()
    prefix = f"{FOLDER}{__version__}/{digest[:16]}"
    return Pointer(STORE.name, region, prefix, len(_pieces()), digest, keep=True)


def chunks(code: Pointer) -> dict[str, bytes]:
    """Return the name and value of each secret that holds the archive."""
    return {
        code.chunk_name(number): gzip.compress(piece, mtime=0)
        for number, piece in enumerate(_pieces())
    }


def store(account: Account) -> None:
    """Create the chunks that are missing. None is ever removed: another stub may rely on it."""
    code = pointer(account.region)
    description = descriptions.write(code)
    for name, chunk in chunks(code).items():
        try:
            STORE.create(account.call, name, chunk, None, Description=description)
        except CallFailed as failure:
            if failure.aws_code != STORE.exists:
                raise
            if _unpacked(_read_chunk(account, name)) != _unpacked(chunk):
                raise other_code_error(code) from None


def is_pinned_by(code: Pointer, stored: bytes) -> bool:
    """Tell whether a loader accepts `stored`, which is its chunks, joined."""
    is_gzip = stored.startswith(wrappings.GZIP_MAGIC)
    pinned = _unpacked(stored) if is_gzip else stored  # 0.3.0 pinned the bytes of an xz file
    return pinned is not None and hashlib.sha256(pinned).hexdigest() == code.sha256


def other_code_error(code: Pointer) -> Failure:
    cause = f"{code.prefix} does not hold the code that the loader pins"
    remedy = f"Find out who wrote it, and run `ec2secrets delete --prefix {code.prefix}`"
    return Failure(cause, remedy, "corrupt-code")


def _pieces() -> list[bytes]:
    return [text()[start : start + PIECE_LENGTH] for start in range(0, len(text()), PIECE_LENGTH)]


def _unpacked(stored: bytes) -> bytes | None:
    return wrappings.gunzip(stored, MAX_LENGTH)


def _read_chunk(account: Account, name: str) -> bytes:
    for pause in _READ_PAUSES:
        try:
            return STORE.get_value(account.call, name, None)
        except CallFailed as failure:
            if failure.aws_code != STORE.not_found:
                raise
        time.sleep(pause)
    return STORE.get_value(account.call, name, None)
