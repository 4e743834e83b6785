"""The Python that cloud-init runs on, with the flags of cloud-init's own first line."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

from ..errors import Failure

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
INSTALL_REMEDY = "Install the deb or the rpm, or apply the ec2secrets role"


class Interpreter:
    def __init__(self) -> None:
        program = shutil.which("cloud-init") or shutil.which("cloud-init", path=_PATH)
        if not program:
            raise Failure(
                "cloud-init is not installed here", "Run this on the image, as root", "bad-image"
            )
        with open(program, "rb") as file:
            first_line = file.readline().decode(errors="replace")
        self._words = first_line.removeprefix("#!").split()
        self.command = " ".join(self._words)
        if "python" not in self.command:
            raise Failure(
                f"{program} is not a Python script",
                "Use the distribution's cloud-init",
                "bad-image",
            )
        if self.run("-c", "import sys; sys.exit(sys.version_info < (3, 9))").returncode:
            cause = f"cloud-init's {self.command} is older than Python 3.9"
            raise Failure(cause, "Use a newer distribution", "bad-image")

    def run(self, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        """Run it as systemd would: without this shell's PYTHONPATH, home or working folder."""
        command = [*self._words, *arguments]
        return subprocess.run(command, cwd="/", env={"PATH": _PATH}, capture_output=True)

    def check_image(self) -> subprocess.CompletedProcess[bytes]:
        """Run doctor's checks."""
        return self.run("-m", "ec2secrets.cli.image")

    def package_folder(self) -> Path:
        """Where the ec2secrets is that a boot would load."""
        found = self.run("-c", "import ec2secrets.cli.image; print(ec2secrets.__path__[0])")
        if found.returncode:
            raise Failure(
                f"cloud-init's {self.command} cannot import ec2secrets", INSTALL_REMEDY, "bad-image"
            )
        return Path(os.fsdecode(found.stdout.strip())).resolve()
