"""Write the loader's part, and find it again in user-data."""

from __future__ import annotations

import email
import json
import re
from collections.abc import Sequence
from pathlib import Path

from .. import limits
from ..aws.endpoints import partition_of
from ..errors import Failure
from ..stubs import finding, pointer
from ..stubs.pointer import LOADER_MARK, Pointer
from ..userdata import wrappings
from ..userdata.parts import BOOTHOOK, INCLUDE, INCLUDE_ONCE, PART_HANDLER, Part, is_boothook
from . import archive, writing

_LOADER_TEXT = Path(__file__).parents[1] / "loading/loader.txt"
_CODE_LINE = re.compile(rb"(?m)^CODE=(\{.*\})")  # terraform/modules/references reads it too
_FIELDS = ("region", "prefix", "chunks", "sha256")
_EKS_BYTES = 3 * 1024  # the most that a managed node group or Karpenter is known to add


def part(code: Pointer, lines: Sequence[str] = ()) -> Part:
    """Return the loader that fetches `code`. `lines` are comments for its head, such as settings.

    The Terraform modules write the same text.
    """
    fields = {name: getattr(code, name) for name in _FIELDS}
    fields["suffix"] = partition_of(code.region).suffix
    if code.version_ids:
        fields["version_ids"] = [code.version_id(number) for number in range(code.chunks)]
    code_line = "CODE=" + json.dumps(fields, separators=(",", ":"), sort_keys=True)
    text = "\n".join([*lines, code_line, _LOADER_TEXT.read_text(encoding="utf-8")])
    return Part("the loader", PART_HANDLER, b"#part-handler" + LOADER_MARK + b"\n" + text.encode())


def guard() -> Part:
    """Return a boothook that fails the boot if a tool drops the loader. A stub has its own."""
    head = b"#!/bin/sh\n[ -e /run/ec2secrets/status.json ] && exit 0\n"
    return Part("the loader's guard", BOOTHOOK, head + writing.fallback_commands(has_loader=True))


def eks_warnings(user_data: bytes) -> list[str]:
    """Warn if text user-data fits EC2's limit now, but may not once EKS has added its own part."""
    if len(user_data) + _EKS_BYTES <= limits.STUB_BYTES:
        return []
    return [
        f"the user-data is {len(user_data):,} of EC2's {limits.STUB_BYTES:,} bytes, which may "
        "leave no room for the 2 to 3 KB that an EKS managed node group or Karpenter adds. For "
        "those, move a script into a payload with `ec2secrets publish --loader --keep`"
    ]


def code_in(user_data: bytes, parts: Sequence[Part]) -> Pointer | None:
    """Return where the loader in `user_data` finds its code, or None if there is no loader.

    `parts` are the parts of `user_data`. Raise a Failure if the loader cannot work where it is.
    """
    for index, candidate in enumerate(parts):
        if not _has_loader_text(candidate):
            continue
        if candidate.kind != PART_HANDLER or not _stock_cloud_init_finds_loader(user_data):
            cause = "stock cloud-init would not see the loader as a part, as under a #! line"
            remedy = "Make the stub the whole user-data: in CDK, with UserData.custom()"
            raise Failure(cause, remedy, "misplaced-loader")
        _refuse_early_parts(parts[:index])
        if any(map(finding.is_capa_include, parts)):
            cause = "stock cloud-init fails on CAPA's stub before it runs the loader"
            raise Failure(cause, "Use an image with the datasource", "misplaced-loader")
        refuse_includes(parts)
        return _read_code_line(candidate)
    return None


def refuse_includes(public_parts: Sequence[Part]) -> None:
    """Refuse an #include, which stock cloud-init follows before it runs the loader.

    If the #include failed, the loader would never run, and nothing would hold the boot back.
    """
    for each in public_parts:
        if each.kind in (INCLUDE, INCLUDE_ONCE):
            cause = f"{each.where} is an #include, which would be followed before the loader runs"
            raise Failure(cause, "Move it into a payload", "misplaced-loader")


def _has_loader_text(candidate: Part) -> bool:
    """Tell whether a part has a loader in it. One that a script only quotes does not count."""
    text_before, mark, _ = candidate.body.partition(LOADER_MARK)
    if not mark:
        return False
    return candidate.kind == PART_HANDLER or not finding.ends_inside_quotation(text_before)


def _refuse_early_parts(parts_before_loader: Sequence[Part]) -> None:
    """Refuse the kinds of part that cloud-init runs as soon as it meets them."""
    for each in parts_before_loader:
        if each.kind == PART_HANDLER or is_boothook(each.kind, each.body):
            cause = f"{each.where} stands above the loader, so it would run too early"
            raise Failure(cause, "Make the loader the first part", "misplaced-loader")


def _stock_cloud_init_finds_loader(user_data: bytes) -> bool:
    """Look for the loader as stock cloud-init parses user-data, without ec2secrets' repairs."""
    text = _gunzipped(wrappings.from_base64(user_data) or user_data)
    if not wrappings.stock_takes_for_mime(text):
        return False
    leaves = [leaf for leaf in email.message_from_bytes(text).walk() if not leaf.is_multipart()]
    bodies = [_gunzipped(bytes(leaf.get_payload(decode=True) or b"")) for leaf in leaves]
    return any(body.startswith(b"#part-handler") and LOADER_MARK in body for body in bodies)


def _gunzipped(data: bytes) -> bytes:
    return wrappings.gunzip(data, limits.BYTES) or data


def _read_code_line(loader: Part) -> Pointer:
    remedy = "Use the loader exactly as it was printed"
    try:
        written = json.loads(_CODE_LINE.findall(loader.body)[0])
    except (IndexError, ValueError):
        raise Failure("the loader does not say where its code is", remedy, "bad-stub") from None
    fields = {name: written.get(name) for name in _FIELDS}
    fields |= {"store": archive.STORE.name, "keep": True}
    if written.get("version_ids") is not None:
        fields["version_ids"] = written["version_ids"]
    labels = {name: f"the loader's {name}" for name in fields}
    return pointer.checked(fields, labels, remedy)
