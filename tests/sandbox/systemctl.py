"""A stand-in for systemctl, where no systemd runs. tests/vm has the real one."""

SCRIPT = """#!/bin/sh
echo "$*" >>{folder}/systemctl-calls
! grep -qsxF -e "$*" {folder}/systemctl-fails
"""


class Systemctl:
    """It notes each call, and succeeds unless told otherwise."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "systemctl").write_text(SCRIPT.format(folder=folder))
        (folder / "systemctl").chmod(0o755)
        (folder / "systemctl-calls").touch()

    def fail(self, *calls):
        (self.folder / "systemctl-fails").write_text("".join(f"{call}\n" for call in calls))

    def take_reloads(self):
        """The units that were reloaded since the last call."""
        calls = (self.folder / "systemctl-calls").read_text().splitlines()
        (self.folder / "systemctl-calls").write_text("")
        return [call.split()[-1] for call in calls if call.startswith("try-reload-or-restart")]
