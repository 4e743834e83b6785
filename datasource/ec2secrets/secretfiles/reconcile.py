"""Bring the files in line with the desired state. No other code writes or removes a placed file.

A boot and every command call run(), and differ only in the Trigger that they give it. The actions
that a change makes due are left to the caller, which runs them without the lock: see actions.py.
"""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Callable, NamedTuple

from ..errors import Failure, as_failure
from . import checks, comparing, groups, intake, recording, transaction, upkeep
from .comparing import Comparison
from .content import NotFetched, names_used_by
from .disk import destination, folders
from .observed import problem
from .state import Node
from .values import NOTHING_FETCHED, Fetched


class Trigger(NamedTuple):
    fetched: Fetched = NOTHING_FETCHED  # what has just come from the store
    only: Collection[str] | None = None  # the paths to reconcile, if not all
    all_or_nothing: bool = False  # whether any failure holds back every new value
    is_boot: bool = False  # whether this is cloud-init's network stage
    is_new_place: bool = False  # whether the user asks for a file from the values as they are


class Outcome:
    def __init__(self) -> None:
        self.changed: list[str] = []  # names of references, and placed files
        self.replaced: list[str] = []  # the files that had someone else's content
        self.warnings: list[str] = []
        self.failures: dict[str, Failure] = {}  # by the path that is at fault
        self.unit_failures: dict[str, Failure] = {}  # of drop-ins and the timer

    def named_failures(self) -> list[Failure]:
        failures = {**self.failures, **self.unit_failures}
        return [each.with_cause(f"{name}: {each.cause}") for name, each in failures.items()]


def run(node: Node, trigger: Trigger) -> Outcome:
    """Reconcile, with the node's lock held."""
    transaction.recover(node)
    intake.note_failures(node, trigger.fetched)
    outcome = _Reconcile(node, trigger).run()
    outcome.unit_failures = upkeep.of_services(node)
    if trigger.only is None and not trigger.is_boot:  # a timer must not beat the late step
        outcome.unit_failures.update(upkeep.of_timer(node))
    node.observed.unit_failures = {
        unit: problem(failure) for unit, failure in outcome.unit_failures.items()
    }
    return outcome


