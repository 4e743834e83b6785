"""The node's two calls to a store, and what each refusal means."""

from __future__ import annotations

import gc
import re
from typing import Any

from ..errors import Failure, Transient
from ..settings import Settings
from ..stubs.pointer import Pointer
from .retry import in_background
from .role import Role
from .stores import STORES
from .transport import Transport, proxy_for, trust


class _Refused(Exception):
    """The store answered with an error code."""


class Client:
    """Safe to share between threads."""

    def __init__(self, pointer: Pointer, settings: Settings, metadata_address: str) -> None:
        self._pointer = pointer
        self._store = STORES[pointer.store]
        self._role = Role(metadata_address)
        # The keys and the CAs arrive on other threads while botocore loads.
        in_background(self._role.get)  # if this fails, the first call meets the fault itself
        context = in_background(lambda: trust(settings.ca_bundle))
        # Loading makes many objects and no garbage, so collecting meanwhile is wasted time.
        collecting = gc.isenabled()
        gc.disable()
        try:
            from . import protocol

            url = protocol.endpoint(self._store, pointer.region, settings, pointer.endpoint)
            self._protocol = protocol.Protocol(self._store, pointer.region, url)
        except ImportError:
            raise Failure(
                "cloud-init's Python cannot import botocore", "Install python3-boto3 in the image"
            ) from None
        finally:
            if collecting:
                gc.enable()
        self._transport = Transport(
            url,
            f"Give the subnet a VPC endpoint for {self._store.name} or a route out, or set a proxy "
            "in https_proxy",
            context.result(),
            proxy_for(url, settings.https_proxy),
        )

    def get(self, number: int) -> bytes:
        name = self._pointer.chunk_name(number)
        try:
            return self._store.get(self._call, name)
        except KeyError:
            raise self._transport.silence(f"the reply for {name} holds no chunk") from None
        except _Refused as refusal:
            raise self._explain(str(refusal), self._store.get_action, name) from None

    def delete(self, number: int) -> None:
        name = self._pointer.chunk_name(number)
        try:
            self._store.delete(self._call, name)
        except _Refused as refusal:
            if str(refusal) != self._store.not_found:
                raise self._explain(str(refusal), self._store.delete_action, name) from None

    def silence(self) -> Failure:
        """Who it is that has not answered yet."""
        return (self._transport if self._role.keys else self._role.transport).silence()

    def close(self) -> None:
        self._transport.close()
        self._role.transport.close()

    def _call(self, operation: str, **parameters: Any) -> dict[str, Any]:
        headers, body = self._protocol.request(operation, parameters, self._role.get())
        reply = self._transport.send("POST", "/", headers, body)
        try:
            parsed = self._protocol.parse(operation, reply)
        except Exception:
            raise self._transport.silence("the reply was malformed") from None
        if reply.status == 200:
            return parsed
        # The code alone is shown. The message that comes with it can quote a session token.
        code = str(parsed.get("Error", {}).get("Code"))
        is_code = re.fullmatch("[A-Za-z]{5,60}", code)
        raise _Refused(code if is_code else f"HTTP {reply.status}")

    def _explain(self, code: str, operation: str, name: str) -> Failure:
        action = f"{self._store.name}:{operation}"
        cause = f"{action} on {name} in {self._pointer.region} failed: {code}"
        if code in (self._store.not_found, "InvalidRequestException"):
            remedy = "Check that the chunk exists there, and that no other instance used this stub"
        elif re.search("AccessDenied|Token|Client|Signature|HTTP 403", code):
            self._role.keys = None  # the role may have been replaced, or its keys expired
            remedy = f"Allow the instance role {action} on it, in IAM and any VPC endpoint policy"
            if operation == self._store.get_action:
                remedy += ", and kms:Decrypt if it has a key of its own"
        elif re.search("Decryption|Key", code):
            remedy = "Enable the chunk's KMS key, and allow the instance role kms:Decrypt on it"
        elif re.search("Throttl|TooMany|Exceeded|HTTP 429", code):
            remedy = "Start fewer nodes at once, or raise the store's quota"
        elif code == "ValidationException":
            return Failure(cause, "Check that the stub's prefix is a valid name in this store")
        else:
            remedy = "Check the service's health and the endpoint, then reboot to try again"
        return Transient(cause, remedy)
