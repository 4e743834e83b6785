"""Our own stub: a boothook with the pointer in one comment line. See docs/formats.md."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import Failure
from ..userdata import compose
from ..userdata.parts import BOOTHOOK, KNOWN, Part
from . import pointer
from .pointer import Pointer
from .references import Reference

# An older node would ignore a reference. It refuses the second version, and says why.
PLAIN_VERSION = 1
VERSION_WITH_REFERENCES = 2
POINTER_LINE = re.compile(rb"^[ \t]*# ec2secrets-stub[ \t]+(\{.*)", re.MULTILINE)

_REQUIRED = ("store", "region", "prefix", "chunks", "sha256", "keep")
_REMEDY = "Use the stub exactly as it was published"
_BOOTHOOK_FOLDER = Path(__file__).parents[1] / "boothook"


def read(pointer_json: bytes) -> Pointer:
    try:
        fields = json.loads(pointer_json)
    except (ValueError, RecursionError):
        raise Failure("the stub's ec2secrets-stub line is not valid JSON", _REMEDY) from None
    version = fields.get("version")
    if type(version) is not int:
        raise Failure("the stub's version must be a number", _REMEDY)
    if version not in (PLAIN_VERSION, VERSION_WITH_REFERENCES):
        raise Failure(
            f"the stub's version is {version}, and this ec2secrets reads versions 1 and 2",
            "Build the image with a newer ec2secrets",
        )
    names = _REQUIRED if fields.get("kms_key") is None else (*_REQUIRED, "kms_key")
    labels = {name: f"the stub's {name}" for name in names}
    return pointer.checked({name: fields.get(name) for name in names}, labels, _REMEDY)


def write(
    target: Pointer, public: Sequence[Part] = (), references: Sequence[Reference] = ()
) -> bytes:
    """`references` are those of the payload and of the public parts."""
    members = [*public, Part("the stub", BOOTHOOK, boothook(target, references))]
    # Karpenter keeps no header but Content-Type, so text goes unencoded. The node repairs it.
    plain = [compose.with_declared_type(part) if part.kind in KNOWN else part for part in members]
    return compose.multipart(plain)


def boothook(target: Pointer, references: Sequence[Reference] = ()) -> bytes:
    fields = {name: value for name, value in target._asdict().items() if value is not None}
    fields["version"] = VERSION_WITH_REFERENCES if references else PLAIN_VERSION
    lines = [
        "#cloud-boothook",
        "#!/bin/sh",
        "# ec2secrets-stub " + json.dumps(fields, separators=(",", ":"), sort_keys=True),
        *(reference.line() for reference in references),
    ]
    head = "".join(f"{line}\n" for line in lines).encode()
    scripts = [(_BOOTHOOK_FOLDER / name).read_bytes() for name in ("guard.sh", "missing.sh")]
    return head + b"".join(scripts)
