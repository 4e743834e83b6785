"""Read the declarations of some parts, and collect every mistake, without raising for any."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..errors import Failure
from ..references import search
from ..references.mistake_lists import Mistake
from ..references.syntax import Reference
from ..userdata.parts import ARCHIVE, Part
from . import config_values, key_text, signs
from .building import Builder
from .model import Declaration
from .problems import Enough, Problems


class Survey(NamedTuple):
    parts: list[Part]  # without the key. A part that had none is the same object.
    declaration: Declaration  # with mistakes, only what could be read
    names: Collection[str]  # of the secrets, even those that have a mistake
    mistakes: list[Mistake]


def of(members: Sequence[Part], known: Collection[Reference] = ()) -> Survey:
    """Read the parts. Their declarations may also name a reference that is in `known`."""
    found: list[Mistake] = []
    rest = list(members)
    declaration = Declaration()
    names: Collection[str] = ()
    with contextlib.suppress(Enough):
        values = []
        for index, part in enumerate(members):
            if signs.may_declare(part):
                problems = Problems(part, found)
                rest[index], nodes = key_text.take(part, problems)
                values += [(node, problems) for node in nodes]
                _check_archive(part, found)
        if values:
            builder = Builder(readable_references(rest))
            names = builder.names
            for node, problems in values:
                builder.add(node, problems)
            declaration = builder.finish(known)
    return Survey(rest, declaration, names, found)


def of_values(
    members: Sequence[Part], references: Iterable[Reference]
) -> tuple[list[str], list[Mistake]]:
    """Return the names that cloud-config's own keys use, and the mistakes in those uses."""
    by_name = {reference.name: reference for reference in references}
    names: list[str] = []
    found: list[Mistake] = []
    with contextlib.suppress(Enough):
        for part in filter(search.may_call_secret, members):
            names += config_values.check(part, by_name, Problems(part, found))
    return list(dict.fromkeys(names)), found


def has_key(part: Part) -> bool:
    """Tell whether a part has a declaration, sound or not."""
    found: list[Mistake] = []
    with contextlib.suppress(Enough):
        if signs.may_declare(part) and key_text.take(part, Problems(part, found))[1]:
            return True
    return bool(found)


def readable_references(members: Sequence[Part]) -> Iterator[Reference]:
    """Yield the reference of each line that has no mistake. Other checks name those that have."""
    with contextlib.suppress(Failure):
        for line in search.lines_that_mention_us(members):
            with contextlib.suppress(Failure):
                yield from filter(None, [line.reference()])


def _check_archive(part: Part, found: list[Mistake]) -> None:
    if part.kind != ARCHIVE:
        return
    from ..userdata import checks

    try:
        entries = list(checks.archive_entries(part, checks.load_yaml(part.body.decode())[1]))
    except Exception:  # PyYAML raises many kinds. cloud-init takes nothing from such an archive.
        return
    for entry in filter(has_key, entries):
        found.append(Mistake(out_of_reach(entry)))


def out_of_reach(part: Part) -> Failure:
    """Make the error for a declaration in a part that only cloud-init unpacks or fetches."""
    cause = f"{part.where} has a declaration, which is read too late there"
    remedy = "Move it to a #cloud-config part of the user-data itself"
    return Failure(cause, remedy, "bad-declaration")
