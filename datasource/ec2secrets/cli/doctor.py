"""ec2secrets doctor: find the Python that cloud-init runs on, and run the image checks in it."""

from __future__ import annotations

import shutil
import subprocess
from argparse import Namespace

from ..errors import Failure

_ROLE = "Apply the ec2secrets role, which installs it for that Python"


def run(arguments: Namespace) -> int:
    program = shutil.which("cloud-init")
    if not program:
        raise Failure("cloud-init is not installed here", "Run doctor on the image, as root")
    with open(program, "rb") as file:
        python = file.readline().decode(errors="replace").removeprefix("#!").split()
    name = " ".join(python)
    if "python" not in name:
        raise Failure(f"{program} is not a Python script", "Use the distribution's cloud-init")

    def attempt(*code: str, quietly: bool = True) -> int:
        # As under systemd: without this shell's PYTHONPATH, home folder or working folder.
        bare = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
        bare["PYTHONNOUSERSITE"] = "1"
        return subprocess.run(
            [*python, *code], cwd="/", env=bare, capture_output=quietly
        ).returncode

    if attempt("-c", "import sys; sys.exit(sys.version_info < (3, 9))"):
        raise Failure(f"cloud-init's {name} is older than Python 3.9", "Use a newer distribution")
    if attempt("-c", "import ec2secrets.cli.image"):
        raise Failure(f"cloud-init's {name} cannot import ec2secrets", _ROLE)
    return attempt("-m", "ec2secrets.cli.image", quietly=False)
