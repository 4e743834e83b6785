"""Requests to the metadata service, in version 2 of its protocol."""

from __future__ import annotations

from ..errors import Transient
from .transport import Transport

_THROTTLED = (429, 503)
_CHECK_OPTIONS = "Check the instance's metadata options"


class Metadata:
    def __init__(self, address: str) -> None:
        self.transport = Transport(address, _CHECK_OPTIONS)

    def open_session(self) -> dict[str, str]:
        """Return the headers that get() needs."""
        lifetime = {"X-aws-ec2-metadata-token-ttl-seconds": "60"}
        reply = self.transport.send("PUT", "/latest/api/token", lifetime)
        if reply.status != 200:
            raise _refusal("a session token", reply.status)
        return {"X-aws-ec2-metadata-token": reply.body.decode("latin-1")}

    def get(self, path: str, session: dict[str, str]) -> bytes | None:
        """None means that there is no such item. Only a 404 says so."""
        reply = self.transport.send("GET", f"/latest/{path}", session)
        if reply.status == 404:
            return None
        if reply.status != 200:
            raise _refusal(path, reply.status)
        return reply.body


def _refusal(subject: str, status: int) -> Transient:
    if status in _THROTTLED:
        return Transient(
            f"the metadata service is throttled, and did not give {subject}: HTTP {status}",
            "Have other programs call it less often while the node boots",
        )
    return Transient(f"the metadata service did not give {subject}: HTTP {status}", _CHECK_OPTIONS)
