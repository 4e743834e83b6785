"""What a boot needs from cloud-init, as plain values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from email.message import Message
from pathlib import Path
from typing import Any, Callable


@dataclass
class Host:
    user_data: bytes = field(repr=False)
    may_have_missed_user_data: bool
    instance_id: str
    region: str
    metadata_address: str
    cloud_folder: Path  # /var/lib/cloud
    instance_folder: Path
    read_config: Callable[[], Mapping[str, Any]]
    # cloud-init's own reading of user-data, with any #include fetched. None is the instance's own.
    expand: Callable[[bytes | None], Message]
