"""ec2secrets enable: select the datasource from the next boot on, or else change nothing."""

from __future__ import annotations

from argparse import Namespace

from ..image import changes, config_file, enable
from . import assignments
from .doctor import show_checks
from .terminal import show_changes


def run(arguments: Namespace) -> int:
    changes.require_root("enable")
    config = {} if arguments.reset else config_file.read()
    settings = assignments.apply(arguments, config_file.settings_in(config))
    show_changes(enable.run(config, settings, show_checks))
    print("ec2secrets is enabled from the next boot on")
    return 0
