"""`refresh --keep-going`, and `place --check` and `--on-change`."""

import os
import subprocess

import pytest

from ec2secrets import paths
from tests.sandbox.samples import VALUE
from tests.support.commands import assert_fails, set_deadline, status_of
from tests.support.user_data import script

pytestmark = pytest.mark.usefixtures("answers_before_deadlines")

NAMES = ("cert", "key", "db")
USER_DATA = script(*(f"{name} parameter=/{name}" for name in NAMES))


@pytest.fixture(autouse=True)
def booted(node, aws, systemctl, monkeypatch):
    monkeypatch.setattr(paths, "CLOUD_FOLDER", node.cloud_folder)
    rotate(aws, "old")
    node.boot(USER_DATA)


def rotate(aws, value, **others):
    for name in NAMES:
        aws.put_text("ssm", f"/{name}", others.get(name, value))


def read(*names):
    return [subprocess.check_output(["cat", name], text=True) for name in names]


def noting(tmp_path, word, then="true"):
    """A command that leaves a word in the file `notes`."""
    return f"printf '{word} ' >>{tmp_path}/notes; {then}"


def take_notes(tmp_path):
    words = (tmp_path / "notes").read_text().split()
    (tmp_path / "notes").write_text("")
    return words


@pytest.mark.parametrize(
    "shared", [("--reload", "web"), ("--on-change", "true"), ("--check", "true")]
)
@pytest.mark.parametrize("fault", ["AccessDeniedException", "ValidationException"])
def test_keep_going_holds_back_what_goes_with_the_failure(aws, cli, systemctl, shared, fault):
    cli("place", "cert", "cert", *shared)
    cli("place", "key", "key", *shared)
    cli("place", "cert", "cert-alone")
    cli("place", "db", "db", "--reload", "app")
    systemctl.take_reloads()
    rotate(aws, "new")
    set_deadline(0.3)
    aws.fault = lambda call: fault if call.name == "/key" else None

    code = "denied" if fault == "AccessDeniedException" else "bad-name"
    assert_fails(cli("refresh", "--keep-going"), code, "reference key")
    assert read("cert", "key", "cert-alone", "db") == ["old", "old", "new", "new"]
    assert systemctl.take_reloads() == ["app.service"]
    status = status_of(cli)
    assert [each["code"] for each in status["references"]] == [None, code, None]
    (held_back,) = status["failed_placements"]
    assert (held_back["destination"], held_back["code"]) == (os.path.abspath("cert"), "held-back")

    aws.fault = lambda call: None
    assert cli("refresh", "--keep-going")[0] == 0
    assert read("cert", "key") == ["new", "new"]
    assert status_of(cli)["failed_placements"] == []


def test_holding_back_follows_a_chain_of_units(aws, cli):
    cli("place", "--template", "t", "a", "--reload", "u", t=b"{{ 1 // (secret('key') == 'old') }}")
    cli("place", "cert", "b", "--reload", "u", "--reload", "v")
    cli("place", "db", "c", "--reload", "v")
    cli("place", "db", "d")
    rotate(aws, "new")
    assert_fails(cli("refresh", "--keep-going"), "bad-template")
    assert read("a", "b", "c", "d") == ["1", "old", "old", "new"]


def test_a_missing_key_fails_only_its_own_reference(node, aws, cli):
    aws.put_text("ssm", "/json", '{"a": "1", "b": "1"}')
    node.boot(script("a parameter=/json key=a", "b parameter=/json key=b"))
    aws.put_text("ssm", "/json", '{"b": "2"}')
    assert_fails(cli("refresh", "--keep-going"), "bad-value", "has no key a")
    assert node.secrets() == {"a": b"1", "b": b"2"}


def test_shared_commands_run_once_and_in_order(node, aws, cli, systemctl, tmp_path):
    check = noting(tmp_path, "check", f"cd {tmp_path}; [ ! -e key ] || cmp cert key")
    for name in ("cert", "key"):
        options = ["--check", check, "--on-change", noting(tmp_path, "changed")]
        assert cli("place", name, name, *options)[0] == 0
    assert take_notes(tmp_path) == ["check", "changed"] * 2

    assert (cli("refresh")[0], take_notes(tmp_path)) == (0, [])
    rotate(aws, "new")
    assert (cli("refresh")[0], take_notes(tmp_path)) == (0, ["check", "changed"])
    rotate(aws, "newest")
    node.boot(USER_DATA)
    assert (read("cert", "key"), take_notes(tmp_path)) == (["newest"] * 2, ["check"])


