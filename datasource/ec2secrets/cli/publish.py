"""ec2secrets publish: store a payload, and print its stub. It does both or neither."""

from __future__ import annotations

import base64
import contextlib
import os
import re
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from typing import Any

from .. import limits, packing, pointer, stub
from ..errors import Failure
from ..stores import STORES
from . import inputs
from .account import Account, CallFailed, progress

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_LABELS = {"region": "--region", "prefix": "--prefix", "kms_key": "--kms-key"}


def run(arguments: Namespace) -> int:
    if [*arguments.files, *arguments.public].count("-") > 1:
        raise Failure("standard input is named twice", "Give - once")
    store, source = STORES[arguments.store], ", ".join(map(inputs.name_of, arguments.files))
    tags, prefix = _tags(arguments.tag), _prefix(arguments)
    payload = inputs.payload(arguments.files)
    public = [part for path in arguments.public for part in inputs.checked(inputs.read(path), path)]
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
    with _stored(account, named, target.kms_key, tags):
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


@contextlib.contextmanager
def _stored(
    account: Account, chunks: Mapping[str, bytes], kms_key: str | None, tags: dict[str, Any]
) -> Iterator[None]:
    """Create the chunks. If that or the block fails, remove them, and no chunk of anyone else's."""
    created: list[str] = []
    unsure: str | None = None  # a chunk whose creation has had no clear answer
    handlers = {
        n: signal.signal(n, signal.default_int_handler)
        for n in _SIGNALS
        if signal.getsignal(n) != signal.SIG_IGN
    }
    try:
        for name in progress("storing", list(chunks)):
            unsure = name
            try:
                account.store.create(account.call, name, chunks[name], kms_key, **tags)
            except CallFailed as failure:
                unsure = name if failure.may_have_acted else None
                if failure.code != account.store.exists:
                    raise
                if not (unsure and _is_ours(account, name, chunks[name])):
                    raise Failure(f"{name} exists already", "Choose another --prefix") from None
            created.append(name)
            unsure = None
        yield
    except BaseException:
        for number in handlers:  # an impatient second Ctrl-C must not leave secrets behind
            signal.signal(number, signal.SIG_IGN)
        left = []
        try:
            if unsure and unsure not in created and _is_ours(account, unsure, chunks[unsure]):
                created.append(unsure)
        except Failure:
            left.append(f"{unsure}, if it was created")
        for name in [*account.remove(created), *left]:
            print(f"ec2secrets: could not remove {name}", file=sys.stderr)
        raise
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _is_ours(account: Account, name: str, chunk: bytes) -> bool:
    try:
        return account.store.get(account.call, name) == chunk
    except CallFailed as failure:
        if failure.code == account.store.not_found:
            return False
        raise
