"""Runs in a guest, beside documents.py. Usage: compare_parsers.py SEEDS

For each generated document, it compares what cloud-init's own parser makes of the document with
what it makes of the user-data that we hand over. It prints the differences as JSON.
"""

import gzip
import json
import re
import sys

import documents
from cloudinit import handlers, helpers, user_data, util

from ec2secrets.stubs import packing
from ec2secrets.userdata import compose

PROCESSOR = user_data.UserDataProcessor(helpers.Paths({}))
SETTING = packing.read_payload(b"#cloud-config\ntimezone: UTC\n").parts
SLIPS = {
    "byte-order mark": lambda text: b"\xef\xbb\xbf" + text,
    "leading blank lines": lambda text: b"\n \n" + text,
    "CRLF": lambda text: re.sub(rb"\r?\n", b"\r\n", text),
    "pasted document": lambda text: b"MIME-Version: 1.0\nContent-Type: text/plain\n\n" + text,
}


def handled(data):
    """What cloud-init gives its part handlers: each part's type, name, text and headers."""
    seen = []

    def note(_, name, text, headers):
        seen.append((headers["Content-Type"], name, text, headers))

    handlers.walk(PROCESSOR.process(data), note, None)
    return seen


def scripts(data):
    """In the order that they run."""
    files = {"runcmd": "runcmd"}
    for kind, name, text, _ in handled(data):
        if kind in ("text/x-shellscript", "text/jinja2"):
            files[util.clean_filename(name)] = text
    return [files[name] for name in sorted(files)]


def repairable(seen):
    """A part handler's text is never repaired, and a repair may change headers."""
    return [part[:2] if part[0] in ("text/plain", "text/x-mine") else part[:3] for part in seen]


def ours(payload, before=(), after=()):
    return compose.user_data(before, packing.read_payload(payload), after)


def differences(shape, seed):
    payload = documents.generate(shape, seed)
    if ours(payload) != payload:
        yield "alone, it is not handed over byte for byte"
    if handled(ours(payload, after=SETTING))[:-1] != handled(payload):
        yield "beside a public part, its parts differ"

    public = documents.generate(["cdk", "kops", "cloudinit_config"][seed % 3], seed, label="p")
    public_parts = packing.read_payload(public).parts
    together = scripts(ours(payload, public_parts[:2], public_parts[2:]))
    for side, name in ((payload, "its"), (public, "the public")):
        alone = scripts(side)
        if [text for text in together if text in alone] != alone:
            yield f"beside public scripts, {name} scripts run in another order"

    text = gzip.decompress(payload) if payload.startswith(b"\x1f\x8b") else payload
    for name, slip in SLIPS.items():
        if repairable(handled(ours(slip(text)))) != repairable(handled(text)):
            yield f"after the repair of a {name}, its parts differ"


cases = [(shape, seed) for shape in documents.SHAPES for seed in range(int(sys.argv[1]))]
found = [f"{shape} {seed}: {text}" for shape, seed in cases for text in differences(shape, seed)]
print(json.dumps({"documents": len(cases), "differences": found}))
