"""Select the datasource from the next boot on, or else change nothing."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any, Callable

from ..errors import Failure
from . import changes, config_file, instance, nodeadm_units, systemd_files
from .changes import Entry
from .interpreter import INSTALL_REMEDY, Interpreter


def run(
    config: Mapping[str, Any],
    settings: Mapping[str, Any],
    show_checks: Callable[[CompletedProcess[bytes]], None],
) -> dict[Path, Entry]:
    """Write `config` with these settings, and the units. Returns what was changed."""
    python = Interpreter()
    _refuse_another_copy(python)
    _refuse_a_node_without_its_payload()

    # The configuration comes last, so that a kill cannot leave it without nodeadm's gate.
    wanted = systemd_files.enabled(_command(python))
    wanted[config_file.PATH] = config_file.enabled(config, settings)
    with changes.applied(wanted) as changed:
        done = python.check_image()
        show_checks(done)
        if done.returncode:
            raise Failure(
                "doctor found a fault, so nothing was changed",
                "Mend it, and run enable again",
                "bad-image",
            )
    return changed


def _command(python: Interpreter) -> str:
    """How a unit starts ec2secrets. pip puts the command in a folder of its own choice."""
    if os.access(nodeadm_units.COMMAND, os.X_OK):
        return nodeadm_units.COMMAND
    return f"{python.command} -m ec2secrets"


def _refuse_another_copy(python: Interpreter) -> None:
    ours = Path(__file__).resolve().parents[1]
    loaded = python.package_folder()
    if loaded != ours:
        raise Failure(
            f"this command is from {ours}, but cloud-init would load {loaded}",
            f"{INSTALL_REMEDY}, and run the command that it brings",
            "bad-image",
        )


def _refuse_a_node_without_its_payload() -> None:
    if instance.has_saved_payload():
        return
    if stub := instance.stub_file():
        raise Failure(
            f"this node was launched from a stub ({stub}) and has no saved payload, so its later "
            "boots could fail",
            "Replace the node. If this disk is to become an image, run `cloud-init clean` first",
            "bad-image",
        )
