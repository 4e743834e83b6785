"""A failed JSON patch's error quotes the cloud-config above it. Each boot searches the logs."""

import json

import pytest

from tests.sandbox.roots import RELEASES
from tests.sandbox.samples import CANARY, multipart
from tests.support.checks import assert_clean
from tests.support.ways import on_both_images

FAILING = '#cloud-config-jsonp\n[{"op": "remove", "path": "/absent/key"}]'
FAILING_TEST = '#cloud-config-jsonp\n[{"op": "test", "path": "/password", "value": "other"}]'
WORKING = '#cloud-config-jsonp\n[{"op": "add", "path": "/bootcmd", "value": [">/run/patched"]}]'
SECRET = f"#cloud-config\npassword: {CANARY}\n"
PATCH = ("text/cloud-config-jsonp", FAILING.encode())
INCLUDE = ("text/x-include-url", b"#include\nfile:///etc/included\n")
ARCHIVE = ("text/cloud-config-archive", f"#cloud-config-archive\n{json.dumps([FAILING])}".encode())
WITH_A_VALUE = b"""\
#cloud-config
users: [default, {name: app, plain_text_passwd: '{{ secret("db") }}'}]
# ec2secrets-file db secret=prod/db
"""
INCLUDES_A_SECRET = b"""\
#include
# ec2secrets-file config secret=prod/config
file:///run/ec2secrets/secrets/config
"""


def assert_failed_quietly(boot):
    assert boot.report["state"] == "delivered", boot
    assert "Failed at merging in cloud config part" in boot.log
    assert "ec2secrets hides the reason" in boot.log


@on_both_images
@pytest.mark.parametrize("layout", ["patch", "archive", "payload's include", "value", "reference"])
def test_a_failing_patch_logs_no_secret(launch, aws, stub, layout):
    aws.put_text("secretsmanager", "prod/db", CANARY)
    aws.put_text("secretsmanager", "prod/config", SECRET)
    user_data = {
        "patch": lambda: multipart(stub(SECRET.encode()), PATCH),
        "archive": lambda: multipart(stub(SECRET.encode()), ARCHIVE),
        "payload's include": lambda: stub(multipart(("text/plain", SECRET.encode()), INCLUDE)),
        "value": lambda: multipart(("text/cloud-config", WITH_A_VALUE), PATCH),
        "reference": lambda: multipart(stub(INCLUDES_A_SECRET), PATCH),
    }[layout]()
    machine = launch(user_data)
    machine.write("/etc/included", FAILING_TEST)
    assert_failed_quietly(machine.boot())


@on_both_images
@pytest.mark.parametrize("release", [RELEASES[0], RELEASES[-1]])
def test_an_included_patch_that_works_and_fails_on_a_later_boot(launch, stub, release):
    machine = launch(multipart(stub(SECRET.encode()), INCLUDE), release)
    machine.write("/etc/included", WORKING)
    assert_clean(machine.boot())
    assert machine.path("/run/patched").exists()

    machine.write("/etc/included", FAILING)
    assert_failed_quietly(machine.boot())


@on_both_images
def test_user_data_with_no_secret_keeps_the_reason(launch):
    machine = launch(multipart(("text/cloud-config", b"#cloud-config\nbootcmd: [':']\n"), PATCH))
    assert "member 'absent' not found" in machine.boot().log
