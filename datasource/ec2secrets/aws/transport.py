"""HTTP to one host, directly or through a proxy, on connections that are kept open.

botocore's own transport reads the CA bundle again for every connection, and takes proxies from
the environment even for the metadata service.
"""

from __future__ import annotations

import base64
import http.client
import re
import ssl
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit
from urllib.request import getproxies, proxy_bypass

from .. import settings
from ..errors import Failure, Transient

TIMEOUT_SECONDS = 5  # for connecting, and for each read
_REPLY_BYTES = 256 * 1024  # well above the largest secret, in base64


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


def trust(ca_bundle: str | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    if not ca_bundle:
        context.load_default_certs()
        return context
    try:
        context.load_verify_locations(ca_bundle)
    except OSError:
        raise settings.wrong(
            f"setting ca_bundle names {ca_bundle}, which is not a readable file of PEM certificates"
        ) from None
    return context


def proxy_for(url: str, setting: str | None) -> str | None:
    """The setting, or else the environment's proxy, unless NO_PROXY names the host."""
    proxy = setting or getproxies().get("https")
    target = urlsplit(url)
    if not proxy or target.scheme != "https" or proxy_bypass(target.netloc):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not settings.is_proxy(proxy):
        raise Failure(
            f"HTTPS_PROXY must be {settings.PROXY_FORM}",
            "Correct it in the environment of cloud-init's systemd unit",
        )
    return proxy


class Transport:
    def __init__(
        self, url: str, remedy: str, context: ssl.SSLContext | None = None, proxy: str | None = None
    ) -> None:
        self._url = urlsplit(url)
        self._remedy = remedy
        self._context = context
        self._proxy = urlsplit(proxy) if proxy else None
        self._idle: deque[http.client.HTTPConnection] = deque()
        self._name = self._url.netloc
        if self._proxy:
            self._name += f" through the proxy {self._proxy.netloc.rpartition('@')[2]}"
            self._remedy = "Check the proxy's address, password and rules, or use a VPC endpoint"

    def silence(self, detail: str = "timed out") -> Transient:
        return Transient(f"no answer from {self._name}: {detail}", self._remedy)

    def send(self, method: str, path: str, headers: Mapping[str, str], body: bytes = b"") -> Reply:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connection()
        try:
            connection.request(method, self._url.path.rstrip("/") + path, body or None, headers)
            response = connection.getresponse()
            content = response.read(_REPLY_BYTES)
            if response.length or response.read(1):
                raise http.client.IncompleteRead(b"")
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise self._explain(error) from None
        self._idle.append(connection)
        return Reply(response.status, {k.lower(): v for k, v in response.getheaders()}, content)

    def close(self) -> None:
        for connection in self._idle.copy():
            connection.close()

    def _connection(self) -> http.client.HTTPConnection:
        if self._url.scheme == "http":
            return http.client.HTTPConnection(*_address(self._url), timeout=TIMEOUT_SECONDS)
        connection = http.client.HTTPSConnection(
            *_address(self._proxy or self._url), timeout=TIMEOUT_SECONDS, context=self._context
        )
        if self._proxy:
            headers = {}
            if self._proxy.username:
                login = unquote_to_bytes(f"{self._proxy.username}:{self._proxy.password or ''}")
                headers["Proxy-Authorization"] = f"Basic {base64.b64encode(login).decode()}"
            connection.set_tunnel(*_address(self._url), headers=headers)
        return connection

    def _explain(self, error: Exception) -> Failure:
        if isinstance(error, ssl.SSLCertVerificationError):
            return Failure(
                f"the TLS certificate of {self._name} is not trusted: {error.verify_message}",
                "Add its CA to the system's trust store or set ca_bundle, and check the host name",
            )
        if tunnel := re.match(r"Tunnel connection failed: (\d+)", str(error)):
            return self.silence(f"the proxy answered HTTP {tunnel[1]}")
        if isinstance(error, http.client.HTTPException):
            return self.silence("the reply was cut short or malformed")
        return self.silence(getattr(error, "strerror", None) or "timed out")


def _address(url: SplitResult) -> tuple[str, int]:
    return url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
