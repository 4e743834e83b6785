"""ec2secrets inspect: explain user-data. It prints no part's content, and no secret's value."""

from __future__ import annotations

import json
from argparse import Namespace
from dataclasses import asdict

from ..errors import Failure
from ..publishing.inspection import Inspection, PartSummary, inspect
from ..publishing.online import Findings
from ..stubs.pointer import Pointer
from .terminal import as_fields, complain, read_file, with_flags


def run(arguments: Namespace) -> int:
    file = read_file(arguments.stub)
    inspection = inspect(
        file,
        region=arguments.region,
        online=arguments.online,
        profile=arguments.profile,
        endpoint_url=arguments.endpoint_url,
    )

    for warning in inspection.warnings:
        complain(f"warning: {warning}")
    if arguments.json:
        print(json.dumps(_json_object(inspection), indent=2))
    elif arguments.policy:
        _print_policy(inspection, file.name)
    else:
        _print_explanation(inspection)

    faults = inspection.online.faults if inspection.online else ()
    print(end="", flush=True)  # so that a log of both streams ends with the faults
    for fault in faults:
        complain(f"{fault} [{fault.code}]")
    return 1 if faults else 0


def _json_object(inspection: Inspection) -> dict[str, object]:
    online = None
    if inspection.online:
        online = {
            "sound": inspection.online.sound,
            "notes": inspection.online.notes,
            "faults": [as_fields(fault) for fault in inspection.online.faults],
        }
    return {
        "parts": [asdict(part) for part in inspection.parts],
        "pointer": inspection.pointer._asdict() if inspection.pointer else None,
        "references": [reference._asdict() for reference in inspection.references],
        "iam_policy": json.loads(inspection.iam_policy) if inspection.iam_policy else None,
        "notes": [with_flags(note) for note in inspection.notes],
        "warnings": [with_flags(warning) for warning in inspection.warnings],
        "online": online,
        "code": inspection.code._asdict() if inspection.code else None,
        "settings": inspection.settings,
        "roles": [role.as_fields() for role in inspection.roles],
        "files": inspection.files,
        "services": inspection.services,
    }


def _print_policy(inspection: Inspection, file_name: str) -> None:
    """Print only the policy on standard output, and the notes on standard error."""
    if not inspection.iam_policy:
        cause = f"{file_name} holds no stub and no reference"
        raise Failure(cause, "It needs no policy", "no-stub")
    print(inspection.iam_policy)
    for note in inspection.notes:
        complain(f"note: {note}")


def _print_explanation(inspection: Inspection) -> None:
    print("Parts:")
    for part in inspection.parts:
        print(
            f"  {part.where}: {part.content_type or 'no type'}, {part.size:,} bytes, {_role(part)}"
        )
    if inspection.pointer:
        print("\nPayload:")
        _print_pointer(inspection.pointer)
    if inspection.code:
        print("\nThe loader's code, which the node only reads:")
        _print_pointer(inspection.code)
    if inspection.settings:
        print("\nSettings, unless the image has its own:")
        for name, value in inspection.settings.items():
            print(f"  {name}: {value}")
    if inspection.references:
        print("\nReferences, each a file in /run/ec2secrets/secrets:")
        for reference in inspection.references:
            print(f"  {reference.name}: {reference.fields()}")
    for title, names in (("files", inspection.files), ("services", inspection.services)):
        if names:
            print(f"\nDeclared {title}:", *names, sep="\n  ")
    if inspection.notes:
        print()
        for note in inspection.notes:
            print(with_flags(note))
    print()
    if inspection.iam_policy:
        print("The node's least IAM policy:")
        print(inspection.iam_policy)
    elif inspection.files or inspection.services:
        print("It names no secret, and needs no policy.")
    else:
        print("This is ordinary user-data: it holds no stub and no reference, and needs no policy.")
    for role in inspection.roles:
        print(f"\n{role.as_text()}")
    if inspection.online:
        _print_findings(inspection.online)


def _role(part: PartSummary) -> str:
    if part.is_loader:
        return "the loader, which fetches ec2secrets on an image that lacks it"
    if part.is_stub:
        return "the stub, which is never run"
    return "public"


def _print_pointer(target: Pointer) -> None:
    chunk_names = target.chunk_name(0)
    if target.chunks > 1:
        chunk_names += f" to {target.chunk_name(target.chunks - 1)}"
    rows = {
        "format": "ec2secrets" if target.sha256 else "Cluster API Provider AWS",
        "store": target.store,
        "region": target.region,
        "endpoint": target.endpoint,
        "chunks": f"{target.chunks}: {chunk_names}",
        "version": "the one that this user-data names" if target.version_ids else None,
        "sha256": target.sha256,
        "KMS key": target.kms_key,
        "the node": "keeps the chunks" if target.keep else "deletes the chunks",
    }
    for label, value in rows.items():
        if value:
            print(f"  {label + ':':10}{value}")


def _print_findings(findings: Findings) -> None:
    """Print what --online found. run() prints the faults, on standard error."""
    print("\nIn the stores:")
    for line in findings.sound:
        print(f"  ok    {line}")
    for line in findings.notes:
        print(f"  note  {line}")
