"""Read the user's files, and refuse what a node could not run."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Sequence

import yaml

from ec2secrets.cli.terminal import read_file
from ec2secrets.errors import Failure
from ec2secrets.publishing.payload import as_file

from .. import compose, headers, mime, packing, parts, stub
from ..parts import Part

_CORRECT = "Correct it and publish it again"


def name_of(path: str) -> str:
    return "standard input" if path == "-" else path


def read(path: str) -> bytes:
    return as_file(read_file(path), path).content


def checked(files: Sequence[tuple[str, bytes]]) -> list[Part]:
    """The parts of all the files, each given as a path and its content."""
    found = []
    for path, data in files:
        own = parts.runnable(mime.read(data, name_of(path), gzip_layers=1))
        if not own:
            raise Failure(f"{name_of(path)} is empty", "Check what wrote it")
        if stub.stubs_among(own):
            raise Failure(f"{name_of(path)} is already a stub", "Publish the real user-data")
        found += own
    has_handler = any(part.kind == parts.PART_HANDLER for part in found)
    for part in found:
        if part.kind not in parts.KNOWN and not has_handler:
            raise Failure(f"{part.where} is {part.kind}, a type that cloud-init skips", _CORRECT)
        if flaw := _flaw(part):
            raise Failure(f"{part.where} {flaw}", _CORRECT)
    return found


def payload(paths: Sequence[str]) -> bytes:
    files = [(path, read(path)) for path in paths]
    found = checked(files)
    if len(files) > 1:
        return compose.multipart(compose.in_order(found))
    data = files[0][1]
    if data.startswith(packing.GZIP_MAGIC) or headers.document_start(memoryview(data)) is not None:
        return data.removeprefix(BOM_UTF8)  # the node cleans its parts, each by its own first line
    return parts.as_if_clean(data)


def _flaw(part: Part) -> str:
    if part.kind.startswith(parts.SCRIPT) and not part.body.startswith(b"#!"):
        return "is a script that does not begin with #!"
    if part.kind == parts.JINJA:
        template = part.body.partition(b"\n")[2]
        if not (parts.MARKER.match(template.lstrip()) or template.lstrip().startswith(b"{")):
            return "is a Jinja template that does not go on with #cloud-config or #!"
    wanted = {parts.CLOUD_CONFIG: dict, parts.NODE_CONFIG: dict, parts.ARCHIVE: list}.get(part.kind)
    if wanted:
        try:
            if not isinstance(yaml.safe_load(part.body), wanted):
                return f"holds no YAML {'mapping' if wanted is dict else 'list'}"
        except Exception as error:  # PyYAML lets many kinds through
            mark = getattr(error, "problem_mark", None)  # the error's own text quotes the secret
            return "is not valid YAML" + (f" (line {mark.line + 1})" if mark else "")
    return ""
