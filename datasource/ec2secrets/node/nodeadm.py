"""NodeConfig parts, which are for EKS's nodeadm and mean nothing to cloud-init."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from .. import files
from ..userdata.parts import NODE_CONFIG, Part

FOLDER = Path("/etc/eks/nodeadm.d")


def clear() -> None:
    """Remove the files of an earlier boot, which may have been another instance's."""
    with files.named_errors(FOLDER):
        for path in FOLDER.glob("ec2secrets-[0-9][0-9][0-9].yaml"):
            path.unlink()


def write(payload: Sequence[Part]) -> None:
    """nodeadm merges the folder's files in the order of their names. Every boot writes them."""
    configs = [part for part in payload if part.kind == NODE_CONFIG]
    for number, part in enumerate(configs, 1):
        with files.named_errors(FOLDER):
            FOLDER.mkdir(parents=True, exist_ok=True)
        files.replace(FOLDER / f"ec2secrets-{number:03d}.yaml", part.body, sync=False)
