"""The node's calls to a store: get a chunk, delete a chunk, and read a referenced value."""

from __future__ import annotations

import base64
import contextlib
import gc
import json
import re
from collections.abc import Iterator
from typing import Any

from ..errors import Failure
from ..settings import Settings
from . import endpoints, refusals
from .credentials import Credentials
from .retry import in_background
from .stores import Store
from .transport import Reply, Transport, proxy_for, tls_context


class _Refused(Exception):
    """The store answered with this error code."""


class Session:
    """What all of a boot's calls share: the role's keys, the trusted CAs, and botocore."""

    def __init__(self, settings: Settings, metadata_address: str) -> None:
        self.settings = settings
        self.credentials = Credentials(metadata_address)
        self._clients: dict[tuple[str, str, str | None], Client] = {}
        # The keys and the CAs arrive on other threads while botocore loads.
        in_background(self.credentials.get)  # if this fails, the first call meets the fault itself
        context = in_background(lambda: tls_context(settings.ca_bundle))
        try:
            with _no_garbage_collection():
                from .signing import signed_request
        except ImportError:
            raise Failure(
                "cloud-init's Python cannot import botocore", "Install python3-boto3 in the image"
            ) from None
        self.sign = signed_request
        self.context = context.result()

    def client(self, store: Store, region: str, stub_endpoint: str | None = None) -> Client:
        """Call this on one thread only. The client that it returns is safe to share."""
        key = (store.name, region, stub_endpoint)
        if key not in self._clients:
            url = endpoints.endpoint(store, region, self.settings, stub_endpoint)
            self._clients[key] = Client(self, store, region, url)
        return self._clients[key]

    def close(self) -> None:
        self.credentials.transport.close()
        for client in self._clients.values():
            client.transport.close()


class Client:
    def __init__(self, session: Session, store: Store, region: str, url: str) -> None:
        self._session = session
        self._store = store
        self._region = region
        self._url = url
        remedy = (
            f"Give the subnet a VPC endpoint for {store.name} or a route out, or set a proxy in "
            "https_proxy"
        )
        proxy = proxy_for(url, session.settings.https_proxy)
        self.transport = Transport(url, remedy, session.context, proxy)

    def get_chunk(self, name: str) -> bytes:
        with self._explained(self._store.get_action, name, refusals.CHUNK_REMEDIES):
            return self._store.get(self._call, name)

    def get_value(self, name: str, stage: str | None) -> bytes:
        with self._explained(self._store.get_action, name, refusals.REFERENCE_REMEDIES):
            return self._store.get_value(self._call, name, stage)

    def delete_chunk(self, name: str) -> None:
        with self._explained(self._store.delete_action, name, refusals.DELETION_REMEDIES):
            try:
                self._store.delete(self._call, name)
            except _Refused as refusal:
                if str(refusal) != self._store.not_found:
                    raise

    def no_answer_error(self) -> Failure:
        """Name whoever has not answered yet: the metadata service, or the store."""
        credentials = self._session.credentials
        transport = self.transport if credentials.keys else credentials.transport
        return transport.no_answer_error()

    def _call(self, operation: str, **parameters: Any) -> dict[str, Any]:
        keys = self._session.credentials.get()
        headers, body = self._session.sign(
            self._store, self._region, self._url, keys, operation, parameters
        )
        reply = self.transport.send("POST", "/", headers, body)
        if reply.status != 200:
            raise _Refused(_error_code(reply))
        fields = _fields(reply)
        for name in fields.keys() & self._store.binary_fields:
            fields[name] = base64.b64decode(fields[name])
        return fields

    @contextlib.contextmanager
    def _explained(self, operation: str, name: str, remedies: dict[str, str]) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError):
            raise self.transport.no_answer_error(f"the reply for {name} was malformed") from None
        except _Refused as refusal:
            code = str(refusal)
            if refusals.needs_new_keys(code):
                self._session.credentials.keys = None
            action = f"{self._store.name}:{operation}"
            raise refusals.explain(code, action, f"{name} in {self._region}", remedies) from None


def _fields(reply: Reply) -> dict[str, Any]:
    try:
        return dict(json.loads(reply.body))
    except (TypeError, ValueError):
        return {}


def _error_code(reply: Reply) -> str:
    """Only the code is ever shown. The message that comes with it can quote a session token."""
    fields = _fields(reply)
    message = str(fields.get("message") or fields.get("Message"))
    if message.startswith(("Signature expired", "Signature not yet current")):
        return refusals.SIGNATURE_EXPIRED
    code = str(fields.get("__type")).rpartition("#")[2]
    return code if re.fullmatch("[A-Za-z]{5,60}", code) else f"HTTP {reply.status}"


@contextlib.contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Loading makes many objects and no garbage, so collecting meanwhile is wasted time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
