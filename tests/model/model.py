"""What the node has been asked and told, and so whether all is right.

The model sees only what is outside the product: the commands, the store's answers, the files, and
the checks and actions that ran. It does not say how a run must go, only what may come of it.
"""

from __future__ import annotations

import itertools

from . import catalogue
from .catalogue import ACTIONS, IN_USER_DATA, PATHS, SHARED
from .machine import THEIRS
from .store import DENIED, NO_ANSWER, Version


class Model:
    def __init__(self, world):
        self.world = world
        # What has been asked for.
        self.references = set(IN_USER_DATA)
        self.files = {}  # by path
        self.failed_places = set()
        self.unsaved_failures = set()  # those of them that a full disk may lose at a reboot
        self.maybe_failed_places = set()  # these met trouble, so their record may say either

        # What the store has said, by each reference's name.
        self.known = {}  # the last text that this boot got. After a kill, also the one before.
        self.taken = {}  # the last version in its own file, on any boot. After trouble, several.
        self.refused = set()  # denied or missing, when the store last answered
        self.surely_recorded = set()  # those refusals that a run with room on its disk has heard
        self.unreachable = set()  # at the last attempt
        self.stale = {}  # this boot has gone on without the store, with these texts if any
        self.from_replica = set()
        self.has_twins = set()  # one text has come as two versions, which a lost file cannot show
        self.views = []  # each set of values that was current together, as far as the node knew

        # What has been done, by each file's path.
        self.applied = dict.fromkeys(PATHS)  # the text that ec2secrets last left there
        self.latest = dict(self.applied)  # the same, but with the changes of a killed run
        self.placed_alone = {}  # by a new `place`, which is judged without its group
        self.unwritten = set()  # newly placed, and not yet as that `place` has asked
        self.written_once = set()  # these have had their first boot's value
        self.passed = set()  # each check that has passed, with a path and its text at that time
        self.unchecked = set()  # a boot had no old file to keep
        self.were_unchecked = set()  # at any time since the last refresh that succeeded
        self.rejected = {}  # the new text that a check has turned down
        self.opened = set()  # someone else has widened its mode
        self.has_spoilt_shared = False

        self.heard = {service: dict.fromkeys(PATHS) for service in ACTIONS}  # the texts each read
        self.due = set()  # the services whose files have changed, though they may know already
        self.failed_actions = set()
        self.is_booting = True  # cloud-init is running, so the finishing unit is still to come
        self.has_boot_failed = False
        self.is_interrupted = False  # a run was killed, and no later one has put things back
        # After a kill or a full disk, say, the node may report a fault that has passed, because it
        # could not record that. This lasts until a refresh succeeds.
        self.may_be_wary = False

    def groups(self):
        return catalogue.groups(self.files.values())

    def watched(self):
        return [file for file in self.files.values() if file.names != ("once",)]

    def view(self):
        """Return the values that the node knows to be current."""
        doubtful = self.refused | self.unreachable
        return {name: texts[-1] for name, texts in self.known.items() if name not in doubtful}

    def has_known_value(self, name):
        """Tell whether a reference's own file has a text that this boot got from the store."""
        return self.world.own_value(name) in self.known.get(name, [])

    def may_be_absent(self, name):
        return name == "token" and any(each.text is None for each in self.taken.get(name, []))

    def right_texts(self, file):
        """Return what a file may hold while all is right. An outage only makes it stale."""
        held = [self.known.get(name, []) + self.stale.get(name, []) for name in file.names]
        texts = {file.text(dict(zip(file.names, values))) for values in itertools.product(*held)}
        if self.stale.keys() & file.names and file.path not in self.unwritten:
            texts.add(self.applied[file.path])
        elif self.stale.keys() & file.names and self.may_be_wary and self.latest[file.path]:
            texts.add(self.latest[file.path])  # a killed run may have completed its first write
        return texts

    def ours(self, texts):
        """Return the texts, with the applied one for each file that is lost or edited."""
        found = dict(self.latest)
        for path, text in texts.items():
            file = self.files.get(path)
            if text not in (None, THEIRS):
                found[path] = text
            elif not file or (text is None and None in self.right_texts(file)):
                found[path] = None
        return found

    def untold(self, texts):
        """Return the services that have not heard of a change of their files."""
        ours = self.ours(texts)
        return {
            file.action
            for file in self.files.values()
            if file.action and not self.world.services.is_stopped(file.action)
            if self.heard[file.action][file.path] != ours[file.path]
        }

    def faults(self, texts):
        """Return all that is wrong now. `status` must fail if there is anything."""
        found = {"the boot failed"} if self.has_boot_failed else set()
        found |= {f"{path} failed to be placed" for path in self.failed_places}
        found |= {f"{name} is refused" for name in self.refused}
        found |= {f"{path} is unchecked" for path in self.unchecked}
        found |= {f"{path} has a rejected value" for path in self.rejected}
        found |= {f"{service} failed" for service in self.failed_actions}
        services = {file.action for file in self.files.values()}
        states = self.world.services.states
        found |= {f"{unit} is down" for unit in services if states.get(unit) == "failed"}
        if not self.is_booting:
            found |= {f"{service} has not been told" for service in self.untold(texts)}
        for name in self.known.keys() - self.stale.keys() - {"once"}:
            if not self.has_known_value(name):
                found.add(f"{name} is held back")
        for file in self.watched():
            text = texts[file.path]
            if text == THEIRS and self.applied[file.path] is None:
                text = None  # whatever is at the path is not ours
            if text not in self.right_texts(file):
                found.add(f"{file.path} is not current")
            elif text and file.path in self.opened and self.world.machine.mode(file.path) & 0o002:
                found.add(f"{file.path} is open to all")
        return found

    def note_answers(self, run, is_boot=False):
        for name, answer in run.answers.items():
            if name not in self.references:
                continue
            self.from_replica.discard(name)
            if answer == NO_ANSWER and (replica := self._usable_replica(name, run)):
                answer = replica
                self.from_replica.add(name)
                self.has_twins.add(name)
            if answer == NO_ANSWER:
                self.unreachable.add(name)
            elif answer == DENIED or (answer.text is None and name != "token"):
                if not run.was_cut_short:
                    self.refused.add(name)
                    self.unreachable.discard(name)
                if not run.met:
                    self.surely_recorded.add(name)
            else:
                self._note_value(name, answer, run, is_boot)
        before_any_kill = {name: self.known[name][0] for name in self.view()}
        self.views += [view for view in (self.view(), before_any_kill) if view not in self.views]

    def _usable_replica(self, name, run):
        version = run.replica_answers.get(name)
        if not version or version.text is None:
            return None
        newer = [each for each in self.taken.get(name, []) if each.created > version.created]
        if not newer:
            return version
        if newer == self.taken[name] and version.text not in (each.text for each in newer):
            return None
        return None if self.world.is_stale(name) else version  # either is right

    def _note_value(self, name, version, run, is_boot):
        if [each.text for each in self.world.store.history[name]].count(version.text) > 1:
            self.has_twins.add(name)
        earlier = self.known.get(name, []) if run.was_cut_short else []
        self.known[name] = [*earlier, version.text]
        self.refused.discard(name)
        self.surely_recorded.discard(name)
        self.unreachable.discard(name)
        if not run.was_cut_short:
            self.stale.pop(name, None)
        if run.met:
            self.taken[name] = [*self.taken.get(name, [Version(None, 0)]), version]
        elif self.world.own_value(name) == version.text and (run.status == 0 or not is_boot):
            self.taken[name] = [version]

    def note_power_off(self):
        self.refused &= self.surely_recorded
        self.maybe_failed_places |= self.failed_places & self.unsaved_failures
        self.failed_places -= self.unsaved_failures
        # A killed run's change of /run is gone, and need not have counted. So the text from before
        # it may come back, and is not new to any check.
        for path, checks in self._checks_by_path().items():
            if path.startswith("run/") and self.latest[path] != self.applied[path]:
                self.passed.update((check, path, self.applied[path]) for check in checks)
        self.known = {}
        self.unreachable, self.stale, self.from_replica = set(), {}, set()
        self.is_booting = True

    def note_boot(self, run):
        """In an outage, the offline copy stands in for some values, and the files for others."""
        self.has_boot_failed = run.status != 0
        if self.has_boot_failed:
            self.known, self.from_replica = {}, set()
            return
        names = set(self.unreachable)
        if names and self.world.settings.get("offline_boot"):  # it may stand in for whole groups
            names.update(filter(self.world.is_stale, self.known))
        for name in names:
            self.known.pop(name, None)
            value = self.world.own_value(name)
            self.stale[name] = [value] if value or self.may_be_absent(name) else []
        # The offline copy may replace an unchecked value, whose rejection still stands.
        self.may_be_wary |= any(names & {*self.files[path].names} for path in self.unchecked)
        self.may_be_wary |= self.has_half_stale_template()

    def has_half_stale_template(self):
        """A template with one stale value and one new one counts as stale, or as held back."""
        templates = [set(file.names) for file in self.files.values()]
        return any(each & self.stale.keys() and each - self.stale.keys() for each in templates)

    def note_new_file(self, file, run, is_judged_alone):
        earlier = self.files.get(file.path)
        self._break_up_the_group_of(file.path)
        checks_before = self._checks_by_path()
        self.files[file.path] = file
        if self.is_interrupted:  # a check that joins a group need not judge the killed run's texts
            for path, checks in self._checks_by_path().items():
                joined = checks - checks_before.get(path, checks)
                self.passed.update((check, path, run.before[path]) for check in joined)
            if earlier and run.before[file.path] == run.after[file.path]:  # nor need its new group
                self.placed_alone[file.path] = run.after[file.path]
        self.unwritten.add(file.path)
        if earlier and NO_ANSWER in map(run.answers.get, file.names):
            self.may_be_wary = True  # its new mode waits for the store
        self.unchecked.discard(file.path)
        if is_judged_alone and (not file.check or any(each.has_succeeded for each in run.checks)):
            self.placed_alone[file.path] = run.after[file.path]
        if file.action:
            self.due.add(file.action)
            if not earlier or earlier.action != file.action:
                before = run.before[file.path]
                self.heard[file.action][file.path] = None if before == THEIRS else before

    def note_changes(self, run):
        for file in self.files.values():
            before, after = run.before[file.path], self.ours(run.after)[file.path]
            # A service may have read the shared file while someone had taken its block out.
            was_edited = before == THEIRS or (file.path == SHARED and before is None)
            is_overwritten = was_edited and run.after[file.path] != before
            may_seem_new = before != run.after[file.path] and self.has_twins & {*file.names}
            if file.action and (is_overwritten or may_seem_new or after != self.applied[file.path]):
                self.due.add(file.action)

    def note_checks(self, run, groups, is_boot, is_new_place=False):
        for check, has_passed, texts in run.checks:
            for group in groups:
                if check not in (file.check for file in group):
                    continue
                for path in (file.path for file in group):
                    is_new = texts[path] not in (self.applied[path], None, THEIRS)
                    if has_passed:
                        self.passed.add((check, path, texts[path]))
                    elif is_boot and run.before[path] is None and run.after[path] is not None:
                        self.unchecked.add(path)
                        self.were_unchecked.add(path)
                        if is_new:  # it may have passed once, before the text that it replaces
                            self.passed.discard((check, path, texts[path]))
                    elif is_new and not (run.met or is_new_place):
                        self.rejected[path] = texts[path]
                    elif texts[path] is None and run.before[path] is not None:
                        self.may_be_wary = True  # a deletion is rejected, which outlasts an outage
                    elif path in self.unwritten and not is_new_place:
                        self.may_be_wary = True  # a new declaration's check rejects the old value

    def note_checks_that_have_gone(self):
        """A file whose optional value is absent has no check, so that check's rejections end."""
        has_no_token = self.view().get("token", "") is None
        for group in self.groups() if has_no_token else []:
            if {file.names for file in group if file.check} == {("token",)}:
                self._end_rejections([file.path for file in group])

    def _end_rejections(self, paths):
        for path in self.rejected.keys() & paths:
            del self.rejected[path]
            self.may_be_wary = True

    def note_actions(self, run):
        for service, has_succeeded, texts in run.actions:
            if has_succeeded:
                self.hear(service, texts)
                self.due.discard(service)
            elif not run.met:
                self.failed_actions.add(service)
        self.failed_actions &= {file.action for file in self.files.values()}

    def hear(self, service, texts):
        self.heard[service] = self.ours(texts)
        self.failed_actions.discard(service)

    def note_files(self, run):
        for path in list(self.opened):
            mode = self.world.machine.mode(path)
            if not self.is_interrupted and (mode is None or not mode & 0o002):
                self.opened.discard(path)
        for path in PATHS:  # to undo a killed run's change of a missing file is to delete it
            if run.before[path] is not None and run.after[path] is None:
                self.latest[path] = self.applied[path]
        ours = self.ours(run.after)
        self.latest.update(
            {path: ours[path] for path in PATHS if run.after[path] != run.before[path]}
        )
        if not self.is_interrupted:
            self.applied = ours
            self.latest = dict(ours)
            self.placed_alone = {}
            self.unwritten = {
                path
                for path, file in self.files.items()
                if path in self.unwritten and ours[path] not in self.right_texts(file)
            }
            once = [file.path for file in self.files.values() if file not in self.watched()]
            self.written_once = {path for path in once if ours[path]}
        self.unchecked &= self.files.keys()
        view = self.view()
        for group in self.groups():
            for file in group:
                if view.keys() >= {*file.names} and file.text(view) == ours[file.path]:
                    if self.from_replica:  # the node's own region may still have the bad value
                        self._end_rejections([file.path])
                    self.rejected.pop(file.path, None)
                if self.has_passed(file.path, group, ours):
                    self.unchecked.discard(file.path)

    def has_passed(self, path, group, texts):
        checks = [file.check for file in group if file.check and self._has_our_file(file, texts)]
        return texts[path] is None or all((c, path, texts[path]) in self.passed for c in checks)

    def forget_reference(self, name):
        self.references.discard(name)
        for by_name in (self.known, self.taken, self.stale):
            by_name.pop(name, None)
        for names in (self.refused, self.surely_recorded, self.unreachable, self.from_replica):
            names.discard(name)

    def forget_file(self, path, run):
        self._break_up_the_group_of(path)
        self.files.pop(path, None)
        if not run.met:
            self.maybe_failed_places.discard(path)
            assert run.after[path] in (None, THEIRS), f"{path} is removed, but still there"
        self.failed_places.discard(path)

    def _has_our_file(self, file, texts):
        text = texts[file.path]
        return bool(self.applied[file.path] if text == THEIRS else text)

    def _checks_by_path(self):
        groups = self.groups()
        return {file.path: {each.check for each in group} for group in groups for file in group}

    def _break_up_the_group_of(self, path):
        """The check that has rejected the group's values may be leaving it."""
        self.may_be_wary |= bool(self.rejected or self.unchecked)
        for group in self.groups():
            paths = [file.path for file in group]
            for each in paths if path in paths else []:
                self.rejected.pop(each, None)
