"""Print what one version of the reader makes of each document, as a line of JSON.

Standard input has a document on each line, in hex. PYTHONPATH chooses the version.
"""

import json
import os
import re
import sys

from ec2secrets.errors import Failure
from ec2secrets.userdata import compose, mime, parts


def without_line(message):
    return re.sub(r" \(line \d+\)", "", message)


def outcome(data, **options):
    document = mime.read(data, "it", **options)
    found = {
        "parts": [
            ascii(tuple(part._replace(flaw=without_line(part.flaw)))) for part in document.parts
        ],
        "repairs": sorted(getattr(repair, "value", repair) for repair in document.repairs),
    }
    try:
        public = [parts.Part("public", parts.SCRIPT, b"#!/bin/true\n", filename="join.sh")]
        found["alone"] = ascii(compose.user_data([], document, []))
        found["beside a script"] = ascii(compose.user_data(public, document, []))
    except Failure as failure:
        found["refused"] = without_line(failure.cause)
    return found


if __name__ == "__main__":
    os.urandom = bytes  # the same boundary from both versions
    for line in sys.stdin:
        data = bytes.fromhex(line)
        as_payload = outcome(data, gzip_layers=1, is_payload=True)
        print(json.dumps({"as user-data": outcome(data), "as a payload": as_payload}))
