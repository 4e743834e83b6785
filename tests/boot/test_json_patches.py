"""If a JSON patch fails, cloud-init logs the cloud-config above it. Each boot searches the logs."""

import json

import pytest

from tests.sandbox import released
from tests.sandbox.samples import CANARY, multipart
from tests.support.checks import assert_clean, assert_failed
from tests.support.ways import on_both_images

FAILING = '#cloud-config-jsonp\n[{"op": "remove", "path": "/absent/key"}]'
WORKING = (
    '#cloud-config-jsonp\n[{"op": "add", "path": "/bootcmd", "value": ["touch /run/patched"]}]'
)
SECRET = ("text/cloud-config", f"#cloud-config\npassword: {CANARY}\n".encode())
INCLUDE = ("text/x-include-url", b"#include\nfile:///etc/included\n")
ARCHIVE = ("text/cloud-config-archive", f"#cloud-config-archive\n{json.dumps([FAILING])}".encode())
WITH_A_VALUE = b"""\
#cloud-config
users: [default, {name: app, plain_text_passwd: '{{ secret("db") }}'}]
# ec2secrets-file db secret=prod/db
"""
BROUGHT = "an #include or an archive brings a JSON patch"


@on_both_images
def test_a_patch_below_the_stub_is_refused(launch, stub):
    patch = ("text/cloud-config-jsonp", FAILING.encode())
    machine = launch(multipart(stub(SECRET[1]), patch))
    assert_failed(machine, machine.boot(), "bad-user-data", "would log the payload")
    assert machine.holders_of(CANARY) == []


@on_both_images
@pytest.mark.parametrize("layout", ["include", "archive", "in the payload", "after a value"])
def test_a_patch_that_another_part_brings_is_refused(launch, aws, stub, layout):
    aws.put_text("secretsmanager", "prod/db", CANARY)
    user_data = {
        "include": lambda: multipart(stub(SECRET[1]), INCLUDE),
        "archive": lambda: multipart(stub(SECRET[1]), ARCHIVE),
        "in the payload": lambda: stub(multipart(SECRET, INCLUDE)),
        "after a value": lambda: multipart(("text/cloud-config", WITH_A_VALUE), INCLUDE),
    }[layout]()
    machine = launch(user_data)
    machine.write("/etc/included", FAILING)
    assert_failed(machine, machine.boot(), "bad-user-data", BROUGHT)

    if layout != "archive":
        machine.write("/etc/included", "#cloud-config\nbootcmd: [touch /run/corrected]\n")
        assert machine.boot().report["state"] == "delivered"
        assert machine.path("/run/corrected").exists()


@on_both_images
def test_a_patch_may_be_included_above_the_stub(launch, stub):
    machine = launch(multipart(INCLUDE, stub(SECRET[1])))
    machine.write("/etc/included", WORKING)
    assert_clean(machine.boot())
    assert machine.path("/run/patched").exists()


def test_a_node_that_the_last_release_patched_still_boots(launch, stub):
    """A stock image's user-data pins its code, so there is no upgrade to test on one."""
    machine = launch(multipart(stub(SECRET[1]), INCLUDE), package=released.package("0.4.0"))
    machine.write("/etc/included", WORKING)
    assert_clean(machine.boot())
    machine.install()
    assert_clean(machine.boot())
    assert machine.path("/run/patched").exists()
