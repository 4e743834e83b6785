"""ec2secrets inspect: explain user-data. It prints no part's content, and no value."""

from __future__ import annotations

import json
from argparse import Namespace
from dataclasses import asdict

from ..errors import Failure
from ..publishing.inspection import Inspection, inspect
from ..publishing.online import Findings
from ..stubs.pointer import Pointer
from .terminal import as_fields, complain, read_file, with_flags

_OPTIONS = ("region", "online", "profile", "endpoint_url")


def run(arguments: Namespace) -> int:
    file = read_file(arguments.stub)
    # A program written for 0.1.0 may call this with none of the later options.
    options = {name: value for name, value in vars(arguments).items() if name in _OPTIONS}
    found = inspect(file, **options)
    for warning in found.warnings:
        complain(f"warning: {warning}")
    if getattr(arguments, "json", False):
        print(json.dumps(_as_object(found), indent=2))
    elif not arguments.policy:
        _explain(found)
    elif found.iam_policy:
        print(found.iam_policy)
        for note in found.notes:
            complain(f"note: {note}")
    else:
        raise Failure(
            f"{file.name} holds no stub and no reference", "It needs no policy", "no-stub"
        )
    faults = found.online.faults if found.online else ()
    print(end="", flush=True)  # so that a log of both streams ends with the faults
    for fault in faults:
        complain(f"{fault} [{fault.code}]")
    return 1 if faults else 0


def _as_object(found: Inspection) -> dict[str, object]:
    online = found.online and {
        "sound": found.online.sound,
        "notes": found.online.notes,
        "faults": [as_fields(fault) for fault in found.online.faults],
    }
    return {
        "parts": [asdict(part) for part in found.parts],
        "pointer": found.pointer and found.pointer._asdict(),
        "references": [reference._asdict() for reference in found.references],
        "iam_policy": found.iam_policy and json.loads(found.iam_policy),
        "notes": [with_flags(note) for note in found.notes],
        "warnings": [with_flags(warning) for warning in found.warnings],
        "online": online,
        "code": found.code and found.code._asdict(),
        "settings": found.settings,
    }


def _explain(found: Inspection) -> None:
    print("Parts:")
    for part in found.parts:
        role = "the stub, which is never run" if part.is_stub else "public"
        if part.is_loader:
            role = "the loader, which fetches ec2secrets on an image that lacks it"
        print(f"  {part.where}: {part.content_type or 'no type'}, {part.size:,} bytes, {role}")
    if found.pointer:
        print("\nPayload:", *_rows(found.pointer), sep="\n")
    if found.code:
        print("\nThe loader's code, which the node only reads:", *_rows(found.code), sep="\n")
    if found.settings:
        print("\nSettings, unless the image has its own:")
        for name, value in found.settings.items():
            print(f"  {name}: {value}")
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
    if found.online:
        _explain_findings(found.online)


def _explain_findings(findings: Findings) -> None:
    print("\nIn the stores:")
    for line in findings.sound:
        print(f"  ok    {line}")
    for line in findings.notes:
        print(f"  note  {line}")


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
