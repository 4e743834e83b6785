"""Sign a request to a store, with botocore's signer.

A whole botocore client takes three times as long to load, and takes profiles, endpoints and
credentials from the environment and ~/.aws.
"""

from __future__ import annotations

import json
import logging
from typing import Any
from urllib.parse import urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest

from .credentials import Keys
from .stores import Store

# cloud-init logs at DEBUG, where botocore prints session tokens. This is never undone, since a
# worker that was left behind at the deadline may still sign a request.
logging.getLogger("botocore").setLevel(logging.CRITICAL + 1)


def signed_request(
    store: Store, region: str, url: str, keys: Keys, operation: str, parameters: dict[str, Any]
) -> tuple[dict[str, str], bytes]:
    """Return the headers and the body."""
    headers = {
        "Host": urlsplit(url).netloc,  # left to urllib3, it could differ from what is signed
        "X-Amz-Target": f"{store.target_prefix}.{operation}",
        "Content-Type": "application/x-amz-json-1.1",
    }
    body = json.dumps(parameters).encode()
    request = AWSRequest("POST", url.rstrip("/") + "/", headers, body)
    SigV4Auth(keys, store.name, region).add_auth(request)
    return dict(request.headers.items()), body
