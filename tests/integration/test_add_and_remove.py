"""Changing a running node's references: `add`, `remove`, and user-data that has lost one."""

import os

import pytest

from ec2secrets import limits, paths
from ec2secrets.errors import Failure
from tests.sandbox import leaks
from tests.sandbox.samples import VALUE
from tests.support.commands import assert_fails, run_scripts, set_deadline, status_of
from tests.support.user_data import script

pytestmark = pytest.mark.usefixtures("answers_before_deadlines")

ORDINARY = b"#!/bin/sh\n"
USER_DATA = script("a parameter=/a", "b parameter=/b")


@pytest.fixture(autouse=True)
def stored(aws, systemctl):
    aws.put_text("ssm", "/a", VALUE)
    aws.put_text("ssm", "/b", "b")


def names(cli):
    return [each["name"] for each in status_of(cli)["files"]]


def test_add_on_a_node_whose_user_data_has_no_reference(node, aws, cli, tmp_path):
    aws.put_text("ssm", "/i-0123456789abcdef0", '{"api key": "one"}')
    node.boot(ORDINARY)
    words = ("add", "mine", "parameter=/{instance_id}", "key=api key")
    assert cli(*words) == (0, b"added mine\n", "")
    assert cli(*words)[:2] == (0, b"This node has mine already.\n")
    assert (cli("place", "mine", "out")[0], names(cli)) == (0, ["mine"])
    assert paths.SECRETS.stat().st_mode & 0o777 == 0o700
    assert (paths.SECRETS / "mine").stat().st_mode & 0o777 == 0o600

    for value, renew in [("two", lambda: cli("refresh")), ("three", lambda: node.boot(ORDINARY))]:
        aws.put_text("ssm", "/i-0123456789abcdef0", f'{{"api key": "{value}"}}')
        renew()
        assert (tmp_path / "out").read_text() == value
    assert node.report.state == "delivered"

    assert cli("remove", "mine")[0] == 0
    node.boot(ORDINARY)
    assert (node.report.state, node.secrets(), os.path.exists("out")) == ("no-stub", {}, False)


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        ("../c parameter=/a", "bad-reference", "needs a file name"),
        ("c key=a", "bad-reference", "needs exactly one source"),
        ("a parameter=/b", "bad-reference", "exists already, with parameter=/a"),
        ("c parameter=/typo", "not-found", "ParameterNotFound"),
        ("c parameter=/b key=k", "bad-value", "is not valid JSON"),
    ],
)
def test_a_failed_add_changes_nothing(node, cli, words, code, said):
    node.boot(USER_DATA)
    set_deadline(0.3 if code == "not-found" else 20)
    assert_fails(cli("add", *words.split()), code, said)
    node.boot(USER_DATA)
    assert node.secrets() == {"a": VALUE.encode(), "b": b"b"}


def test_add_keeps_to_the_limit(node, cli, monkeypatch):
    node.boot(USER_DATA)
    monkeypatch.setattr(limits, "REFERENCES", 2)
    assert_fails(cli("add", "c", "parameter=/a"), "too-large")


def test_remove_lasts_even_for_the_user_datas_reference(node, aws, cli, tmp_path):
    node.boot(USER_DATA, offline_boot=True)
    cli("place", "a", "whole")
    cli("place", "--template", "t", "shared", "--block", t=b"{{ secret('a') }}", shared=b"X=1\n")
    cli("place", "b", "stays")
    assert cli("remove", "a")[0] == cli("remove", "a")[0] == 0
    assert leaks.holders_of(VALUE, tmp_path) == []
    assert ((tmp_path / "shared").read_text(), os.path.exists("stays")) == ("X=1\n", True)

    aws.calls.clear()
    cli("refresh")
    node.boot(USER_DATA + b"cat /run/ec2secrets/secrets/a\n")
    assert ({call.name for call in aws.calls}, names(cli)) == ({"/b"}, ["b"])
    assert status_of(cli)["warnings"] == []

    assert cli("add", "a", "parameter=/a")[0] == 0
    node.boot(USER_DATA)
    assert names(cli) == ["a", "b"]


