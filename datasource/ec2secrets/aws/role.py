"""The instance role's credentials, from the metadata service (IMDSv2) and nowhere else."""

from __future__ import annotations

import json
import re
import threading
from typing import NamedTuple

from ..errors import Transient
from .transport import Transport

_ROLES = "/latest/meta-data/iam/security-credentials/"


class Keys(NamedTuple):
    access_key: str
    secret_key: str
    token: str


class Role:
    def __init__(self, metadata_address: str) -> None:
        self.transport = Transport(metadata_address, "Check the instance's metadata options")
        self.keys: Keys | None = None  # set to None to have them fetched again
        self._lock = threading.Lock()

    def get(self) -> Keys:
        with self._lock:
            keys = self.keys = self.keys or self._fetch()
            return keys

    def _fetch(self) -> Keys:
        try:
            lifetime = {"X-aws-ec2-metadata-token-ttl-seconds": "60"}
            session = {"X-aws-ec2-metadata-token": self._ask("PUT", "/latest/api/token", lifetime)}
            name = self._ask("GET", _ROLES, session).split()[0]
            found = json.loads(self._ask("GET", _ROLES + name, session))
            keys = Keys(found["AccessKeyId"], found["SecretAccessKey"], found["Token"])
            if all(re.fullmatch("[!-~]+", key) for key in keys):
                return keys
        except (ValueError, LookupError, TypeError):
            pass
        raise _no_role("its reply holds none")

    def _ask(self, method: str, path: str, headers: dict[str, str]) -> str:
        reply = self.transport.send(method, path, headers)
        if reply.status != 200:
            raise _no_role(f"HTTP {reply.status}")
        return reply.body.decode()


def _no_role(detail: str) -> Transient:
    return Transient(
        f"the metadata service has no credentials for an instance role: {detail}",
        "Attach an instance profile whose role EC2 may assume",
    )
