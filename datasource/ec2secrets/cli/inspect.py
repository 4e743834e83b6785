"""ec2secrets inspect: explain user-data. It calls no store, and prints no part's content."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from collections.abc import Iterator

from .. import limits
from ..errors import Failure
from ..stubs import capa, stub
from ..stubs.pointer import Pointer
from ..userdata import parts
from . import inputs, policy


def run(arguments: Namespace) -> int:
    data = inputs.read(arguments.stub)
    listed = stub.parts_of(data)
    if not arguments.policy:
        stubs = stub.stubs_among(listed)
        print("Parts:")
        for part in listed:
            is_stub = part in stubs or (stubs and capa.is_include(part))
            role = "the stub, which is never run" if is_stub else "public"
            print(f"  {part.where}: {part.kind or 'no type'}, {len(part.body):,} bytes, {role}")
    for warning in _warnings(data, listed):
        print(f"ec2secrets: warning: {warning}", file=sys.stderr)
    found = stub.find(data)
    if found is None:
        if arguments.policy:
            raise Failure(f"{inputs.name_of(arguments.stub)} holds no stub", "It needs no policy")
        print("\nThis is ordinary user-data: it holds no stub, and needs no policy.")
        return 0
    if not arguments.policy:
        print("\nPayload:", *_rows(found.pointer), "\nThe node's least IAM policy:", sep="\n")
    print(json.dumps(policy.for_node(found.pointer), indent=2))
    return 0


def _rows(target: Pointer) -> list[str]:
    names = dict.fromkeys(map(target.chunk_name, (0, target.chunks - 1)))
    rows = {
        "format": "ec2secrets" if target.sha256 else "Cluster API Provider AWS",
        "store": target.store,
        "region": target.region,
        "endpoint": target.endpoint,
        "chunks": f"{target.chunks}: {' to '.join(names)}",
        "sha256": target.sha256,
        "KMS key": target.kms_key,
        "the node": "keeps the chunks" if target.keep else "deletes the chunks",
    }
    return [f"  {name + ':':10}{value}" for name, value in rows.items() if value]


def _warnings(data: bytes, listed: list[parts.Part]) -> Iterator[str]:
    if len(stub.decoded(data)) > limits.STUB_BYTES:
        yield f"the user-data is over EC2's limit of {limits.STUB_BYTES:,} bytes"
    for part in listed:
        if (part.flaw or part.body.strip()) and (flaw := parts.flaw_in(part)):
            yield f"{part.where} {flaw}"
        elif part.kind == parts.NODE_CONFIG and part.nested:
            yield (
                f"{part.where} is a nested NodeConfig, where nodeadm cannot see it. "
                "Make it a top-level part, of type application/node.eks.aws."
            )
