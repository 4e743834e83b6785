"""`ec2secrets apply`: make one file's declaration part of the desired state, and reconcile."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ... import limits, paths
from ...declarations.model import Declaration, merge
from ...errors import Failure
from ...node import last_boot
from ...userdata.inputs import File
from .. import actions, comparing, conflicts, desired, opening, reconcile, recording, transaction
from ..content import NotFetched, names_used_by
from ..desired import Desired
from ..observed import failure_from
from ..state import Node
from ..values import Fetched
from . import steps


class Outcome(NamedTuple):
    changes: list[str]  # such as "added secret db" and "changed /etc/app.conf"
    warnings: list[str]
    failures: list[Failure]


def run(source: str, file: File, dry_run: bool) -> Outcome:
    """`source` identifies the file, so that what it no longer declares can be removed."""
    opening.usable_boot()
    with steps.at_work():
        with last_boot.lock(paths.FETCH_LOCK):
            with opening.locked() as node:
                declaration = _read(node, source, file)
                wanted = _with_declaration(node, source, declaration)
            fetched = _fetch(node, wanted, declaration)

            with opening.locked() as node:
                wanted = _with_declaration(node, source, declaration)  # `place` may have run
                fetched = fetched.only(wanted.references(node.instance.references))
                changes = list(_differences(node.desired.applied.get(source), declaration))
                if dry_run:
                    return _preview(node, wanted, fetched, changes)
                outcome = _carry_out(node, wanted, fetched, changes)
                ready = actions.ready(node)
        outcome.failures.extend(steps.run_actions(ready))
    return outcome


def late_step() -> list[Failure]:
    """Write a first boot's declared files, with the values that it has. Return what is wrong."""
    opening.usable_boot()
    with steps.at_work():
        with opening.locked() as node:
            result = reconcile.run(node, reconcile.Trigger())
            node.observed.overwritten.clear()  # a package or a module has written its default
            failures = result.named_failures()
            for path, problem in node.observed.placement_failures.items():
                if path not in result.failures and path not in node.desired.placed:
                    failures.append(failure_from(problem).with_cause(f"{path}: {problem['cause']}"))
            ready = actions.ready(node)
        return failures + steps.run_actions(ready)


def _read(node: Node, source: str, file: File) -> Declaration:
    from ...declarations import reading  # here, so that the late step does not load it

    others = copy.copy(node.desired)
    others.applied = {name: each for name, each in others.applied.items() if name != source}
    known = others.references(node.instance.references)
    return reading.read_file(file.content, file.name, known.values())


def _with_declaration(node: Node, source: str, declaration: Declaration) -> Desired:
    """Return the desired state that the file asks for, unless it conflicts with the rest."""
    wanted = copy.copy(node.desired)
    wanted.applied = {**wanted.applied, source: declaration}
    merge([Declaration(wanted.added, wanted.placed), *wanted.applied.values()])

    references = wanted.references(node.instance.references)
    if len(references) > limits.REFERENCES:
        cause = f"this node would be over the limit of {limits.REFERENCES} references"
        raise Failure(cause, "Take several values from one file", "too-large")
    secrets = node.secrets()._replace(references=references)
    conflicts.refuse_bad_placements(declaration.files.values(), node.desired.placements(), secrets)

    dropped = node.references.keys() - references.keys()
    for path, placement in wanted.placements().items() if dropped else ():
        if needed := sorted(dropped & names_used_by(placement, node.secrets())):
            cause = f"{path} still needs the secret {needed[0]}"
            raise Failure(cause, "Keep the secret, or remove that file first", "bad-declaration")
    return wanted


def _fetch(node: Node, wanted: Desired, declaration: Declaration) -> Fetched:
    """Fetch the file's secrets, and any that it has stopped overriding.

    If a new one fails, raise, so that it does not fail the next boot.
    """
    in_force = node.references
    references = wanted.references(node.instance.references)
    new = [name for name, each in references.items() if in_force.get(name) != each]
    renewed = [name for name, each in declaration.secrets.items() if not each.boot]
    fetched = steps.fetch(node, [references[name] for name in dict.fromkeys([*new, *renewed])])
    if failures := fetched.only(new).failures:
        raise fetched.only(failures).one_failure()
    return fetched


def _carry_out(node: Node, wanted: Desired, fetched: Fetched, changes: list[str]) -> Outcome:
    before = node.desired
    held = node.secrets().values
    transaction.discard_staged(node, before.placements().keys() - wanted.placements().keys())
    node.desired = wanted
    try:
        recording.save_new_files(node)
    except Failure:
        node.desired = before
        raise
    node.observed.keep_only(desired.sources_of(node.references))
    for path in wanted.declared_files():
        recording.drop_failed_place(node, path)

    result = reconcile.run(node, reconcile.Trigger(fetched))
    placements = wanted.placements()
    for path in result.changed:
        if path.startswith("/"):
            changes.append(f"{'changed' if path in placements else 'removed'} {path}")
        elif path in held:
            changes.append(f"changed the value of {path}")
    failures = [*dict.fromkeys(fetched.failures.values()), *result.named_failures()]
    return Outcome(changes, result.warnings, failures)


def _preview(node: Node, wanted: Desired, fetched: Fetched, changes: list[str]) -> Outcome:
    """Say which files differ. No check runs, since a check needs the new file in place."""
    secrets = Node(node.instance, wanted, node.applied, node.observed).secrets(fetched.values)
    failures = list(dict.fromkeys(fetched.failures.values()))
    placements = wanted.placements()
    held = node.secrets().values
    for name, value in fetched.values.items():
        if name in held and held[name].content != value.content:
            changes.append(f"changed the value of {name}")
    changes += [f"removed {path}" for path in node.applied.files if path not in placements]
    for path, placement in placements.items():
        try:
            names = names_used_by(placement, secrets)
            found = comparing.compare(placement, names, secrets, node.applied)
        except NotFetched:
            continue
        except Failure as failure:
            failures.append(failure.with_cause(f"{path}: {failure.cause}"))
            continue
        if found and found.differs:
            changes.append(f"changed {path}")
    return Outcome(changes, [], failures)


def _differences(old: Declaration | None, new: Declaration) -> Iterator[str]:
    old = old or Declaration()
    yield from _differences_in("secret", old.secrets, new.secrets)
    yield from _differences_in("file", old.files, new.files)
    yield from _differences_in("service", old.services, new.services)
    if old.refresh != new.refresh:
        yield f"set the timer to {new.refresh} s" if new.refresh else "removed the timer"


def _differences_in(
    noun: str, old: Mapping[str, object], new: Mapping[str, object]
) -> Iterator[str]:
    for name in new:
        if old.get(name) != new[name]:
            yield f"{'redeclared' if name in old else 'declared'} the {noun} {name}"
    for name in old:
        if name not in new:
            yield f"dropped the {noun} {name}"
