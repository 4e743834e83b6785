"""Fetch what the references name, into files under /run: all of them, or none."""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import files, limits, report
from ..aws.client import Client, Session
from ..aws.retry import Batch
from ..aws.stores import STORES
from ..errors import Failure, Transient
from ..stubs.references import Reference

_UNFINISHED_FOLDER = ".secrets.new"


def folder() -> Path:
    return report.beside("secrets")


def fetch(
    wanted: Sequence[Reference], instance_id: str, region: str, session: Session
) -> dict[str, bytes]:
    """Return the content of each file by its name. An optional one that is absent is left out.

    A source is read only once, however many files come from it.
    """
    by_source: dict[object, list[Reference]] = {}
    for written in wanted:
        each = written.resolved(instance_id, region)
        key = (each.store, each.source, each.is_path, each.stage or "AWSCURRENT")
        by_source.setdefault(key, []).append(each)
    sources = [_Source(readers, session, region) for readers in by_source.values()]

    def no_answer_error() -> Failure:
        source = sources[batch.unfinished()[0]]
        return source.named(source.client.no_answer_error())

    batch = Batch(
        lambda n: sources[n].read(), range(len(sources)), "referenced secrets have arrived"
    )
    if sources:
        session.run(batch, session.fetch_deadline(), no_answer_error)
    return {name: content for found in batch.done.values() for name, content in found.items()}


def write(contents: Mapping[str, bytes]) -> None:
    """Write the files into a folder that gets its name only when it is complete."""
    report.make_folder()
    unfinished = report.beside(_UNFINISHED_FOLDER)
    with files.named_errors(folder()):
        unfinished.mkdir(mode=0o700)
        for name, content in contents.items():
            (unfinished / name).touch(0o600)
            (unfinished / name).write_bytes(content)
        unfinished.rename(folder())


def clear() -> None:
    for path in (folder(), report.beside(_UNFINISHED_FOLDER)):
        with files.named_errors(path):
            if path.exists():
                shutil.rmtree(path)


class _Source:
    """One secret, parameter or path, and the references that read it."""

    def __init__(self, readers: Sequence[Reference], session: Session, region: str) -> None:
        self._readers = readers
        self._first = readers[0]
        self.client: Client = session.client(
            STORES[self._first.store], self._first.region or region
        )
        # A retry goes on from the page that failed, or a long path would never get past a quota.
        self._members: dict[str, str] = {}
        self._next_page: str | None = ""

    def read(self) -> dict[str, bytes]:
        """Make one attempt to get the content of each reader's file."""
        try:
            if self._first.is_path:
                value = self._read_path(self._first.source.rstrip("/"))
            else:
                value = self.client.get_value(self._first.source, self._first.stage)
        except Failure as failure:
            if failure.code == "not-found" and all(each.optional for each in self._readers):
                return {}
            raise self.named(failure) from None
        contents = {each.name: _content(each, value) for each in self._readers}
        return {name: content for name, content in contents.items() if content is not None}

    def named(self, failure: Failure) -> Failure:
        return failure.with_cause(f"reference {self._first.name}: {failure.cause}")

    def _read_path(self, path: str) -> bytes:
        """Every parameter below the path, as one JSON object."""
        while self._next_page is not None:
            page, self._next_page = self.client.get_page(path, self._next_page)
            self._members |= {name.removeprefix(f"{path}/"): page[name] for name in page}
            if len(self._members) > limits.PATH_PARAMETERS:
                cause = f"{path} is over the limit of {limits.PATH_PARAMETERS:,} parameters"
                raise Failure(cause, "Name a path further down", "too-large")
        if not self._members:
            self._next_page = ""
            raise Transient(f"there is no parameter below {path}", "Check the path", "not-found")
        return json.dumps(self._members, sort_keys=True, ensure_ascii=False).encode()


def _content(reference: Reference, value: bytes) -> bytes | None:
    """Apply key= and format= to a value. None means that an optional key is absent."""
    if not (reference.key or reference.format):
        return value
    try:
        # A number is kept as the bytes that were written: 1.10 is not 1.1 to everyone.
        found = json.loads(value, parse_float=str.encode, parse_int=str.encode)
    except (ValueError, RecursionError):
        raise _bad_value(reference, "is not valid JSON") from None
    if not isinstance(found, dict):
        raise _bad_value(reference, "is not a JSON object")
    if key := reference.key:
        for step in [key] if key in found else key.split("."):
            if not isinstance(found, dict) or step not in found:
                if reference.optional:
                    return None
                raise _bad_value(reference, f"has no key {key}")
            found = found[step]
    text = _as_environment(reference, found) if reference.format else _as_text(found)
    return text.encode(errors="surrogatepass")


def _as_environment(reference: Reference, members: object) -> str:
    """Write NAME="value" lines. In double quotes, systemd and a shell have the same escapes."""
    if not isinstance(members, dict):
        raise _bad_value(reference, f"has no JSON object at {reference.key}, as format=env needs")
    lines = {}
    for member, value in members.items():
        name = re.sub("[^A-Za-z0-9_]", "_", member)
        text = re.sub(r'([\\"$`])', r"\\\1", _as_text(value))
        if name in lines:
            raise _bad_value(reference, "has two members that give a variable the same name")
        if not re.match(r"\D", name) or "\0" in text:
            raise _bad_value(reference, "has a name that is empty or begins with a digit, or a NUL")
        lines[name] = f'{name}="{text}"\n'
    return "".join(lines.values())


def _as_text(value: object) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else _as_json(value)


def _as_json(value: Any) -> str:
    if isinstance(value, dict):
        members = [f"{json.dumps(name)}: {_as_json(value[name])}" for name in value]
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_json, value)) + "]"
    return value.decode() if isinstance(value, bytes) else json.dumps(value)


def _bad_value(reference: Reference, fault: str) -> Failure:
    remedy = (
        "Correct the value, or key= and format=. Without those two, the file is the whole value"
    )
    return Failure(f"reference {reference.name}: {reference.source} {fault}", remedy, "bad-value")
