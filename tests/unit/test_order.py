"""The order of scripts. cloud-init runs them by name; tests/boot compares with the real one."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ec2secrets.stubs import packing
from ec2secrets.userdata import compose, parts
from tests.sandbox.node import received
from tests.sandbox.samples import multipart

RUNCMD = ("text/cloud-config", b"runcmd: [ls]")


def script(word, name=""):
    disposition = f'Content-Disposition: attachment; filename="{name}"\n' if name else ""
    return f"Content-Type: text/x-shellscript\n{disposition}\n#!{word}".encode()


def saved(user_data):
    """What is in cloud-init's folder of scripts, in the order that it runs."""
    files = {}
    for number, part in enumerate(received(user_data), 1):
        name = re.sub(r"[^\w.()-]", "", part.filename or f"part-{number:03d}")
        if part.kind == parts.SCRIPT:
            files[name] = part.body[2:].decode()
    if b"runcmd: [" in user_data:
        files["runcmd"] = "R"
    return dict(sorted(files.items()))


def delivered(before, payload, after=()):
    def public(members):
        return packing.read_payload(multipart(*members)).parts if members else []

    document = packing.read_payload(multipart(*payload))
    return saved(compose.user_data(public(before), document, public(after)))


def test_names_are_kept_beside_a_public_script():
    files = delivered([script("P")], [script("J", "join.sh"), script("D", "00-disk.sh"), RUNCMD])
    assert files == {"00-disk.sh": "D", "join.sh": "J", "part-001": "P", "runcmd": "R"}


def test_scripts_without_names_run_as_written():
    files = delivered([script("1")], [script("2"), script("3")], [script("4")])
    assert files == {f"part-00{number}": str(number) for number in range(1, 5)}


@pytest.mark.parametrize(
    ("before", "payload", "order"),
    [
        pytest.param([], [script("1", "a.sh"), script("2", "a .sh")], "12", id="in the payload"),
        pytest.param([script("1", "a")], [script("3", "a-"), script("2", "a")], "123", id="across"),
        pytest.param([], [script("2", "runcmd"), RUNCMD], "R2", id="with runcmd"),
        pytest.param([], [script("1", ".."), script("2", "a")], "12", id="no usable name"),
        pytest.param(
            [RUNCMD, RUNCMD, script("1")],
            [script("2", "part-001"), script("3", "part-002-a.sh")],
            "123R",
            id="numbered by the released publish",
        ),
    ],
)
def test_a_clash_loses_no_script(before, payload, order):
    assert "".join(delivered(before, payload).values()) == order


def test_no_numbered_name_is_left_for_an_include_to_take():
    include = ("text/x-include-url", b"file:///a")
    assert list(delivered([include], [script("1", "part-001")])) == ["part-001(0001)"]


names = st.sampled_from(["", "", "a", "a(", "z", "0", "part-001", "part-002", "part-002-a", "s"])
sides = st.lists(names, max_size=4)


@given(sides, st.lists(names, min_size=1, max_size=5), sides)
def test_each_side_keeps_the_order_that_it_has_alone(before, payload, after):
    def scripts(label, given_names):
        return [script(f"{label}{number}", name) for number, name in enumerate(given_names)]

    before, payload, after = scripts("b", before), scripts("p", payload), scripts("a", after)
    ran = list(delivered(before, [*payload, RUNCMD], after).values())
    assert len(ran) == len(before + payload + after) + 1
    for side in (payload, before + after):
        alone = list(saved(multipart(*side, RUNCMD)).values())
        assert [word for word in ran if word in alone] == alone


def test_a_name_that_an_archive_has_too():
    archive = ("text/cloud-config-archive", b"- {filename: setup.sh, content: '#!'}")
    files = delivered([script("1", "setup.sh"), script("2", "z.sh")], [archive])
    assert list(files) == ["setup.sh(0002)", "z.sh"]