class _Reconcile:
    def __init__(self, node: Node, trigger: Trigger) -> None:
        self._node = node
        self._trigger = trigger
        self._secrets = node.secrets(trigger.fetched.values)
        self._placements = {
            path: each
            for path, each in node.desired.placements().items()
            if trigger.only is None or path in trigger.only
        }
        self._groups = groups.of(self._placements.values())
        self._needs = {
            path: names_used_by(each, self._secrets) for path, each in self._placements.items()
        }
        self._comparisons: dict[str, Comparison] = {}
        self._failed_checks: dict[str, Failure] = {}
        self._orphans: dict[str, Failure] = {}  # files whose reference has left the user-data
        self._mount_point = functools.cache(folders.mount_point)
        self._outcome = Outcome()
        self._transaction = transaction.Transaction(node)
        self._intake = intake.Intake(node, trigger.fetched)

    def run(self) -> Outcome:
        self._remove_unwanted_files()
        self._for_each(self._placements, self._compare)
        applied = self._node.applied
        files_before = dict(applied.files)
        origins_before = dict(applied.origins)
        try:
            decision = self._change_files()
        except BaseException:  # which includes Ctrl-C and SIGTERM
            applied.files = files_before
            applied.origins = origins_before
            self._transaction.undo(self._transaction.changes)
            self._intake.keep_only(())
            self._intake.finish({}, ())  # so that `status` names the values that are held back
            with contextlib.suppress(Failure):  # the disk may have a record of what is now undone
                self._node.save_applied()
            raise
        self._outcome.changed += self._intake.finish(self._failed_checks, decision.held_references)
        self._note_what_happened(decision)
        self._transaction.discard_old_files()
        return self._outcome

    def _change_files(self) -> groups.Decision:
        """After each step, a failure may hold back more files, whose changes are then undone."""
        changes = self._transaction
        held = self._decide().held_files
        wanted = {
            path: each
            for path, each in self._comparisons.items()
            if (path not in held if each.is_new else each.differs)  # a repair needs no new value
        }
        self._for_each(wanted, lambda path: changes.stage(wanted[path], self._must_sync(path)))
        self._undo_what_is_held()

        try:
            changes.begin()
        except Failure as failure:
            self._outcome.failures.update(dict.fromkeys(changes.at_risk(), failure))
        self._intake.take(self._values_to_take(self._undo_what_is_held()))
        self._for_each(list(changes.changes), changes.commit)

        self._run_checks(self._undo_what_is_held())
        decision = self._undo_what_is_held()
        changes.sync()

        comparisons = {**self._comparisons, **changes.changes}
        for path, each in comparisons.items():
            is_applied = path in changes.changes or not (each.differs or each.is_new)
            if is_applied:
                self._record(each, decision)
        self._intake.note_ages()
        changes.end()
        return decision

    def _must_sync(self, path: str) -> bool:
        """A boot does not wait for a new file to reach the disk, if the next can write it too."""
        is_once = self._secrets.are_for_first_boot(self._needs[path])
        return not self._trigger.is_boot or is_once or bool(self._comparisons[path].old)

    def _compare(self, path: str) -> None:
        if path in self._node.applied.changing:
            raise recording.INTERRUPTED
        destination.discard_hidden(Path(path))  # which a killed run may have left
        try:
            found = comparing.compare(
                self._placements[path], self._needs[path], self._secrets, self._node.applied
            )
        except NotFetched:
            return
        except Failure as failure:
            if failure.code != "no-reference":
                raise
            self._orphans[path] = failure
            return
        if found:
            self._comparisons[path] = found

    def _decide(self) -> groups.Decision:
        node = self._node
        secrets = self._secrets
        lacking = [name for name in secrets.references if name not in secrets.values]
        failing = node.observed.failures().keys() - self._trigger.fetched.values.keys()
        stale = {name for name, value in secrets.values.items() if value.origin.is_stale}
        unavailable = {name for name in lacking if not secrets.references[name].boot}
        is_new_place = self._trigger.is_new_place
        if not is_new_place:
            unavailable |= failing - stale if self._trigger.is_boot else failing
        rejected = {
            path: [
                name for name, each in secrets.versions(versions).items() if each == versions[name]
            ]
            for path, versions in node.applied.rejected.items()
        }
        situation = groups.Situation(
            groups=self._groups,
            needs=self._needs,
            comparisons=self._comparisons,
            failed_files=self._outcome.failures,
            failed_checks=self._failed_checks,
            rejected=rejected,
            unavailable=unavailable,
            stale=set() if is_new_place else stale,
            is_boot=self._trigger.is_boot,
            all_or_nothing=self._trigger.all_or_nothing,
        )
        return groups.decide(situation)

    def _undo_what_is_held(self) -> groups.Decision:
        decision = self._decide()
        unwanted = [
            path
            for path, each in self._transaction.changes.items()
            if path in self._outcome.failures or (path in decision.held_files and each.needs_check)
        ]
        self._transaction.undo(unwanted)
        self._intake.keep_only(self._values_to_take(decision))
        return decision

    def _values_to_take(self, decision: groups.Decision) -> set[str]:
        fetched = self._trigger.fetched
        has_failed = fetched.failures or self._outcome.failures or self._failed_checks
        if self._trigger.all_or_nothing and has_failed:
            return set()
        return fetched.values.keys() - decision.held_references

    def _run_checks(self, decision: groups.Decision) -> None:
        runner = checks.Runner(self._trigger.is_boot)
        for group in self._groups:
            members = [self._comparisons[path] for path in group if path in self._comparisons]
            judged = [each for each in members if each.needs_check]
            if not judged or group & decision.held_files:
                continue
            if failure := runner.first_failure(members):
                for each in sorted(judged, key=lambda each: each.path):
                    self._failed_checks[each.placement.destination] = failure
                    recording.note_rejection(self._node, each)

    def _record(self, comparison: Comparison, decision: groups.Decision) -> None:
        path = comparison.placement.destination
        is_held = path in decision.held_files
        if is_held and comparison.needs_check:
            return  # its record has to go on saying that a check is needed
        is_once = self._secrets.are_for_first_boot(self._needs[path])
        mount = self._mount_point(os.path.dirname(path))
        recording.note_file(self._node, comparison, mount, is_once, path in self._failed_checks)

    def _note_what_happened(self, decision: groups.Decision) -> None:
        outcome = self._outcome
        outcome.failures.update(self._failed_checks)
        for path, each in self._transaction.changes.items():
            if each.differs:
                outcome.changed.append(path)
            if each.old_text and each.old_text != each.new_text and not each.is_intact:
                outcome.replaced.append(path)
                outcome.warnings += recording.note_overwrite(self._node, each)
        for path, failure in self._orphans.items():
            outcome.warnings.append(f"{path} is left as it is: {failure}")

        stale = set(self._node.observed.stale())
        for path in self._placements:
            if fault := outcome.failures.get(path) or self._orphans.get(path):
                recording.note_failure(self._node, path, fault)
            elif path in decision.held_files and self._has_missed_a_value(path, stale):
                recording.note_held_back(self._node, path)
            else:
                is_current = path not in decision.held_files and not self._needs[path] & stale
                recording.note_no_failure(self._node, path, is_current)
        recording.tidy(self._node)
        intake.update_offline_copy(self._node)

    def _has_missed_a_value(self, path: str, stale: set[str]) -> bool:
        """A file that differs only from the offline copy may well be the newer of the two."""
        comparison = self._comparisons.get(path)
        if not comparison or not comparison.is_new:
            return False
        names = comparison.new_versions().keys()
        return not (names and names <= stale and comparison.is_intact)

    def _remove_unwanted_files(self) -> None:
        """A file that cannot be deleted loses its record too, or it would fail every run."""
        applied = self._node.applied
        known = applied.files if self._trigger.only is None else self._trigger.only
        for path in [each for each in known if each not in self._placements]:
            try:
                if path in applied.files and _remove(path, self._node):
                    self._outcome.changed.append(path)
            except Failure as failure:
                warning = f"{path} is no longer renewed, but still has its value: {failure.cause}"
                self._outcome.warnings.append(warning)
            destination.discard_hidden(Path(path))
            recording.drop_file(self._node, path)

    def _for_each(self, paths: Iterable[str], step: Callable[[str], None]) -> None:
        """Take a step for each file. One that fails stops no other."""
        for path in paths:
            try:
                step(path)
            except Exception as error:
                self._outcome.failures[path] = as_failure(error)


def _remove(path: str, node: Node) -> bool:
    """Take ec2secrets' part of a file away. Return False if there was none."""
    old = comparing.read(path, node.applied)
    rest = comparing.without_own_text(old, node.applied.files[path])
    if rest == old:
        return False
    if rest and rest.access:
        destination.write(Path(path), rest.content, rest.access)
    else:
        destination.delete(Path(path))
    with contextlib.suppress(Failure):
        destination.sync_folder(Path(path))
    return True