@pytest.mark.parametrize("keep_going", [False, True])
def test_a_value_that_fails_its_check_is_left_nowhere(
    node, aws, cli, systemctl, tmp_path, console, keep_going
):
    """The check is the certificate's, and judges the key too, since they share a unit."""
    cli("place", "key", "key", "--reload", "web", "--on-change", noting(tmp_path, "changed"))
    cli("place", "key", "key-alone")
    check = f"cat {tmp_path}/key; cmp {tmp_path}/cert {tmp_path}/key"
    cli("place", "cert", "cert", "--reload", "web", "--check", check)
    cli("place", "db", "db", "--reload", "app")
    systemctl.take_reloads()
    take_notes(tmp_path)
    rotate(aws, "old", key=VALUE, db="new")

    result = cli("refresh", *["--keep-going"] * keep_going)
    assert_fails(result, "check-failed", "the check for it ended with status 1")
    assert (read("key", "key-alone"), node.secrets()["key"]) == (["old", "old"], b"old")
    assert read("db") == ["new" if keep_going else "old"]
    assert (systemctl.take_reloads(), take_notes(tmp_path)) == (["app.service"] * keep_going, [])
    assert VALUE in paths.COMMAND_OUTPUT.read_text()
    assert paths.COMMAND_OUTPUT.stat().st_mode & 0o777 == 0o600
    assert cli("status", "--max-age", "1h")[0] == 1

    node.boot(USER_DATA)
    assert read("key", "key-alone", "db") == ["old", "old", "new"]
    assert "the check for it ended with status 1" in console.read_text()

    rotate(aws, "good")
    assert (cli("refresh")[0], read("key", "key-alone")) == (0, ["good"] * 2)
    rotate(aws, "better")
    node.boot(USER_DATA)
    assert read("key", "cert") == ["better"] * 2


def test_a_failed_place_restores_what_was_there_and_records_nothing(cli, systemctl, tmp_path):
    (tmp_path / "file").write_text("before")
    (tmp_path / "file").chmod(0o640)
    (tmp_path / "link").symlink_to("file")
    for name in ("file", "link", "new"):
        assert_fails(cli("place", "db", name, "--check", "false", "--reload", "a"), "check-failed")
    assert cli("refresh")[0] == 0
    assert (read("file"), os.stat("file").st_mode & 0o777) == (["before"], 0o640)
    assert (os.readlink("link"), os.path.lexists("new")) == ("file", False)
    assert systemctl.take_reloads() == []


def test_a_command_has_a_time_limit(cli, tmp_path):
    hang = f"flock {tmp_path}/held sleep 600"
    assert_fails(
        cli("place", "db", "db", "--check", hang, "--timeout", "1s"),
        "check-failed",
        "did not end within",
    )
    assert subprocess.run(["flock", "-w", "10", tmp_path / "held", "true"]).returncode == 0


def test_a_failed_on_change_command_is_tried_again_until_it_is_removed(aws, cli, tmp_path):
    command = noting(tmp_path, "changed", f"test ! -e {tmp_path}/broken")
    cli("place", "db", "db", "--on-change", command)
    (tmp_path / "broken").touch()
    rotate(aws, "new")
    for _ in range(2):
        assert_fails(cli("refresh"), "on-change-failed", "is in place")
    assert (read("db"), take_notes(tmp_path)) == (["new"], ["changed"] * 3)
    assert b"broken" not in cli("status")[1]  # the command is for root's eyes only
    cli("place", "--remove", "db")
    assert (cli("refresh")[0], take_notes(tmp_path)) == (0, [])


def test_place_runs_its_check_on_a_file_that_is_right_already(cli):
    cli("place", "db", "db")
    assert_fails(cli("place", "db", "db", "--check", "tpyo"), "check-failed", "status 127")
    assert b"tpyo" not in (paths.CLOUD_FOLDER / "instance" / paths.DESIRED).read_bytes()


def test_a_file_is_not_current_until_its_service_has_been_told(aws, cli, systemctl):
    cli("place", "db", "db", "--reload", "app")
    systemctl.fail("try-reload-or-restart -- app.service")
    rotate(aws, "new")
    assert_fails(cli("refresh"), "systemd")
    assert cli("status", "--max-age", "1h")[0] == 1
    systemctl.fail()
    assert cli("refresh")[0] == cli("status", "--max-age", "1h")[0] == 0

    assert_fails(cli("place", "key", "key", "--on-change", "false"), "on-change-failed")
    assert [each["code"] for each in status_of(cli)["failed_placements"]] == ["on-change-failed"]


def test_the_offline_copy_never_has_half_of_a_change(node, aws, cli):
    node.boot(USER_DATA, offline_boot=True)
    for name in ("cert", "key"):
        cli("place", name, name, "--reload", "web")
    rotate(aws, "new")
    aws.fault = lambda call: "ValidationException" if call.name == "/key" else None
    for _ in range(2):
        assert_fails(cli("refresh", "--keep-going"), "bad-name")
    aws.fault = lambda call: "reset"
    node.boot(USER_DATA, offline_boot=True, deadline_seconds=0.1)
    assert (read("cert", "key"), node.secrets()["db"]) == (["old", "old"], b"new")
