"""The pointer, which says where a payload's chunks are stored, and how to read it from a stub.

There are two kinds of stub. Both are read as data, and never run. See docs/internals/formats.md.

- ec2secrets' own stub is a boothook with the pointer as JSON in a `# ec2secrets-stub` comment.
- The stub of Cluster API Provider AWS (CAPA) is a bash boothook with the pointer in its variables,
  and an #include of the file that the boothook would write.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Callable, NamedTuple

from .. import limits
from ..aws.stores import STORES
from ..errors import Code, Failure
from ..settings import ENDPOINT_FORM, REGION, is_endpoint

# The second line of the loader (loading/part_handler.py), as it appears in user-data.
LOADER_MARK = b"\n# ec2secrets-loader"
# The comment in our own stub. Group 1 is the JSON.
OWN_LINE = re.compile(rb"^[ \t]*# ec2secrets-stub[ \t]+(\{.*)", re.MULTILINE)

# A stub has the lowest version that covers its features. A node that is too old for a feature then
# refuses the stub, instead of silently ignoring the feature.
PLAIN_VERSION = 1
VERSION_WITH_REFERENCES = 2  # needs ec2secrets 0.2.0
VERSION_WITH_SETTINGS = 3  # needs ec2secrets 0.3.0

CAPA_FILE = b"/etc/secret-userdata.txt"  # where CAPA's boothook would write the payload
# The variable of CAPA's boothook that holds each field of the pointer.
_CAPA_VARIABLES = {"region": "REGION", "prefix": "SECRET_PREFIX", "chunks": "CHUNKS"}
# A call of the AWS CLI outside a comment. Group 1 is the store.
_AWS_COMMAND = r"(?m)^[^#\n]*?\baws (secretsmanager|ssm)\b"


class Pointer(NamedTuple):
    """Where a payload's chunks are stored."""

    store: str  # "secretsmanager" or "ssm"
    region: str
    prefix: str  # each chunk's name is this prefix and a number
    chunks: int  # how many chunks there are
    sha256: str | None = None  # of the unpacked stream. CAPA's stub has none.
    keep: bool = False  # if true, the node does not delete the chunks
    kms_key: str | None = None
    endpoint: str | None = None  # the store's URL. Only CAPA's stub can give one.
    # The Secrets Manager VersionId of every chunk, or one for each. An id is all that a node needs
    # to read an old payload, so no message may quote one.
    version_ids: str | Sequence[str] | None = None

    def chunk_name(self, number: int) -> str:
        """Return the name of one chunk's secret or parameter. Chunks are numbered from 0."""
        return f"{self.prefix}{STORES[self.store].separator}{number}"

    def version_id(self, number: int) -> str | None:
        """Return the version of one chunk to read, or None for its current version."""
        if self.version_ids is None or isinstance(self.version_ids, str):
            return self.version_ids
        return self.version_ids[number]


def _matches(pattern: str) -> Callable[[Any], bool]:
    """Make a test that accepts only a string that matches all of `pattern`."""
    return lambda value: isinstance(value, str) and bool(re.fullmatch(pattern, value, re.ASCII))


def _is_chunk_count(value: Any) -> bool:
    return type(value) is int and 1 <= value <= limits.CHUNKS


def _are_version_ids(value: Any) -> bool:
    version_ids = value if isinstance(value, tuple) else [value]
    return all(map(_matches(r"[\w-]{32,64}"), version_ids))


# For each field of a pointer: a test of its value, and how an error describes a valid value.
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "store": (_matches("|".join(STORES)), " or ".join(STORES)),
    "region": (_matches(REGION), "a region such as us-east-1"),
    "prefix": (_matches(r"[\w/+=.@-]{1,500}"), "1 to 500 letters, digits and /_+=.@-"),
    "chunks": (_is_chunk_count, f"a number from 1 to the limit of {limits.CHUNKS:,} chunks"),
    "sha256": (_matches("[0-9a-f]{64}"), "64 lower-case hex digits"),
    "keep": (lambda value: isinstance(value, bool), "true or false"),
    "kms_key": (_matches(r"[\w:/-]{1,2048}"), "a KMS key's id, ARN or alias"),
    "endpoint": (is_endpoint, ENDPOINT_FORM),
    "version_ids": (_are_version_ids, "a VersionId of 32 to 64 characters, or a list of them"),
}


