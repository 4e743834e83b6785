"""What `ec2secrets doctor` notes without failing, since a sound image may be meant that way."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..node.delivery import is_finishing_unit_enabled
from . import config_file, instance
from .systemd_files import FINISHING_NAME, is_finishing_unit_masked


def about(configs: Mapping[Path, Mapping[str, Any]], templates: list[Path]) -> Iterator[str]:
    """`configs` is in rising order of precedence. `templates` could not be parsed."""
    for path in templates:
        yield f"{path} is a template, so what it selects and sets was not checked"
    yield from _overridden(configs)
    if instance.keeps_another_datasource():
        yield (
            "manual_cache_clean makes cloud-init keep this machine's earlier datasource, "
            "so ec2secrets will not run until `cloud-init clean`"
        )
    if is_finishing_unit_masked():
        yield f"{FINISHING_NAME} is masked"
    elif not is_finishing_unit_enabled():
        yield f"{FINISHING_NAME} is not enabled; `ec2secrets enable` adds it"


def _overridden(configs: Mapping[Path, Mapping[str, Any]]) -> Iterator[str]:
    sections = {path: config_file.settings_in(config) for path, config in configs.items()}
    for name, value in sections.get(config_file.PATH, {}).items():
        winner = next(path for path in reversed(sections) if name in sections[path])
        if sections[winner][name] != value:
            yield f"{name} in {config_file.PATH} has no effect, because {winner} overrides it"
