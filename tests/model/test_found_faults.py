"""The faults that random sequences have found, each with the trouble at every one of its calls."""

import itertools
import os

import pytest

from tests.model import promises
from tests.model.catalogue import DECLARATIONS, FILES
from tests.model.first_boot import after_a_first_boot
from tests.model.store import FAILOVER_REGION


def at_every_call(kind, script, **settings):
    """Yield a new node with each trouble in turn, until a run ends before its trouble strikes."""
    for calls in itertools.count():
        user = after_a_first_boot(settings, script, has_token=True)
        yield user, (kind, calls)
        promises.check_access(user.model, user.asked_modes)
        promises.check_status(user.model)
        if not user.world.machine.has_struck:
            assert calls > 5
            return


def rotate(user, key="good"):
    user.world.store.change("cert", "good")
    user.world.store.change("key", key)


@pytest.mark.parametrize("key", ["good", "bad"])
def test_ctrl_c_never_leaves_half_of_a_change(key):
    for user, trouble in at_every_call("ctrl-c", ("cert", "key")):
        rotate(user, key)
        user.refresh(False, trouble)
        texts = user.world.machine.texts()
        assert texts["etc/cert"].split()[2:] == texts["etc/key"].split()[2:]


def test_a_kill_does_not_let_a_units_start_count_for_a_later_change():
    for user, trouble in at_every_call("kill", ("cert", "key")):
        rotate(user)
        user.reboot(None, early_units=())
        rotate(user)
        user.refresh(False, trouble)
        user.finish(None)
        assert not user.model.untold(user.world.machine.texts())


def test_a_killed_place_does_not_open_its_folder_at_the_next_boot():
    for user, trouble in at_every_call("kill", ()):
        user.place(FILES["run cert"], trouble)
        user.reboot(None, early_units=())
        assert user.world.machine.mode("run/app") in (0o700, None)


def test_a_killed_removal_leaves_no_failure_in_status():
    for user, trouble in at_every_call("kill", ("key",)):
        rotate(user, "bad")
        user.refresh(False, None)
        user.unplace("etc/key", trouble)
        rotate(user)
        user.refresh(False, None)
        assert user.world.status()[0] == 0


def test_a_file_that_is_no_longer_declared_leaves_no_hidden_copy():
    for user, trouble in at_every_call("kill", ()):
        user.apply(DECLARATIONS["bundle"], trouble)
        user.apply(DECLARATIONS["nothing"], None)
        assert os.listdir(user.world.machine.path("run/app")) == []


def test_a_refresh_does_not_hide_a_place_that_failed_on_a_full_disk():
    user = after_a_first_boot({}, ("key",), has_token=True)
    user.world.machine.is_full = True
    user.place(FILES["lone key"], None)
    user.refresh(False, None)
    status, output = user.world.status()
    assert (status, "`place` failed" in output) == (1, True)


def test_a_killed_apply_does_not_forget_the_folder_of_a_file_that_it_was_dropping():
    for user, trouble in at_every_call("kill", ()):
        user.apply(DECLARATIONS["bundle"], None)
        user.apply(DECLARATIONS["nothing"], trouble)
        user.reboot(None, early_units=())
        assert user.world.machine.mode("run/app") in (0o700, None)


def test_place_fails_if_a_rejected_value_keeps_it_from_writing_the_file():
    user = after_a_first_boot({}, ("cert", "key", "run key for web"), has_token=True)
    rotate(user, "bad")
    user.reboot(None, early_units=())
    run = user.world.place(FILES["run key"])
    assert (run.status, run.after["run/app/key"]) == (1, None)
    assert "[check-failed]" in run.output


def test_a_killed_refresh_does_not_let_a_replica_bring_back_an_older_value():
    for user, trouble in at_every_call("kill", ("lone key",), failover_region=FAILOVER_REGION):
        rotate(user)
        user.refresh(False, trouble)
        user.finish(None)
        key = user.world.machine.read("etc/key")
        user.world.store.down = {"key"}
        user.reboot(None, early_units=())
        assert user.world.machine.read("etc/key") == key


