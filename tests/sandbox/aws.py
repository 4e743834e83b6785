"""A stand-in for both stores and STS. It adds what moto lacks: signatures, IAM, limits, faults."""

from __future__ import annotations

import base64
import hashlib
import hmac
import json
import re
import time
from typing import NamedTuple

from . import imds, sts
from .backends import JSON, Moto
from .server import Server

NODE_CALLS = {
    "GetSecretValue",
    "DeleteSecret",
    "GetParameter",
    "DeleteParameter",
    "GetParametersByPath",
    "AssumeRole",
}
CODE = "ec2secrets-code/"
STORES = ("secretsmanager", "ssm")
_STATUS = {"InternalServiceError": 500, "ServiceUnavailable": 503}
_REFUSALS = {
    "expired": ("InvalidSignatureException", "Signature expired:"),
    "idle": ("ResourceNotFoundException", "refused"),
}


class Call(NamedTuple):
    operation: str
    name: str
    access_key: str
    region: str
    host: str
    time: float
    address: str  # the name or the ARN, as it was sent


class Aws:
    """`fault(call)` may return an error code, a pair of a code and its message, or one of:

    hang (never answer), reset (close at once), lost (act, then close), truncate (send half),
    slow (trickle the reply), garbage (200, with a body that is not JSON), expired (the signature
    is too old), idle (refuse, and then close the connection as if it had been idle too long).

    The loader's code is kept apart, in `code_calls` and `code_fault`, so that one test can count
    the payload's calls and chunks with the loader or without it.
    """

    def __init__(self, backend=None):
        self.backend = backend or Moto()
        self.calls: list[Call] = []
        self.fault = lambda call: None
        self.code_calls: list[Call] = []
        self.code_fault = lambda call: None
        self.after = lambda call: None  # called when the store has acted, before the reply leaves
        self.latency = 0.0
        self.served: list[bytes] = []  # every chunk stored, for the search for leaks
        self.has_text = False  # whether a value for a reference was stored
        self.region = "us-east-1"
        self.account = "123456789012"  # with `region`, where admin() and its callers act
        self.sessions: dict[str, sts.Session] = {}  # of assumed roles, by access key
        self._servers = [Server(self._answer)]
        self.url = self._servers[0].url

    def listen(self, **where):
        self._servers.append(Server(self._answer, **where))
        return self._servers[-1].url

    def close(self):
        for server in self._servers:
            server.close()

    def admin(self, store, operation, **parameters):
        """Call the backend directly, past the faults and the record of calls."""
        scope = f"admin/20200101/{self.region}/{store}/aws4_request"
        headers = {
            "X-Amz-Target": f"{'AmazonSSM' if store == 'ssm' else store}.{operation}",
            "Content-Type": JSON,
            "x-moto-account-id": self.account,
            "Authorization": f"AWS4-HMAC-SHA256 Credential={scope}, Signature=0",
        }
        status, body, _ = self.backend.handle("POST", "/", headers, json.dumps(parameters).encode())
        assert status == 200, body
        return json.loads(body)

    def put(self, store, name, chunk):
        if store == "ssm":
            self.admin(store, "PutParameter", Name=name, Value=chunk.decode(), Type="SecureString")
        else:
            value = base64.b64encode(chunk).decode()
            self.admin(store, "CreateSecret", Name=name, SecretBinary=value)
        if not name.startswith(CODE):
            self.served.append(chunk)

    def put_text(self, store, name, text):
        """Store or rotate a value that a reference can name. Returns its ARN."""
        self.has_text = True
        if store == "ssm":
            self.admin(
                store, "PutParameter", Name=name, Value=text, Type="SecureString", Overwrite=True
            )
            return f"arn:aws:ssm:{self.region}:{self.account}:parameter/{name.lstrip('/')}"
        if name in self.names():
            return self.admin(store, "PutSecretValue", SecretId=name, SecretString=text)["ARN"]
        return self.admin(store, "CreateSecret", Name=name, SecretString=text)["ARN"]

    def get(self, store, name):
        if store == "ssm":
            reply = self.admin(store, "GetParameter", Name=name, WithDecryption=True)
            return reply["Parameter"]["Value"].encode()
        return base64.b64decode(self.admin(store, "GetSecretValue", SecretId=name)["SecretBinary"])

    def take(self, store, name):
        """Remove a chunk, and return it."""
        chunk = self.get(store, name)
        if store == "ssm":
            self.admin(store, "DeleteParameter", Name=name)
        else:
            self.admin(store, "DeleteSecret", SecretId=name, ForceDeleteWithoutRecovery=True)
        return chunk

    def names(self, with_code=False):
        """All that is in both stores, secrets that await deletion included."""
        more = {"MaxResults": 2000}
        secrets = self.admin("secretsmanager", "ListSecrets", IncludePlannedDeletion=True, **more)
        found = secrets["SecretList"]
        page = {"NextToken": None}
        while "NextToken" in page:
            page = self.admin("ssm", "DescribeParameters", NextToken=page["NextToken"])
            found += page["Parameters"]
            page = {"NextToken": page["NextToken"]} if page.get("NextToken") else {}
        names = sorted(item["Name"] for item in found)
        return [name for name in names if with_code or not name.startswith(CODE)]

    def operations(self):
        return [call.operation for call in self.calls]

    def _answer(self, request):
        signed = re.search(r"Credential=(\w+)/\d+/([\w-]+)/", request.headers["Authorization"])
        operation = request.headers.get("X-Amz-Target", "").rpartition(".")[2]
        asked = json.loads(request.body) if operation else {}
        name = address = asked.get("Name") or asked.get("SecretId") or asked.get("Path") or ""
        name = name or asked.get("ResourceId", "")
        if operation == "DeleteSecret":  # a node gives the ARN, and tests know the name
            name = re.sub(r"^arn:.*:secret:(.*)-\w{6}$", r"\1", name)
        assumption = sts.assumption_in(request)
        if assumption:
            operation, name, address = "AssumeRole", assumption.role, assumption.role
        host = request.headers["Host"]
        call = Call(operation, name, *signed.groups(), host, time.monotonic(), address)
        is_code = CODE in name
        (self.code_calls if is_code else self.calls).append(call)
        fault = (self.code_fault if is_code else self.fault)(call)
        fault = fault or _refusal(request, call, asked, call.access_key in self.sessions)
        if fault == "hang":
            request.connection.settimeout(60)
            request.connection.recv(1)
        if fault in ("hang", "reset"):
            request.close_connection = True
            return
        request.close_connection = request.close_connection or fault == "idle"
        pair = fault if isinstance(fault, tuple) else (fault, "refused")
        fault, words = _REFUSALS.get(fault, pair)
        if fault and fault[0].isupper():
            # As AWS does for a bad signature, quote the session token.
            error = {"__type": fault, "message": f"{words} {imds.SESSION_TOKEN}"}
            status, body, kind = _STATUS.get(fault, 400), json.dumps(error).encode(), JSON
            if assumption:
                status, body, kind = sts.error(fault, error["message"], status)
        else:
            value = asked.get("SecretBinary") or asked.get("Value")
            if value and not is_code:
                self.served.append(value.encode())
            headers = dict(request.headers)
            status, body, kind = self.backend.handle(
                request.command, request.path, headers, request.body
            )
            if assumption and status == 200:
                access_key, body = sts.with_known_keys(body)
                self.sessions[access_key] = assumption
            if not is_code:
                self.after(call)
        time.sleep(max(0, call.time + self.latency - time.monotonic()))
        wire = request.encoded(status, body[:-1] if fault == "garbage" else body, kind)
        if fault == "slow":
            for start in range(0, len(wire), step := len(wire) // 5):
                request.wfile.write(wire[start : start + step])
                time.sleep(0.02)
        elif fault in ("lost", "truncate"):
            request.wfile.write(b"" if fault == "lost" else wire[: -1 - len(body) // 2])
            request.close_connection = True
        else:
            request.wfile.write(wire)


def _refusal(request, call, asked, is_assumed):
    if call.access_key.startswith("ASIA"):  # the instance role's, or an assumed role's
        if call.operation not in NODE_CALLS:
            return "AccessDeniedException"
        keys = sts if is_assumed else imds
        has_token = request.headers["X-Amz-Security-Token"] == keys.SESSION_TOKEN
        if not (has_token and _signed(request, keys.SECRET_KEY)):
            return "InvalidSignatureException"
    if len(base64.b64decode(asked.get("SecretBinary", ""))) > 65536:
        return "ValidationException"
    return "ValidationException" if len(asked.get("Value", "")) > 4096 else None


def _signed(request, secret_key):
    """Check Signature Version 4 against what arrived, without botocore's help."""
    scope, names, signature = re.search(
        r"Credential=\w+/(\S+), SignedHeaders=(\S+), Signature=(\w+)",
        request.headers["Authorization"],
    ).groups()
    fields = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    body = hashlib.sha256(request.body).hexdigest()
    canonical = "\n".join([request.command, request.path, "", fields, names, body])
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    key = f"AWS4{secret_key}".encode()
    text = "\n".join(["AWS4-HMAC-SHA256", request.headers["X-Amz-Date"], scope, digest])
    for step in [*scope.split("/"), text]:
        key = hmac.digest(key, step.encode(), "sha256")
    return key.hex() == signature