def checked(
    fields: Mapping[str, Any], labels: Mapping[str, str], remedy: str, code: Code = "bad-stub"
) -> Pointer:
    """Validate `fields` and return them as a Pointer. `labels` names each field for an error."""
    if isinstance(fields.get("version_ids"), list):
        fields = {**fields, "version_ids": tuple(fields["version_ids"])}
    for name, value in fields.items():
        is_valid, valid_form = _RULES[name]
        if not is_valid(value):
            raise Failure(f"{labels[name]} must be {valid_form}", remedy, code)
    target = Pointer(**fields)
    if target.version_ids is not None and not (target.store == "secretsmanager" and target.keep):
        cause = f"{labels['version_ids']} are only for a kept payload in Secrets Manager"
        raise Failure(cause, remedy, code)
    if isinstance(target.version_ids, tuple) and len(target.version_ids) != target.chunks:
        raise Failure(f"{labels['version_ids']} must list one for each chunk", remedy, code)
    return target


def from_own_line(text: bytes) -> Pointer:
    """Read the pointer from the JSON of a `# ec2secrets-stub` line. Unknown keys are ignored."""
    remedy = "Use the stub exactly as it was published"
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        cause = "the stub's ec2secrets-stub line is not valid JSON"
        raise Failure(cause, remedy, "bad-stub") from None

    version = document.get("version")
    if type(version) is not int:
        raise Failure("the stub's version must be a number", remedy, "bad-stub")
    if not PLAIN_VERSION <= version <= VERSION_WITH_SETTINGS:
        cause = f"the stub's version is {version}, and this ec2secrets reads versions 1 to 3"
        raise Failure(cause, "Build the image with a newer ec2secrets", "newer-format")

    names = ["store", "region", "prefix", "chunks", "sha256", "keep"]
    names += [name for name in ("kms_key", "version_ids") if document.get(name) is not None]
    fields = {name: document.get(name) for name in names}
    labels = {name: f"the stub's {name}" for name in names}
    return checked(fields, labels, remedy)


def is_capa_script(script: bytes, has_include: bool) -> bool:
    """Tell whether a script is CAPA's boothook. `has_include` is true if CAPA's #include is there.

    Two of the three variables are enough. A damaged stub is then reported, instead of being taken
    for an ordinary script.
    """
    assigned = [name for name in _CAPA_VARIABLES.values() if f"\n{name}=".encode() in script]
    return len(assigned) >= 2 and (has_include or CAPA_FILE in script)


def from_capa_script(script: bytes) -> Pointer:
    """Read the pointer from the variables and the `aws` commands of CAPA's boothook."""
    text = script.decode(errors="replace")
    fields: dict[str, Any] = {}
    labels = {}
    for field, variable in _CAPA_VARIABLES.items():
        fields[field] = _assigned_value(text, variable)
        labels[field] = f"the CAPA stub's {variable}"
    if re.fullmatch("[0-9]{1,9}", fields["chunks"] or ""):
        fields["chunks"] = int(fields["chunks"])

    stores = set(re.findall(_AWS_COMMAND, text))
    fields["store"] = stores.pop() if len(stores) == 1 else None
    labels["store"] = "the CAPA stub's store, named by its aws commands,"

    endpoint = _capa_endpoint(text)
    if endpoint != "":
        fields["endpoint"] = endpoint
        labels["endpoint"] = "the CAPA stub's ENDPOINT"
    return checked(fields, labels, "Check what changed the user-data after CAPA wrote it")


def _capa_endpoint(script: str) -> str | None:
    """Return the URL in CAPA's ENDPOINT variable: "" if it has none, or None if it is malformed."""
    if not re.search(r"(?m)^[ \t]*ENDPOINT=", script):
        return ""
    option = _assigned_value(script, r"[ \t]*ENDPOINT")
    if option is None:
        return None
    return option.removeprefix("--endpoint-url").strip()


def _assigned_value(script: str, name_pattern: str) -> str | None:
    """Return the VALUE of a script's line NAME="VALUE", or None unless there is exactly one."""
    values = re.findall(rf"(?m)^{name_pattern}=(.*)", script)
    if len(values) != 1:
        return None
    quoted = re.fullmatch(r'"([^"]*)"\s*', values[0])
    if not quoted:
        return None
    # CAPA writes the script with Go's html/template, which escapes a plus sign.
    return quoted[1].replace("&#43;", "+")
