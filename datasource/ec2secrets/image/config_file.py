"""99_ec2secrets.cfg. Someone may have written it by hand, so what else it holds is kept."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import yaml

from ..errors import Failure
from .changes import File
from .selection import ETC, is_template, selects

PATH = ETC / "cloud.cfg.d/99_ec2secrets.cfg"
_LISTS = ("datasource_pkg_list", "datasource_list")
_HEADER = "# Written by `ec2secrets enable`. ds-identify needs datasource_list on one line.\n"


def read() -> dict[str, Any]:
    remedy = "Correct it, or replace it with `ec2secrets enable --reset`"
    try:
        content = PATH.read_bytes()
        config = yaml.safe_load(content) or {}
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise Failure(f"cannot read {PATH}: {error.strerror}", remedy, "cannot-read") from None
    except (yaml.YAMLError, ValueError):  # whose text would quote the file, and perhaps a password
        raise Failure(f"{PATH} is not valid YAML", remedy, "bad-image") from None
    if is_template(content):
        raise Failure(f"{PATH} is a template, which cannot be rewritten", remedy, "bad-image")
    section = config
    for key in ("datasource", "Ec2Secrets"):
        if isinstance(section, dict):
            section = section.get(key) or {}
    if not isinstance(section, dict):
        raise Failure(f"{PATH} does not hold its settings as a mapping", remedy, "bad-image")
    return dict(config)


def settings_in(config: Mapping[str, Any]) -> dict[str, Any]:
    sections = config.get("datasource")
    section = sections.get("Ec2Secrets") if isinstance(sections, dict) else None
    return dict(section) if isinstance(section, dict) else {}


def has_password(settings: Mapping[str, Any]) -> bool:
    return "@" in str(settings.get("https_proxy"))


def enabled(config: Mapping[str, Any], settings: Mapping[str, Any]) -> File:
    """The file that selects the datasource, with these settings in place of those in `config`."""
    packages = ["ec2secrets", *_other_packages(config)]
    names = config.get("datasource_list")
    if not selects(names):
        names = ["Ec2Secrets"]
    text = _HEADER + _one_line("datasource_pkg_list", packages)
    text += _one_line("datasource_list", names)

    rest = _not_ours(config)
    mode = _present_mode() if rest else 0o644
    if settings:
        rest["datasource"] = {**rest.get("datasource", {}), "Ec2Secrets": dict(settings)}
    if rest:
        text += _dump(rest)
    return File(text.encode(), 0o600 if has_password(settings) else mode)


def disabled(config: Mapping[str, Any]) -> File | None:
    """The file with only what the user put in it, or None if that is nothing."""
    text = ""
    if packages := _other_packages(config):
        text += _one_line("datasource_pkg_list", packages)
    if names := _stock_names(config):
        text += _one_line("datasource_list", names)
    if rest := _not_ours(config):
        text += _dump(rest)
    return File(text.encode(), _present_mode()) if text else None


def _other_packages(config: Mapping[str, Any]) -> list[Any]:
    packages = config.get("datasource_pkg_list")
    if not isinstance(packages, list):
        return []
    return [package for package in packages if package != "ec2secrets"]


def _stock_names(config: Mapping[str, Any]) -> list[Any]:
    """The user's own datasource_list. Ec2 takes our place: [ None ] alone would lose the cloud."""
    names = config.get("datasource_list")
    if not isinstance(names, list) or names == ["Ec2Secrets"]:
        return []
    if "Ec2" in names:
        return [name for name in names if name != "Ec2Secrets"]
    return ["Ec2" if name == "Ec2Secrets" else name for name in names]


def _not_ours(config: Mapping[str, Any]) -> dict[str, Any]:
    rest = {key: value for key, value in config.items() if key not in _LISTS}
    sections = dict(rest.pop("datasource", None) or {})
    sections.pop("Ec2Secrets", None)
    if sections:
        rest["datasource"] = sections
    return rest


def _present_mode() -> int:
    """The file's mode. What is not ours may be a secret, so it stays as private as it was."""
    return PATH.stat().st_mode & 0o777


def _one_line(key: str, names: Any) -> str:
    flow = yaml.safe_dump(names, default_flow_style=True, width=sys.maxsize)
    return f"{key}: [ {flow.strip()[1:-1]} ]\n"


def _dump(config: Mapping[str, Any]) -> str:
    return yaml.safe_dump(config, sort_keys=False, width=sys.maxsize)
