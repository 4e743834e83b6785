"""ec2secrets publish: store a payload, and print its stub. It does both or neither."""

from __future__ import annotations

import base64
import os
import re
import sys
from argparse import Namespace
from typing import Any

from .. import limits
from ..aws.stores import STORES
from ..errors import Failure
from ..stubs import packing, pointer, stub
from . import inputs
from .account import Account
from .upload import stored

_LABELS = {"region": "--region", "prefix": "--prefix", "kms_key": "--kms-key"}


def run(arguments: Namespace) -> int:
    if [*arguments.files, *arguments.public].count("-") > 1:
        raise Failure("standard input is named twice", "Give - once")
    store, source = STORES[arguments.store], ", ".join(map(inputs.name_of, arguments.files))
    tags, prefix = _tags(arguments.tag), _prefix(arguments)
    payload = inputs.payload(arguments.files)
    public = inputs.checked([(path, inputs.read(path)) for path in arguments.public])
    if len(payload) > limits.BYTES:
        raise packing.too_large(f"the payload from {source}", "unpacked")
    stream, digest = packing.pack(payload)
    if len(stream) > limits.BYTES:
        raise packing.too_large(f"the payload from {source}", "stored")
    encoded = store.encode(stream)
    chunks = [encoded[n : n + store.chunk_size] for n in range(0, len(encoded), store.chunk_size)]
    if len(chunks) > limits.CHUNKS:
        raise Failure(
            f"the payload from {source} needs {len(chunks):,} chunks, over the limit of "
            f"{limits.CHUNKS:,}",
            "Use --store secretsmanager, whose chunks are larger",
        )

    account = Account(store, arguments.region, arguments)
    fields = {"store": store.name, "region": account.region, "prefix": prefix}
    fields |= {"kms_key": arguments.kms_key} if arguments.kms_key is not None else {}
    target = pointer.checked(
        {**fields, "chunks": len(chunks), "sha256": digest, "keep": arguments.keep},
        _LABELS,
        "Correct it",
    )
    named = {target.chunk_name(number): chunk for number, chunk in enumerate(chunks)}
    if store.name == "secretsmanager" and any(re.search("-.{6}$", name) for name in named):
        raise Failure(
            "--prefix gives a name that ends in a hyphen and six characters, like a secret's ARN",
            "Make its last word longer",
        )
    text = stub.write(target, public)
    if len(text) > limits.STUB_BYTES:
        raise Failure(
            f"with {', '.join(map(inputs.name_of, arguments.public))} the stub is {len(text):,} "
            f"bytes, over EC2's limit of {limits.STUB_BYTES:,}",
            "Move parts from --public into the payload",
        )
    with stored(account, named, target.kms_key, tags):
        _print(base64.b64encode(text) + b"\n" if arguments.base64 else text)
    return 0


def _tags(given: list[str]) -> dict[str, Any]:
    pairs = [tag.partition("=") for tag in given]
    if not all(key and equals for key, equals, _ in pairs):
        raise Failure("--tag must be KEY=VALUE", "Correct it")
    return {"Tags": [{"Key": key, "Value": value} for key, _, value in pairs]} if pairs else {}


def _prefix(arguments: Namespace) -> str:
    prefix: str = arguments.prefix
    if prefix is None:
        prefix = f"ec2secrets/{os.urandom(16).hex()}"
    if arguments.store == "ssm":
        prefix = "/" + prefix.strip("/")
        if not re.fullmatch(r"(?!/aws|/ssm)(/[\w.-]+){1,14}", prefix, re.IGNORECASE):
            raise Failure(
                "--prefix must be a path of letters, digits and _.- that begins with neither aws "
                "nor ssm",
                "Correct it",
            )
    return prefix


def _print(text: bytes) -> None:
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:
            output.write(text)
    except OSError as error:
        raise Failure(f"cannot print the stub: {error.strerror}", "Check where it goes") from None
