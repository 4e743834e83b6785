"""Remove the copies of user-data that cloud-init keeps on a node, for `ec2secrets forget`.

Copies of the public parts are removed along with the payload's, since each boot writes them again.
In this module, `instance` is a folder in /var/lib/cloud/instances. docs/security.md lists the
copies.
"""

from __future__ import annotations

import email
import json
import os
import pickle
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import files, paths
from ..errors import Failure
from ..node import handover
from ..stubs import finding
from ..userdata.parts import EXPANDING, SHARED_SCRIPTS, Part
from . import later_boots, module_lists, saved_payload

# The end of paths.SECRETS. An #include may reach that folder through /run or /var/run.
_SECRETS_FOLDER = b"/ec2secrets/secrets/"
# After a reboot, these keys of cloud-init's instance data contain the payload's cloud-config.
_INSTANCE_DATA_KEYS = ("merged_cfg", "merged_system_cfg", "system_info")


def includes_of_secrets(instance: Path) -> list[Part]:
    """Return the last boot's #include and archive parts that name a referenced secret's file.

    cloud-init copies an included file as it does any user-data, so that secret is now on disk.
    """
    path = instance / "user-data.txt"
    if not path.exists():
        return []
    try:
        parts = finding.parts_of(path.read_bytes())
    except Failure:  # that boot failed on this user-data too, so it included nothing
        return []
    return [part for part in parts if part.kind in EXPANDING and _SECRETS_FOLDER in part.body]


def module_lists_of_last_boot(instance: Path) -> module_lists.Lists:
    """Return the lists of cloud-init modules that the instance's last boot ran."""
    pickle_path = instance / "obj.pkl"
    image_config = {}
    if pickle_path.exists():
        image_config = _load_datasource_without_user_data(pickle_path).sys_cfg
    return module_lists.in_effect(image_config, later_boots.kept_config(instance))


def remove(cloud_folder: Path, instance: Path, payload: Sequence[Part], is_current: bool) -> None:
    """Remove one instance's copies. If this is interrupted, it can safely be run again.

    `is_current` is false for the folder of an earlier instance that booted from the same disk.
    """
    if is_current:
        _clean_pickle(instance / "obj.pkl")
        _clean_run_folder(paths.CLOUD_INIT_STATUS.parent)
    else:
        files.remove([instance / "obj.pkl"])

    # The next boot's local stage reads the host name and the network settings from this file.
    kept_config = later_boots.kept_config(instance)
    files.replace(instance / "cloud-config.txt", later_boots.as_cloud_config(kept_config))

    files.remove(_shared_scripts_from_user_data(cloud_folder, instance, payload))
    (instance / paths.SHARED_SCRIPTS_RECORD).unlink(missing_ok=True)

    # cloud-init writes the runcmd script only once, but public user-data may run it on every boot.
    keep_runcmd = is_current and not saved_payload.may_write_runcmd_script(payload)
    _remove_scripts_and_handlers(instance, keep_runcmd)

    # These are emptied and not deleted, because `cloud-init query` fails without user-data.txt.
    for name in ("user-data.txt", "user-data.txt.i"):
        files.replace(instance / name, b"")


def _remove_scripts_and_handlers(instance: Path, keep_runcmd: bool) -> None:
    kept = [instance / "scripts/runcmd"] if keep_runcmd else []
    for pattern in ("scripts/*", "boothooks/*", "handlers/**/*"):
        found = [path for path in instance.glob(pattern) if path.is_file()]
        files.remove([path for path in found if path not in kept])


def _shared_scripts_from_user_data(
    cloud_folder: Path, instance: Path, payload: Sequence[Part]
) -> list[Path]:
    """Return the scripts in /var/lib/cloud/scripts that came from user-data.

    The image's own scripts are in the same folders, so a script must match in name and in text.
    """
    entries = _shared_script_entries(instance)
    payload_digests = {
        handover.script_digest(part.body) for part in payload if part.kind in SHARED_SCRIPTS
    }

    found = []
    for folder in SHARED_SCRIPTS.values():
        for path in cloud_folder.glob(f"scripts/{folder}/*"):
            if not path.is_file():
                continue
            digest = handover.script_digest(path.read_bytes())
            entry = os.fsencode(f"{folder}/{path.name}:") + digest
            is_recorded = entry in entries or digest in entries  # 0.2.0 recorded only the digest
            # 0.1.0 recorded nothing, and an earlier boot may have given a part another number.
            is_renumbered = digest in payload_digests and re.match(r"part-\d{3}", path.name)
            if is_recorded or is_renumbered:
                found.append(path)
    return found


def _shared_script_entries(instance: Path) -> set[bytes]:
    """Return FOLDER/NAME:DIGEST for each script that a boot wrote in /var/lib/cloud/scripts."""
    # This file has the last boot's parts, as cloud-init named them. Public scripts are included:
    # the next boot writes them again, perhaps under another number.
    processed = instance / "user-data.txt.i"
    message = email.message_from_bytes(processed.read_bytes() if processed.exists() else b"")
    entries = handover.script_entries(handover.parts_in(message))

    record = instance / paths.SHARED_SCRIPTS_RECORD  # written by earlier boots
    if record.exists():
        entries.update(record.read_bytes().split())
    return entries


def _clean_pickle(path: Path) -> None:
    """Rewrite cloud-init's pickled datasource without the user-data.

    The pickle cannot just be deleted: a hotplug event would then remove /var/lib/cloud/instance.
    """
    if path.exists():
        datasource = _load_datasource_without_user_data(path)
        files.replace(path, pickle.dumps(datasource), mode=0o400)


def _load_datasource_without_user_data(path: Path) -> Any:
    """Load cloud-init's pickled datasource, and leave only the image's configuration in it."""
    try:
        from ..DataSourceEc2Secrets import DataSourceEc2Secrets  # here, since it needs cloud-init

        datasource = pickle.loads(path.read_bytes())
        # On a stock image the object is of cloud-init's own Ec2 class, and has to stay so.
        DataSourceEc2Secrets.drop_user_data(datasource)
    except Exception as error:
        raise Failure(
            f"cannot clean {path}: {type(error).__name__}",
            "Run ec2secrets with cloud-init's own Python, or reboot and try again",
            "damaged-state",
        ) from None
    return datasource


def _clean_run_folder(folder: Path) -> None:
    """Remove the payload's cloud-config from the files in /run/cloud-init."""
    (folder / "combined-cloud-config.json").unlink(missing_ok=True)
    path = folder / "instance-data-sensitive.json"
    if not path.exists():
        return
    instance_data = json.loads(path.read_bytes())
    for key in _INSTANCE_DATA_KEYS:
        if key in instance_data:
            instance_data[key] = {}
    files.replace(path, json.dumps(instance_data, indent=1).encode(), sync=False)
