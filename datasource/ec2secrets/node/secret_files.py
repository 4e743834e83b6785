"""Fetch what the references name, into files under /run: all of them, or none."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .. import files, report
from ..aws.client import Session
from ..aws.retry import Batch
from ..aws.stores import STORES
from ..errors import Failure
from ..report import Report
from ..stubs.references import Reference

_DEFAULT_STAGE = "AWSCURRENT"


class _Source(NamedTuple):
    store: str
    region: str
    name: str
    stage: str | None


def fetch(wanted: Sequence[Reference], region: str, session: Session, outcome: Report) -> None:
    """Write each reference's file. A source is read only once. `region` is the instance's."""
    if not wanted:
        return
    readers: dict[_Source, list[Reference]] = {}
    for reference in wanted:
        stage = None if reference.stage == _DEFAULT_STAGE else reference.stage
        source = _Source(reference.store, reference.region or region, reference.source, stage)
        readers.setdefault(source, []).append(reference)
    sources = list(readers)
    clients = [session.client(STORES[source.store], source.region) for source in sources]

    def read(number: int) -> dict[str, bytes]:
        source = sources[number]
        try:
            value = clients[number].get_value(source.name, source.stage)
        except Failure as failure:
            raise _naming(readers[source][0], failure) from None
        return {reference.name: _content(reference, value) for reference in readers[source]}

    def no_answer_error() -> Failure:
        number = batch.unfinished()[0]
        return _naming(readers[sources[number]][0], clients[number].no_answer_error())

    batch = Batch(read, range(len(sources)), "referenced secrets have arrived")
    session.run(batch, session.fetch_deadline(), no_answer_error)
    _write({name: content for read in batch.done.values() for name, content in read.items()})
    outcome.files = [{"name": reference.name, "source": reference.fields()} for reference in wanted]


def clear() -> None:
    for path in (_folder(), _unfinished_folder()):
        with files.named_errors(path):
            if path.exists():
                shutil.rmtree(path)


def _content(reference: Reference, value: bytes) -> bytes:
    if reference.key is None:
        return value
    try:
        members = json.loads(value)
    except (ValueError, RecursionError):
        members = None
    if not isinstance(members, dict):
        raise _bad_value(reference, "is not a JSON object", "Leave out key=, to get all of it")
    if reference.key not in members:
        raise _bad_value(reference, f"has no key {reference.key}", "Correct key=, or add that key")
    member = members[reference.key]
    if isinstance(member, float):  # as it was written: 1.10 is not 1.1 to everyone
        member = json.loads(value, parse_float=str)[reference.key]
    text = member if isinstance(member, str) else json.dumps(member)
    return text.encode(errors="surrogatepass")


def _bad_value(reference: Reference, fault: str, remedy: str) -> Failure:
    return Failure(f"reference {reference.name}: {reference.source} {fault}", remedy, "bad-value")


def _naming(reference: Reference, failure: Failure) -> Failure:
    return failure.with_cause(f"reference {reference.name}: {failure.cause}")


def _write(contents: dict[str, bytes]) -> None:
    """Write the files into a folder that gets its name only when it is complete."""
    report.make_folder()
    unfinished = _unfinished_folder()
    with files.named_errors(_folder()):
        unfinished.mkdir(mode=0o700)
        for name, content in contents.items():
            descriptor = os.open(unfinished / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            with open(descriptor, "wb") as file:
                file.write(content)
        unfinished.rename(_folder())


def _folder() -> Path:
    return report.beside("secrets")


def _unfinished_folder() -> Path:
    return report.beside(".secrets.new")
