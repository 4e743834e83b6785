"""The references' part of a boot: fetch their values, and reconcile the placed files."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping, Sequence
from typing import Any, Callable

from .. import paths
from ..aws.client import Session
from ..aws.retry import Deadline
from ..declarations.model import Declaration
from ..errors import Failure, as_failure
from ..report import log_and_console
from ..userdata.parts import Part
from . import desired, intake, offline_copy, opening, values
from .applied import Applied
from .desired import Desired
from .observed import Observed, in_words
from .state import Instance, Node
from .store.fetching import Fetcher
from .values import NOTHING_FETCHED, Fetched, FileValue, Origin

OUTAGE_SECONDS = 15.0  # how long a later boot waits out an outage, if it can go on without


class BootReferences:
    """The references of one boot: those in the user-data, after `ec2secrets add` and `remove`."""

    def __init__(self, instance: Instance, is_later_boot: bool) -> None:
        self._is_later_boot = is_later_boot
        self._damage: Failure | None = None
        self._volumes: list[str] = []  # the folders that cloud-init has yet to mount
        try:
            self.node = opening.load_for_changes(instance, Observed())
        except Failure as failure:  # the user-data's own references can still be delivered
            self._damage = failure
            self.node = Node(instance, Desired(), Applied(), Observed())
        node = self.node
        self.in_force = list(node.references.values())
        node.observed.sources = desired.sources_of(node.references)
        if node.applied.changing:
            from . import transaction

            transaction.recover(node)  # now, because a failed fetch must not leave half of a change
        node.observed.due_since = dict.fromkeys(node.applied.due, time.monotonic())
        for name, added in node.desired.added.items():
            if any(each.name == name and each != added for each in instance.references):
                node.observed.warnings[name] = (
                    f"the user-data's reference {name} is not used, because "
                    "`ec2secrets add` has given that name to another source"
                )

    def declare(self, declaration: Declaration) -> None:
        """Make the user-data's declaration part of the desired state, or refuse it."""
        node = self.node
        if declaration.services:
            from . import services  # each of these is here so that other boots do not load it

            services.guard(declaration.services)
        if self._damage:
            return
        if declaration != node.desired.at_launch:
            from . import conflicts

            existing = node.desired.placements()
            conflicts.refuse_bad_placements(declaration.files.values(), existing, node.secrets())
            node.desired.at_launch = declaration
            node.save_desired()

    def fetch(
        self, session: Session, region: str, user_data: Sequence[bytes], in_config: Sequence[str]
    ) -> None:
        """Write the file of every reference that the boot needs, or raise and write none.

        `in_config` names those that cloud-config's own keys use.
        """
        node = self.node
        is_later_boot = self._is_later_boot
        due = [each for each in self.in_force if not (each.boot and is_later_boot)]
        keeps_copy = bool(due) and session.settings.offline_boot
        node.instance = node.instance._replace(keeps_offline_copy=keeps_copy)
        offline_copy.delete_unused(node)

        saved = offline_copy.load(node) if keeps_copy else {}
        fetcher = Fetcher(session, node.instance.id, region, node.applied.origins, saved)
        if node.desired.placements():
            fetcher.meanwhile = _import_the_code_for_files
        fetched = NOTHING_FETCHED
        stand_ins: dict[str, FileValue] = {}
        dispensed: dict[str, Origin] = {}
        may_go_on = is_later_boot or bool(saved)
        for deadline in _deadlines(session, may_go_on) if due else []:
            fetched = fetched.then(fetcher.fetch(due, deadline))
            unreachable = set(fetched.unreachable())
            if unreachable and may_go_on:
                from . import outage  # here, so that only a boot in an outage loads it

                stand_ins = outage.stand_ins(node, unreachable, saved)
                if is_later_boot:
                    lacking = unreachable - stand_ins.keys()
                    dispensed = outage.dispensable(node, lacking, user_data, in_config)
            bridged = unreachable & {*stand_ins, *dispensed}
            due = [each for each in due if each.name not in {*fetched.values, *bridged}]
            if not due:
                break

        intake.note_failures(node, fetched)
        if due:
            intake.update_offline_copy(node)
            self._save()
            raise _announced(fetched.only([each.name for each in due]))

        taken = {**fetched.values, **stand_ins}
        values.create_all(taken)
        for each in self.in_force:
            if each.name in taken:
                intake.note_value(node, each, taken[each.name])
        node.observed.origins.update(dispensed)
        node.observed.note_absent()

    def prepare_late_step(
        self, parts: Sequence[Part], read_config: Callable[[], Mapping[str, Any]]
    ) -> None:
        """`parts` must have those that an #include or an archive brings."""
        if self.node.desired.at_launch and not self._is_later_boot:
            from . import late_step

            image_config = read_config()
            late_step.prepare(self.node, parts, image_config)
            self._volumes = late_step.mount_points(parts, image_config)

    def finish(self) -> None:
        """Reconcile the placed files, and save the records. This never raises."""
        node = self.node
        offline_copy.delete_unused(node)
        try:
            if self._damage:
                raise self._damage
            self._reconcile()
        except Exception as error:
            node.observed.warnings[paths.DESIRED] = f"no file was placed: {as_failure(error)}"
        for warning in node.observed.all_warnings():
            log_and_console(f"warning: {warning}")
        self._save()

    def _reconcile(self) -> None:
        node = self.node
        wants_more = node.desired.placements() or node.desired.refresh_seconds()
        if not (wants_more or node.applied.files or paths.SERVICES_RECORD.exists()):
            intake.update_offline_copy(node)
            return
        from . import late_step, reconcile  # here, so that only a node with placed files loads them

        node.observed.write()  # for a check that runs `ec2secrets exec`
        if late_step.is_to_come(node):  # which tries again, and reports what still fails
            waiting = late_step.waiting_files(node, self._volumes)
            now = node.desired.placements().keys() - waiting
            reconcile.run(node, reconcile.Trigger(only=now, is_boot=True))
            if not waiting:
                late_step.shorten_if_all_is_done(node)
            return
        reconcile.run(node, reconcile.Trigger(is_boot=True))
        for path, problem in node.observed.placement_failures.items():
            log_and_console(f"warning: {path} is not current: {in_words(problem)}")

    def _save(self) -> None:
        if self._damage:
            self.node.mark_as_saved()  # so that the damaged record stays, for someone to repair
        with contextlib.suppress(Failure):
            self.node.save()


def _import_the_code_for_files() -> None:
    from . import late_step, reconcile  # noqa: F401


def _deadlines(session: Session, may_go_on: bool) -> list[Deadline]:
    """Return the times at which the boot asks whether it can do without what is still missing."""
    last = session.fetch_deadline()
    if may_go_on and last.seconds > OUTAGE_SECONDS:
        return [Deadline.after(OUTAGE_SECONDS), last]
    return [last]


def _announced(failed: Fetched) -> Failure:
    """Return the boot's failure, and put the causes that it has no room for on the console."""
    main = failed.one_failure()
    for failure in dict.fromkeys(failed.failures.values()):
        if not main.cause.startswith(failure.cause):
            log_and_console(f"{failure} [{failure.code}]")
    return main