def test_a_boot_that_is_stopped_does_not_forget_a_file_that_it_was_deleting():
    for user, trouble in at_every_call("ctrl-c", ("checked token",)):
        user.world.store.change("token", "deleted")
        user.reboot(trouble, early_units=())
        assert user.world.machine.read("etc/token") is None


def test_ctrl_c_does_not_leave_a_new_places_file_under_the_earlier_placement():
    script = ("imported run cert", "template block")
    for user, trouble in at_every_call("ctrl-c", script, offline_boot=True):
        rotate(user)
        user.world.services.checks_fail = True
        user.reboot(None, early_units=())
        user.place(FILES["run cert"], trouble)
        is_written = user.world.machine.read("run/app/cert") == user.world.own_value("cert")
        assert is_written == (user.model.files["run/app/cert"] == FILES["run cert"])


def test_a_denial_that_a_full_disk_kept_from_the_records_is_found_again_after_an_outage():
    for user, trouble in at_every_call("full disk", ("cert", "key")):
        store = user.world.store
        store.denied.update(("cert", "key"))
        user.reboot(trouble, early_units=())
        store.down.update(("cert", "key"))
        user.reboot(None, early_units=())
        store.down.clear()
        user.finish(None)
        assert user.world.status()[0] == 1


def test_a_failed_refresh_from_a_replica_does_not_clear_a_rejection():
    settings = {"failover_region": FAILOVER_REGION}
    user = after_a_first_boot(settings, ("run cert", "run key", "block"), has_token=False)
    rotate(user, "bad")
    user.refresh(False, None)
    user.world.store.down = {"cert", "key", "token"}
    user.refresh(False, None)
    assert promises.check_status(user.model) == "wary"


def test_the_offline_copy_restores_the_good_value_after_a_killed_check():
    for user, trouble in at_every_call(
        "kill", ("cert", "key", "run key for web"), offline_boot=True
    ):
        rotate(user, "bad")
        user.reboot(None, early_units=())
        user.finish(trouble)
        user.add("late", None)
        user.world.store.down = {"cert", "key", "token", "late"}
        user.reboot(None, early_units=())
        assert user.world.machine.texts()["run/app/key"] == "SECRET key 0 good\n"


def test_a_file_that_is_placed_again_after_a_killed_removal_runs_its_action():
    for user, trouble in at_every_call("kill", ("token",)):
        user.unplace("etc/token", trouble)
        user.place(FILES["token"], None)
        assert not user.model.untold(user.world.machine.texts())


def test_status_names_a_file_whose_new_mode_waits_for_an_outage_to_end():
    user = after_a_first_boot({}, ("cert", "key", "token"), has_token=False)
    user.apply(DECLARATIONS["db"], None)
    user.world.store.down = {"db"}
    user.apply(DECLARATIONS["imported db"], None)
    user.place(FILES["once"], None)
    assert promises.check_status(user.model) != "right"


def test_a_group_takes_the_values_that_its_check_once_rejected_and_now_accepts():
    user = after_a_first_boot({}, ("run cert", "run key"), has_token=False)
    user.world.store.change("cert", "bad")  # which the check does not read
    user.world.store.change("key", "good")
    for checks_fail in (True, False):
        user.world.services.checks_fail = checks_fail
        user.refresh(False, None)
    assert promises.check_status(user.model) == "right"


def test_a_boot_in_an_outage_keeps_or_names_the_file_of_a_killed_apply():
    for user, trouble in at_every_call("kill", ("cert", "key", "token")):
        user.apply(DECLARATIONS["imported db"], trouble)
        user.world.store.down = {"cert", "key", "token", "db"}
        user.reboot(None, early_units=())
        if "etc/db" in user.model.files and user.world.status()[0] == 0:
            assert user.world.machine.texts()["etc/db"] == "SECRET db 0 good\n"
