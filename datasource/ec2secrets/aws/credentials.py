"""The instance role's credentials, from the metadata service and nowhere else."""

from __future__ import annotations

import json
import re
import threading
from typing import NamedTuple

from ..errors import Transient
from .metadata import Metadata

_ROLES = "meta-data/iam/security-credentials/"


class Keys(NamedTuple):
    access_key: str
    secret_key: str
    token: str

    def __repr__(self) -> str:
        return "Keys(...)"


class Credentials:
    def __init__(self, metadata_address: str) -> None:
        self._metadata = Metadata(metadata_address)
        self._lock = threading.Lock()
        self.transport = self._metadata.transport
        self.keys: Keys | None = None  # set to None to have them fetched again

    def get(self) -> Keys:
        with self._lock:
            keys = self.keys or self._fetch()
            self.keys = keys
            return keys

    def _fetch(self) -> Keys:
        session = self._metadata.open_session()
        try:
            role = self._read(_ROLES, session).split()[0]
            found = json.loads(self._read(_ROLES + role, session))
            keys = Keys(found["AccessKeyId"], found["SecretAccessKey"], found["Token"])
            if all(re.fullmatch("[!-~]+", key) for key in keys):  # they go into headers
                return keys
        except (ValueError, LookupError, TypeError):
            pass
        raise _no_role_error("its reply holds none")

    def _read(self, path: str, session: dict[str, str]) -> str:
        body = self._metadata.get(path, session)
        if body is None:
            raise _no_role_error("HTTP 404")
        return body.decode()


def _no_role_error(detail: str) -> Transient:
    return Transient(
        f"the metadata service has no credentials for an instance role: {detail}",
        "Attach an instance profile whose role EC2 may assume",
    )
