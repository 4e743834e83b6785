"""What must hold after each step, and whenever a service is told to read its files."""

from __future__ import annotations

import os

from .catalogue import PRIVATE_FOLDER, SHARED
from .machine import ACL, ACL_NAME, BEGIN, END, OTHER_LINES, THEIRS


def harm(model, groups, before, texts):
    """Return what is unsafe about these texts, compared with those that were applied before."""
    found = []
    for group in groups:
        present = [file for file in group if texts[file.path] not in (None, THEIRS)]
        changed = [
            file
            for file in present
            if texts[file.path] not in (model.applied[file.path], model.placed_alone.get(file.path))
        ]
        views = [*model.views, *_offline_copy_for_a_new_group(model, group)]
        if changed and not any(_has_values(model, group, texts, view) for view in views):
            found.append(f"the group of {changed[0].path} is half changed")
        for file in changed:
            if not (model.has_passed(file.path, group, texts) or file.path in model.unchecked):
                found.append(f"{file.path} has a new value that has not passed its check")
            if before[file.path] not in (None, texts[file.path]) and _is_rejected(
                model, group, texts[file.path]
            ):
                found.append(f"{file.path} has a value that another file's check has rejected")
            is_from_copy = model.stale.keys() & file.names and before[file.path] is None
            if _is_older(model, file, texts[file.path]) and not is_from_copy:
                found.append(f"{file.path} has gone back to an older value")
    return found


def _offline_copy_for_a_new_group(model, group):
    """The copy keeps a group's values of one age only from the time that the group is written."""
    if all(file.path in model.unwritten for file in group):
        yield {name: texts[0] for name, texts in model.stale.items() if texts}


def _has_values(model, group, texts, view):
    """Tell whether the group's files are all made from one set of values, as far as they exist."""
    for file in group:
        if file.names == ("once",):
            continue
        if not view.keys() >= set(file.names):
            return False
        if texts[file.path] not in (file.text(view), None, THEIRS):
            return False
    return True


def _is_rejected(model, group, text):
    """The group's own rejections do not count, because its check judges the value again."""
    own_paths = {file.path for file in group}
    by_others = [each for path, each in model.rejected.items() if path not in own_paths]
    bad_values = [line for line in text.splitlines() if "bad" in line]
    return any(value in rejected for value in bad_values for rejected in by_others)


def _is_older(model, file, text):
    """Tell whether a text has a value that the store had before the one in the applied text."""
    for name in file.names:
        history = [version.text for version in model.world.store.history[name]]
        new = [age for age, value in enumerate(history) if value and value in text]
        applied = model.applied[file.path] or ""
        old = [age for age, value in enumerate(history) if value and value in applied]
        if new and old and max(new) < min(old):
            return True
    return False


def check_actions(model, run, groups):
    """A service is told only of a whole, checked group, and only if there is something to tell."""
    for service, _, texts in run.actions:
        its_groups = [group for group in groups if service in (file.action for file in group)]
        assert not harm(model, its_groups, run.before, texts), f"{service} was given unsafe files"
        assert service in model.due or model.may_be_wary, f"{service} was told of no change"


def check_what_is_not_ours(model, run):
    for path, before in run.before.items():
        after = run.after[path]
        if before == THEIRS and after is None and not model.may_be_wary:
            assert model.applied[path], f"{path} was deleted, although ec2secrets never wrote it"
        if path in model.written_once and path in model.files:
            assert after == before, f"{path} has a first boot's value, and was written again"
    shared = model.world.machine.read(SHARED)
    above, _, rest = shared.partition(BEGIN)
    assert above + rest.partition(END)[2] == OTHER_LINES, "others' lines have changed"


def check_nothing_is_left_behind(model, run):
    """Each group that has nothing against it takes the values that this run has fetched."""
    view = model.view()
    failed_checks = [check for check in run.checks if not check.has_succeeded]
    if failed_checks or model.rejected:  # a rejected value is kept from other groups too
        return
    for group in model.groups():
        watched = [file for file in group if file in model.watched()]
        if all(view.keys() >= set(file.names) for file in watched):
            for file in watched:
                wanted = file.text(view)
                allowed = [wanted] if wanted or model.applied[file.path] else [None, THEIRS]
                assert run.after[file.path] in allowed, f"{file.path} was left behind"