@pytest.mark.parametrize(
    "template",
    [
        b"{{ secret('a') }} {{ secret('b') }}",
        b"{% for name in 'ab' %}{{ secret(name) }}{% endfor %}",
        b"{{ secret('b') or secret('a') }}",
    ],
)
def test_remove_refuses_while_a_template_needs_others_too(node, cli, template):
    node.boot(USER_DATA)
    cli("place", "a", "alone")
    cli("place", "--template", "t", "both", t=template)
    assert_fails(cli("remove", "a"), "bad-placement", "both needs reference a, and b too")
    assert (names(cli), os.path.exists("alone")) == (["a", "b"], True)
    assert_fails(cli("remove", "typo"), "no-reference")


def test_remove_rescues_a_node_that_has_lost_its_permission(node, aws, cli):
    node.boot(USER_DATA)
    run_scripts(node)
    aws.fault = lambda call: "AccessDeniedException" if call.name == "/a" else None
    with pytest.raises(Failure, match="AccessDeniedException"):
        node.boot(USER_DATA, deadline_seconds=0.3)
    set_deadline(20)
    assert cli("remove", "a")[0] == cli("refresh")[0] == 0
    node.boot(USER_DATA)
    assert node.secrets() == {"b": b"b"}


def test_a_refresh_does_not_bring_back_what_was_removed_meanwhile(node, aws, cli):
    node.boot(USER_DATA)
    aws.after = lambda call: call.name == "/a" and cli("remove", "a")
    assert cli("refresh")[0] == 0
    assert (node.secrets(), names(cli)) == ({"b": b"b"}, ["b"])


@pytest.mark.parametrize("user_data", [script("b parameter=/b"), ORDINARY], ids=["one", "all"])
def test_a_placement_whose_reference_has_left_stays_and_holds_nothing_back(
    node, aws, cli, tmp_path, console, user_data
):
    node.boot(USER_DATA)
    cli("place", "a", "orphan", "--reload", "app")
    cli("place", "b", "other", "--reload", "app")
    warning = f"{tmp_path}/orphan is left as it is: there is no reference a"
    node.boot(user_data)
    assert f"{tmp_path}/orphan is not current: there is no reference a" in console.read_text()
    assert cli("status")[0] == 1

    aws.put_text("ssm", "/b", "rotated")
    status, _, errors = cli("refresh")
    assert (status, warning in errors, (tmp_path / "orphan").read_text()) == (0, True, VALUE)
    assert (tmp_path / "other").read_text() == ("b" if user_data == ORDINARY else "rotated")

    assert cli("add", "a", "parameter=/b")[0] == 0
    assert (tmp_path / "orphan").read_text() == "rotated"
    assert not any(warning in each for each in status_of(cli)["warnings"])


def test_an_added_name_wins_over_later_user_data_with_a_warning(node, cli):
    node.boot(ORDINARY)
    cli("add", "a", "parameter=/b")
    node.boot(USER_DATA)
    assert node.secrets()["a"] == b"b"
    assert "the user-data's reference a is not used" in status_of(cli)["warnings"][0]


def test_remove_hides_one_line_and_not_its_name(node, cli):
    node.boot(USER_DATA)
    cli("remove", "a")
    node.boot(script("a parameter=/b"))
    assert node.secrets() == {"a": b"b"}


def test_user_data_may_go_on_placing_what_was_removed(node, cli):
    """A bootcmd does so on every boot."""
    node.boot(USER_DATA)
    cli("remove", "a")
    status, _, errors = cli("place", "a", "out")
    assert (status, "is left as it is" in errors, os.path.exists("out")) == (0, True, False)
    assert cli("refresh")[::2] == (0, "")


def test_status_explains_a_reference_on_a_node_whose_boot_needed_none(node, aws, cli):
    aws.put_text("secretsmanager", "db", "one")
    node.boot(b"#!/bin/sh\n")
    assert cli("add", "db", "secret=db")[0] == 0
    status, output, _ = cli("status")
    assert (status, b"no-stub (this boot needed no secret" in output) == (0, True)
