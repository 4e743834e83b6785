"""Undo enable, so that the image boots with stock cloud-init."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from .. import report
from ..errors import Failure
from . import changes, config_file, instance, selection, systemd_files
from .changes import Entry, File

_IDENTIFIED = Path("/run/cloud-init/cloud.cfg")  # what ds-identify chose for this boot
_LIST = re.compile(rb"(?m)^datasource(?:_pkg)?_list\b.*(?:\n[ \t-].*)*")  # with all of its lines


def run() -> dict[Path, Entry]:
    """Returns what was changed."""
    _refuse_another_selection()
    wanted = {config_file.PATH: _remaining_config(), **systemd_files.disabled(), **_caches()}
    with changes.applied(wanted) as changed:
        return changed


def warnings() -> Iterator[str]:
    """What this machine will go without."""
    this_boot = report.read()
    if this_boot.prefix or instance.has_saved_payload():
        yield (
            "this node was launched from a stub, which stock cloud-init cannot read, so its later "
            "boots will report a failure. Any saved state is kept, and `ec2secrets enable` puts "
            "it to use again."
        )
    if this_boot.undeleted:
        yield (
            f"{this_boot.undeleted} chunks of {this_boot.prefix} are still in the store, and no "
            "later boot will delete them. Use `ec2secrets delete --prefix`."
        )
    if this_boot.files:
        yield "later boots will not fetch the secrets that this node's user-data references."


def _refuse_another_selection() -> None:
    """Refuse if another file selects us. Without the package, there would be no datasource."""
    for path in (*selection.config_files(), selection.ETC / "ds-identify.cfg"):
        if path != config_file.PATH and _names_us(path):
            raise Failure(
                f"{path} selects ec2secrets too, so nothing was changed",
                "Take ec2secrets out of that file, and try again",
                "bad-image",
            )


def _names_us(path: Path) -> bool:
    try:
        config = dict(yaml.safe_load(path.read_bytes()))
    except yaml.YAMLError:  # cloud-init may still read it, as a template
        text = re.sub(rb"#.*", b"", path.read_bytes())
        return any(b"ec2secrets" in found.lower() for found in _LIST.findall(text))
    except (OSError, TypeError, ValueError):
        return False
    for key in ("datasource_list", "datasource_pkg_list", "datasource"):
        names = config[key] if isinstance(config.get(key), list) else [config.get(key)]
        if "Ec2Secrets" in names or "ec2secrets" in names:
            return True
    return False


def _remaining_config() -> Entry:
    try:
        return config_file.disabled(config_file.read())
    except Failure:  # a damaged file must not keep the package from being removed
        return None


def _caches() -> dict[Path, Entry]:
    """Changes to cloud-init's caches, without which it would look for our pickled datasource."""
    wanted: dict[Path, Entry] = {}
    for path in instance.CLOUD.glob("instances/*/obj.pkl"):
        if instance.is_our_pickle(path):
            wanted[path] = None
    if _IDENTIFIED.is_file():  # with no pickle, a hotplug event looks for this datasource
        wanted[_IDENTIFIED] = File(_IDENTIFIED.read_bytes().replace(b"Ec2Secrets", b"Ec2"))
    return wanted
