"""ec2secrets status: what happened on this boot."""

from __future__ import annotations

import json
from argparse import Namespace
from dataclasses import asdict

from ..after import last_boot
from ..report import Report

_MEANING = {
    "delivered": "cloud-init was given the payload",
    "failed": "no user-data ran",
    "no-stub": "the user-data is ordinary, or there is none",
    "not-run": "the datasource has not run on this boot; try `ec2secrets doctor`",
}


def run(arguments: Namespace) -> int:
    found = last_boot.current_report()
    if arguments.json:
        print(json.dumps(asdict(found), indent=2))
    else:
        for name, value in _rows(found):
            print(f"{name + ':':9}{value}")
    failing_states = ("failed", "not-run") if arguments.strict else ("failed",)
    return 1 if found.state in failing_states else 0


def _rows(found: Report) -> list[tuple[str, object]]:
    rows: list[tuple[str, object]] = [("state", f"{found.state} ({_meaning(found)})")]
    if found.prefix:
        rows += [("store", found.store), ("region", found.region), ("prefix", found.prefix)]
        rows.append(("chunks", _chunks(found)))
    for file in found.files:
        label = "no file" if file["name"] in found.absent else "file"
        rows.append((label, f"{file['name']} from {file['source']}"))
    if found.refreshed:
        rows.append(("refresh", f"last succeeded at {found.refreshed}"))
    if found.prefix or found.files:
        rows += [("retries", found.retries), ("time", f"{found.seconds:.2f} s")]
    rows += [("warning", warning) for warning in found.warnings]
    if found.cause:
        rows += [("code", found.code), ("cause", found.cause), ("remedy", found.remedy)]
    return rows


def _meaning(found: Report) -> str:
    if found.state == "delivered" and found.forgotten:
        return "cloud-init was given the payload, which is now forgotten"
    if found.state == "delivered" and found.files and not found.prefix:
        return "the referenced files are in /run/ec2secrets/secrets"
    if found.state == "failed" and found.code in ("killed", "stub-ran"):
        return "some of the user-data may have run"
    return _MEANING[found.state]


def _chunks(found: Report) -> str:
    text = (
        f"{found.chunks} in all; {found.fetched} fetched and {found.deleted} deleted on this boot"
    )
    if found.source == "disk" and not found.forgotten:
        text += "; read from the saved copy"
    if found.keep:
        text += "; kept, as the stub asks"
    if found.undeleted:
        text += f"; {found.undeleted} still to delete"
    return text
