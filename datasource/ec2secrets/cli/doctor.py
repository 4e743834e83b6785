"""ec2secrets doctor: find the Python that cloud-init runs on, and run the image checks in it."""

from __future__ import annotations

import sys
from argparse import Namespace
from subprocess import CompletedProcess

from ..image.interpreter import Interpreter


def run(arguments: Namespace) -> int:
    python = Interpreter()
    python.package_folder()  # for its message if there is none
    done = python.check_image()
    show_checks(done)
    return done.returncode


def show_checks(done: CompletedProcess[bytes]) -> None:
    """Print the checks' output from this process, so that a closed pipe fails no check."""
    print(done.stdout.decode(errors="replace"), end="")
    print(done.stderr.decode(errors="replace"), end="", file=sys.stderr)
