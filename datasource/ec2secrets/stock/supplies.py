"""Supply what an image with ec2secrets would have: a signer, the command and the finishing unit."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from .. import files
from ..aws import client
from ..aws.metadata import Keys
from ..aws.stores import Store
from ..errors import Failure
from ..node import delivery
from . import loader

COMMAND = Path("/usr/local/bin/ec2secrets")
# If an image is made of this disk and gains the package, the same lines run that.
_COMMAND_TEXT = f"""#!{sys.executable} -I
import os, runpy
if os.path.isdir("{loader.HOME}"):
    runpy.run_path("{loader.HOME}", run_name="__main__")
runpy.run_module("ec2secrets", run_name="__main__")
"""


def sign_without_botocore() -> None:
    """Have aws/client.py use the loader's signer."""
    client.load_botocore = lambda: None
    client.signed_headers = signed_headers


def signed_headers(
    store: Store, region: str, url: str, keys: Keys, operation: str, body: bytes
) -> dict[str, str]:
    target = f"{store.target_prefix}.{operation}"
    return dict(loader.signed(store.name, region, url, keys, target, body))


def install_command() -> None:
    text = _COMMAND_TEXT.encode()
    with files.named_errors(COMMAND):
        if not COMMAND.exists() or COMMAND.read_bytes() != text:
            COMMAND.parent.mkdir(parents=True, exist_ok=True)
            files.replace(COMMAND, text, mode=0o755, sync=False)


def start_finishing_unit() -> None:
    """Queue the unit, which waits for this stage. If that fails, the boot deletes for longer."""
    unit = delivery.LOADERS_UNIT
    if not unit.parent.is_dir():
        return
    text = (Path(__file__).parents[1] / "units" / unit.name).read_bytes()
    try:
        files.replace(unit, text, mode=0o644, sync=False)
        start = ["systemctl", "start", "--no-block", unit.name]
        subprocess.run(start, stdin=subprocess.DEVNULL, check=True, timeout=60)
    except (Failure, OSError, subprocess.SubprocessError):
        unit.unlink(missing_ok=True)