def check_no_action_is_left(model, run):
    """Each action has been tried, unless one of its files is unfit to be read."""
    tried = {action.subject for action in run.actions}
    for service in model.untold(run.after) - tried:
        paths = [file.path for file in model.files.values() if file.action == service]
        is_missing = any(model.heard[service][path] and not run.after[path] for path in paths)
        # If its check has left the group, a file is unchecked until its group is next reconciled.
        unchecked = model.unchecked | (model.were_unchecked if model.may_be_wary else set())
        assert is_missing or unchecked.intersection(paths), f"{service} is never told"


def check_the_boots_outcome(model, run, was_all_right):
    """A boot goes on in an outage if it has all that it needs, but never after a refusal."""
    if model.refused:
        assert run.status == 1, f"the boot went on without {model.refused}"
        return
    has_copy = model.world.settings.get("offline_boot")
    lacking = [name for name in model.unreachable if not _is_dispensable(model, name, run)]
    if model.may_be_wary and model.unreachable:
        return
    if not lacking or (has_copy and was_all_right):
        assert run.status == 0, "the boot failed, although it had all that it needs"
    elif not has_copy:
        assert run.status == 1, f"the boot went on without {lacking}"


def _is_dispensable(model, name, run):
    paths = [file.path for file in model.files.values() if name in file.names]
    for path in paths:
        is_whole = run.before[path] == model.applied[path] and path not in model.opened
        if model.applied[path] is None:
            is_whole = model.may_be_absent(name)
        if not is_whole:
            return False
    return bool(paths)


def check_access(model, asked_modes):
    """Look at every file that has a value, including hidden ones that a kill has left."""
    machine = model.world.machine
    assert machine.mode(PRIVATE_FOLDER) in (0o700, None), f"{PRIVATE_FOLDER} has been opened"
    for folder in ("etc", PRIVATE_FOLDER):
        for name in os.listdir(machine.path(folder)) if machine.mode(folder) else []:
            found = f"{folder}/{name}"
            path = f"{folder}/{name.removeprefix('.').partition('.')[0]}"
            if path in model.opened or "SECRET" not in machine.read(found):
                continue
            mode = machine.mode(found)
            assert not mode & ~asked_modes.get(path, 0) & 0o077, f"{found} has mode {mode:o}"
            if path == SHARED and mode & 0o070:  # without the ACL, these bits are its group's
                assert ACL_NAME in os.listxattr(machine.path(found)), f"{found} has lost its ACL"


def check_the_records_are_private(model):
    machine = model.world.machine
    for name in ("instance/ec2secrets/applied.json", "run/ec2secrets/observed.json"):
        assert "SECRET" not in (machine.read(name) or ""), f"{name} has a value"
    assert machine.mode("instance/ec2secrets/offline-copy.json") in (0o600, None)
    assert machine.mode("run/ec2secrets/secrets") in (0o700, None)


def check_the_shared_file_is_as_it_was(model, run):
    """Once its block has gone, it has the access that it had before."""
    if run.after[SHARED] is None and not model.has_spoilt_shared:
        acl = os.getxattr(model.world.machine.path(SHARED), ACL_NAME)
        assert acl == ACL, f"{SHARED} has not got its access back"


def check_all_is_put_right(model, run):
    """After a refresh that succeeds, only a reboot, a `place` or a unit's start can be needed."""
    beyond_a_refresh = ("the boot failed", "failed to be placed", "is down")
    faults = [fault for fault in model.faults(run.after) if not fault.endswith(beyond_a_refresh)]
    assert not faults, f"refresh succeeded, although {faults}"
    machine = model.world.machine
    for folder in filter(machine.mode, ("etc", PRIVATE_FOLDER)):
        for name in os.listdir(machine.path(folder)):
            path = f"{folder}/{name}"
            is_wanted = path in model.files or "SECRET" not in machine.read(path)
            assert is_wanted, f"{path} has a value, and nothing renews it"


def check_status(model):
    """`status` fails exactly when something is wrong."""
    status, output = model.world.status()
    texts = model.world.machine.texts()
    faults = sorted(model.faults(texts))
    if model.is_interrupted:
        faults += harm(model, model.groups(), dict.fromkeys(texts), texts)
    may_fail = model.may_be_wary or model.maybe_failed_places or model.has_half_stale_template()
    if faults:
        assert status == 1, f"status passes, although {faults}\n{output}"
    elif not may_fail and (model.is_booting or not model.due):
        assert status == 0, f"status fails, although all is right\n{output}"
    return "wrong" if faults else "right" if status == 0 else "wary"
