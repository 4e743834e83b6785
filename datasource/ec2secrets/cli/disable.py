"""ec2secrets disable: undo enable. The packages run it before their removal."""

from __future__ import annotations

from argparse import Namespace

from ..image import changes, disable
from .signals import interrupted_at_most_once
from .terminal import complain, show_changes


def run(arguments: Namespace) -> int:
    changes.require_root("disable")
    warnings = list(disable.warnings())
    with interrupted_at_most_once():
        changed = disable.run()
    for warning in warnings:
        complain(f"WARNING: {warning}")
    show_changes(changed)
    print("ec2secrets is disabled from the next boot on")
    return 0
