"""Which of cloud-init's files there are, and whether a list in one selects the datasource."""

from __future__ import annotations

from pathlib import Path
from typing import Any

ETC = Path("/etc/cloud")


def config_files() -> list[Path]:
    """cloud-init's files, in rising order of precedence. /run, from the build, is left out."""
    paths = [ETC / "cloud.cfg", *sorted(ETC.glob("cloud.cfg.d/*.cfg"))]
    return [path for path in paths if path.is_file()]


def is_template(content: bytes) -> bool:
    return content.startswith(b"## template")


def selects(names: Any) -> bool:
    """Whether a datasource_list selects us.

    ds-identify takes a lone name on trust. From a longer list it drops ours, but keeps Ec2.
    """
    if not isinstance(names, list):
        return False
    if names in (["Ec2Secrets"], ["Ec2Secrets", "None"]):
        return True
    return "Ec2" in names and not {"Ec2Kubernetes", "None"} & {*names[: names.index("Ec2")]}
