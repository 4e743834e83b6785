"""A node's calls to a store: get a chunk, delete a chunk, and read a referenced value.

A store is Secrets Manager or SSM Parameter Store. A chunk is one piece of the stored user-data.
"""

from __future__ import annotations

import base64
import contextlib
import json
import ssl
import time
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Callable

from ..errors import Failure
from ..settings import Settings
from . import endpoints, refusals
from .metadata import Metadata
from .retry import Batch, Deadline, in_background
from .signing import load_signer
from .stores import Chunk, Store, Value, parameter_value
from .transport import Transport, proxy_for, tls_context, unreachable_remedy

if TYPE_CHECKING:
    from .roles import AssumedRole, Roles

_CONTENT_TYPE = "application/x-amz-json-1.1"
_PARAMETERS_PER_PAGE = 10  # the most that SSM allows


class Session:
    """What the calls of one boot or command share: settings, credentials, CAs and a deadline.

    Nothing is loaded until the first call to client(). So a boot that calls no store does not
    import botocore, and cannot fail because of a wrong setting.
    """

    def __init__(self, read_settings: Callable[[], Settings], metadata_address: str) -> None:
        self.metadata = Metadata(metadata_address)
        self.retries = 0
        self._read_settings = read_settings
        self._started = time.monotonic()
        self._clients: dict[tuple[object, ...], Client] = {}
        self._roles: Roles | None = None

    @cached_property
    def settings(self) -> Settings:
        return self._read_settings()

    @cached_property
    def context(self) -> ssl.SSLContext:
        """The TLS context that all clients share.

        The first use also does the other slow steps before a call. The CAs and the role's
        credentials load on other threads while this one imports botocore.
        """
        ca_bundle = self.settings.ca_bundle
        in_background(self.metadata.role_keys)  # if this fails, the first call tries again
        context = in_background(lambda: tls_context(ca_bundle))
        load_signer()
        return context.result()

    def role(self, arn: str, session_name: str, sts_region: str) -> AssumedRole:
        """Return another role, for client(). Only one thread may call this."""
        if self._roles is None:
            from .roles import Roles  # here, so that only a node with role= loads it

            self._roles = Roles(self.metadata, self.settings, self.context)
        return self._roles.get(arn, session_name, sts_region)

    def client(
        self,
        store: Store,
        region: str,
        stub_endpoint: str | None = None,
        role: AssumedRole | None = None,
    ) -> Client:
        """Return the client for a store and region. With no `role`, it calls as the instance's.

        Threads may share a client, but only one thread may make the call that creates it.
        """
        url = endpoints.endpoint(store, region, self.settings, stub_endpoint)
        key = (store.name, region, url, role)
        if key not in self._clients:
            self._clients[key] = Client(self, store, region, url, role)
        return self._clients[key]

    def fetch_deadline(self) -> Deadline:
        """Return the deadline for all fetches, which counts from the start of the session."""
        return Deadline(self._started, self.settings.deadline_seconds)

    def run(self, batch: Batch[Any], deadline: Deadline, no_answer: Callable[[], Failure]) -> None:
        """Run a batch, and add its retries to the session's count."""
        try:
            batch.run(deadline, no_answer)
        finally:
            self.retries += batch.retries

    def close(self) -> None:
        self.metadata.transport.close()
        if self._roles:
            self._roles.close()
        for client in self._clients.values():
            client.transport.close()


class Client:
    """Calls to one store in one region. Each method makes one attempt; retry.Batch retries."""

    def __init__(
        self, session: Session, store: Store, region: str, url: str, role: AssumedRole | None
    ) -> None:
        self._caller = role or session.metadata
        self._is_assumed = role is not None
        self._store = store
        self._region = region
        self._url = url
        remedy = unreachable_remedy(store.name, region)
        proxy = proxy_for(url, session.settings.https_proxy)
        self.transport = Transport(url, remedy, session.context, proxy)
        self._sign = load_signer()

    def get_chunk(self, name: str, version_id: str | None = None) -> Chunk:
        with self._translate_errors(self._store.get_action, name, refusals.CHUNK_REMEDIES):
            return self._store.get_chunk(self._call, name, version_id)

    def read_value(self, name: str, stage: str | None, owner: str | None = None) -> Value:
        """Read the secret or parameter that a reference names.

        `owner` is the instance's id, if the value is for this instance alone.
        """
        remedies = refusals.REFERENCE_REMEDIES
        with self._translate_errors(self._store.get_action, name, remedies, owner):
            return self._store.read_value(self._call, name, stage)

    def read_page(self, path: str, token: str) -> tuple[dict[str, Value], str | None]:
        """Return one page of the parameters below a path, and the token of the next page.

        The first page's token is "". After the last page, it is None. A page may be empty.
        """
        request = {
            "Path": path,
            "Recursive": True,
            "WithDecryption": True,
            "MaxResults": _PARAMETERS_PER_PAGE,
        }
        if token:
            request["NextToken"] = token
        with self._translate_errors("GetParametersByPath", path, refusals.REFERENCE_REMEDIES):
            reply = self._call("GetParametersByPath", **request)
            page = {each["Name"]: parameter_value(each) for each in reply["Parameters"]}
            return page, reply.get("NextToken") or None

    def delete_chunk(self, name: str, arn: str | None) -> None:
        """Delete a chunk, by its ARN if there is one. It is not an error if it is already gone."""
        with self._translate_errors(self._store.delete_action, name, refusals.CHUNK_REMEDIES):
            try:
                self._store.delete(self._call, arn or name)
            except refusals.Refusal as refusal:
                if refusal.aws_code != self._store.not_found:
                    raise

    def no_answer_error(self) -> Failure:
        """Return a timeout error for the store, or for the host whose keys are awaited."""
        transport = self._caller.awaited() or self.transport
        return transport.no_answer_error()

    def _call(self, operation: str, **parameters: Any) -> dict[str, Any]:
        """Sign and send one API call, and return the parsed reply."""
        body = json.dumps(parameters).encode()
        keys = self._caller.role_keys()
        target = f"{self._store.target_prefix}.{operation}"
        headers = {"content-type": _CONTENT_TYPE, "x-amz-target": target}
        headers = self._sign(self._store.name, self._region, self._url, keys, headers, body)
        reply = self.transport.send("POST", "/", headers, body)
        if reply.status != 200:
            raise refusals.Refusal(reply.status, reply.body)
        fields = dict(json.loads(reply.body))
        if "SecretBinary" in fields:
            fields["SecretBinary"] = base64.b64decode(fields["SecretBinary"])
        return fields

    @contextlib.contextmanager
    def _translate_errors(
        self, operation: str, name: str, remedies: dict[str, str], owner: str | None = None
    ) -> Iterator[None]:
        """Convert an error reply or a malformed reply, within the block, to a Failure."""
        try:
            yield
        except (LookupError, TypeError, ValueError):
            raise self.transport.no_answer_error(f"the reply for {name} was malformed") from None
        except refusals.Refusal as refusal:
            action = f"{self._store.name}:{operation}"
            subject = f"{name} in {self._region}"
            failure = refusals.explain(refusal, self._caller.role, action, subject, remedies)
            if self._is_assumed:
                refusals.blame_assumed_role(failure)
            if owner:
                refusals.name_owners_tag(failure, owner)
            self._caller.note_refusal(failure.code)
            raise failure from None
