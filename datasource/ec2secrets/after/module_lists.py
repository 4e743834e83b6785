"""cloud-init's three lists of modules, and the entries that must stop once a payload is gone."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Callable

from .. import files

NAMES = ("cloud_init_modules", "cloud_config_modules", "cloud_final_modules")
# These do nothing unless user-data asks, or read only kept keys.
_SAFE = re.compile(
    "bootcmd|runcmd|scripts|write_files|hostname|etc_hosts|growpart|resizefs"
    "|disable_ec2_metadata|final_message"
)
# These are often run always, for instance storage. They stay if the payload has none of their keys.
_KEYS = {
    "disk_setup": ("disk_setup", "fs_setup", "device_aliases"),
    "mounts": ("mounts", "swap", "mount_default_fields"),
}
Lists = dict[str, list[Any]]


def in_force(image_config: Mapping[str, Any], user_config: Mapping[str, Any]) -> Lists:
    """The lists that cloud-init goes by. One in user-data replaces the image's."""
    merged = {**image_config, **user_config}
    return {name: merged[name] for name in NAMES if isinstance(merged.get(name), list)}


def applying_defaults(lists: Lists, payload_may_set: Callable[[str], bool]) -> list[str]:
    """The modules that would apply the image's defaults on every boot, without the payload's keys.

    `[ssh, always]` would make new host keys, and `[users_groups, always]` the default user.
    """
    parsed = [_parse(entry) for entries in lists.values() for entry in entries]
    always = [module for module, frequency in parsed if frequency == "always"]
    unaffected = [module for module in _KEYS if not any(map(payload_may_set, _KEYS[module]))]
    return [module for module in always if not _SAFE.search(module) and module not in unaffected]


def without(lists: Lists, modules: list[str]) -> Lists:
    """Each list that runs one of the modules always, without that entry."""
    unwanted = [(module, "always") for module in modules]
    kept = {name: [each for each in lists[name] if _parse(each) not in unwanted] for name in lists}
    return {name: entries for name, entries in kept.items() if entries != lists[name]}


def record_as_run(instance: Path, modules: list[str]) -> None:
    """Create the semaphores that `always` does not, since a failed boot has lists of its own."""
    for module in modules:
        (instance / "sem").mkdir(exist_ok=True)
        files.replace(instance / f"sem/config_{module}", mode=0o644)


def writes_boot_finished(lists: Lists) -> bool:
    """Whether every boot that runs to its end writes the file `boot-finished`."""
    final = [_parse(entry) for entry in lists.get("cloud_final_modules", [])]
    return ("final_message", "") in final or ("final_message", "always") in final


def _parse(entry: Any) -> tuple[str, str]:
    """A module's name and any frequency, from the three forms that an entry may have."""
    if isinstance(entry, dict):
        entry = [entry.get("name"), entry.get("frequency", "")]
    name, frequency, *_ = [*entry, "", ""] if isinstance(entry, list) else [entry, ""]
    return re.sub(r"\W", "_", str(name).strip()).removeprefix("cc_"), str(frequency).strip()
