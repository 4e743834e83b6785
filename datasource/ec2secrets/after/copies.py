"""Remove the copies of user-data that cloud-init makes. Each boot writes the public parts again."""

from __future__ import annotations

import email
import json
import pickle
from collections.abc import Sequence
from pathlib import Path

from .. import files
from ..errors import Failure
from ..node import handover, stage, state
from ..userdata import order
from ..userdata.parts import SHARED_SCRIPTS, Part
from . import later_boots


def remove(cloud_folder: Path, instance: Path, payload: Sequence[Part], is_current: bool) -> None:
    """Remove one instance's copies. This can be repeated, from wherever it was killed."""
    if is_current:
        _clean_pickle(instance / "obj.pkl")
        _clean_run_folder(stage.CLOUD_INIT_STATUS.parent)
    else:
        files.remove([instance / "obj.pkl"])
    # The next boot's local stage reads this one, for the host name and the network.
    kept = later_boots.kept_config(instance)
    files.replace(instance / "cloud-config.txt", later_boots.as_text(kept))
    files.remove(_shared_scripts(cloud_folder, instance, payload))
    (instance / state.SHARED_SCRIPTS_RECORD).unlink(missing_ok=True)
    # cloud-init writes this script only once, and a public part may have it run on every boot.
    has_public_runcmd = is_current and not _may_have_runcmd(payload)
    spared = instance / "scripts/runcmd" if has_public_runcmd else None
    for pattern in ("scripts/*", "boothooks/*", "handlers/**/*"):
        files.remove([path for path in instance.glob(pattern) if path.is_file() and path != spared])
    for name in ("user-data.txt", "user-data.txt.i"):  # `cloud-init query` fails without the first
        files.replace(instance / name)


def _may_have_runcmd(payload: Sequence[Part]) -> bool:
    is_a_scripts_name = any(order.saved_name(part, 0) == "runcmd" for part in payload)
    return is_a_scripts_name or later_boots.DAMAGED in payload or order.may_have_runcmd(payload)


def _shared_scripts(cloud_folder: Path, instance: Path, payload: Sequence[Part]) -> list[Path]:
    """The payload's scripts in /var/lib/cloud/scripts, which holds the image's and others too."""
    processed = instance / "user-data.txt.i"  # the last boot's parts, as cloud-init named them
    message = email.message_from_bytes(processed.read_bytes() if processed.exists() else b"")
    named = handover.parts_in(message)
    # An earlier boot, with other public parts, may have given a script another number.
    digests = handover.script_digests([*payload, *named])
    if (record := instance / state.SHARED_SCRIPTS_RECORD).exists():
        digests.update(record.read_bytes().split())
    found = []
    for kind, folder in SHARED_SCRIPTS.items():
        names = {order.saved_name(part, 0) for part in named if part.kind == kind}
        for path in filter(Path.is_file, cloud_folder.glob(f"scripts/{folder}/*")):
            if path.name in names or handover.script_digest(path.read_bytes()) in digests:
                found.append(path)
    return found


def _clean_pickle(path: Path) -> None:
    """Take the payload out of the pickle. With no pickle, hotplug removes the instance's link."""
    if not path.exists():
        return
    try:
        datasource = pickle.loads(path.read_bytes())
        datasource.drop_user_data()
        cleaned = pickle.dumps(datasource)
    except Exception as error:
        raise Failure(
            f"cannot clean {path}: {type(error).__name__}",
            "Run ec2secrets with cloud-init's own Python, or reboot and try again",
            "damaged-state",
        ) from None
    files.replace(path, cleaned, mode=0o400)


def _clean_run_folder(folder: Path) -> None:
    (folder / "combined-cloud-config.json").unlink(missing_ok=True)
    path = folder / "instance-data-sensitive.json"
    if path.exists():
        data = json.loads(path.read_bytes())
        for name in data.keys() & {"merged_cfg", "merged_system_cfg", "system_info"}:
            data[name] = {}  # after a reboot these have the payload's cloud-config in them
        files.replace(path, json.dumps(data, indent=1).encode(), sync=False)
