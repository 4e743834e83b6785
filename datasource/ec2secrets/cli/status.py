"""ec2secrets status: what happened on this boot."""

from __future__ import annotations

import json
from argparse import Namespace
from dataclasses import asdict

from .. import report

_MEANING = {
    "delivered": "cloud-init was given the payload",
    "failed": "no user-data ran",
    "no-stub": "the user-data is ordinary, or there is none",
    "not-run": "the datasource has not run on this boot; try `ec2secrets doctor`",
}


def run(arguments: Namespace) -> int:
    found = report.read()
    print(json.dumps(asdict(found), indent=2) if arguments.json else _text(found))
    return int(found.state == "failed" or (arguments.strict and found.state == "not-run"))


def _text(found: report.Report) -> str:
    rows = {"state": f"{found.state} ({_MEANING[found.state]})"}
    if found.prefix:
        chunks = f"{found.chunks} in all; {found.fetched} fetched and {found.deleted} deleted"
        notes = {
            " on this boot": True,
            "; read from the saved copy": found.source == "disk",
            "; kept, as the stub asks": found.keep,
            f"; {found.undeleted} still to delete": found.undeleted,
        }
        rows |= {
            "store": f"{found.store}",
            "region": f"{found.region}",
            "prefix": found.prefix,
            "chunks": chunks + "".join(note for note, applies in notes.items() if applies),
            "retries": f"{found.retries}",
            "time": f"{found.seconds:.2f} s",
        }
    if found.cause:
        rows |= {"cause": found.cause, "remedy": f"{found.remedy}"}
    return "\n".join(f"{name + ':':9}{value}" for name, value in rows.items())
