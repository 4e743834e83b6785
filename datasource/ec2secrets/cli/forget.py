"""ec2secrets forget: remove every copy of the payload from this node."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from ..after import forget


def run(arguments: Namespace) -> int:
    forget_and_say(forget.CLOUD_FOLDER)
    return 0


def forget_and_say(cloud_folder: Path) -> None:
    stopping = forget.run(cloud_folder)
    if stopping is None:
        print("This node holds no payload.")
        return
    print("The payload is forgotten.")
    if stopping:
        print("These ran on every boot, and will no longer run:", *stopping, sep="\n  ")
