"""ec2secrets inspect: explain user-data. It calls no store, and prints no part's content."""

from __future__ import annotations

from argparse import Namespace

from ..errors import Failure
from ..publishing.inspection import Inspection, inspect
from ..stubs.pointer import Pointer
from .terminal import complain, read_file, with_flags


def run(arguments: Namespace) -> int:
    file = read_file(arguments.stub)
    found = inspect(file, region=getattr(arguments, "region", None))
    for warning in found.warnings:
        complain(f"warning: {warning}")
    if not arguments.policy:
        _explain(found)
    elif found.iam_policy:
        print(found.iam_policy)
        for note in found.notes:
            complain(f"note: {note}")
    else:
        raise Failure(
            f"{file.name} holds no stub and no reference", "It needs no policy", "no-stub"
        )
    return 0


def _explain(found: Inspection) -> None:
    print("Parts:")
    for part in found.parts:
        role = "the stub, which is never run" if part.is_stub else "public"
        print(f"  {part.where}: {part.content_type or 'no type'}, {part.size:,} bytes, {role}")
    if found.pointer:
        print("\nPayload:", *_rows(found.pointer), sep="\n")
    if found.references:
        print("\nReferences, each a file in /run/ec2secrets/secrets:")
        for reference in found.references:
            print(f"  {reference.name}: {reference.fields()}")
    if found.notes:
        print("", *map(with_flags, found.notes), sep="\n")
    if found.iam_policy:
        print("\nThe node's least IAM policy:", found.iam_policy, sep="\n")
    else:
        print(
            "\nThis is ordinary user-data: it holds no stub and no reference, and needs no policy."
        )


def _rows(target: Pointer) -> list[str]:
    names = target.chunk_name(0)
    if target.chunks > 1:
        names += f" to {target.chunk_name(target.chunks - 1)}"
    rows = {
        "format": "ec2secrets" if target.sha256 else "Cluster API Provider AWS",
        "store": target.store,
        "region": target.region,
        "endpoint": target.endpoint,
        "chunks": f"{target.chunks}: {names}",
        "sha256": target.sha256,
        "KMS key": target.kms_key,
        "the node": "keeps the chunks" if target.keep else "deletes the chunks",
    }
    return [f"  {name + ':':10}{value}" for name, value in rows.items() if value]
