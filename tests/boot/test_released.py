"""A disk that the released code booted, rebooted with today's."""

import json
import shutil

import pytest

from tests.boot.checks import JOIN, assert_failed, assert_joined
from tests.sandbox import released, samples
from tests.sandbox.samples import BOOTED, JOINED


def test_the_datasources_names(launch):
    machine = launch(b"", package=released.package())
    shutil.copytree(released.package(), machine.path("/root/released"))
    machine.write("/root/surface.py", released.SURFACE.read_text())
    describe = "python3 /root/surface.py /root/released DataSourceEc2 DataSourceEc2Secrets"
    then = json.loads(machine.run(describe).stdout)
    machine.install()
    assert "DataSourceEc2Secrets.DataSourceEc2SecretsLocal" in then
    assert released.broken(then, json.loads(machine.run(describe).stdout)) == []


@pytest.mark.parametrize(
    ("release", "trusts_the_pickle"), [("bullseye", True), ("forky", True), ("trixie", False)]
)
def test_after_a_delivery(launch, aws, release, trusts_the_pickle):
    machine = launch(samples.own(aws, samples.kubeadm()), release, package=released.package())
    if trusts_the_pickle:
        machine.write("/etc/cloud/cloud.cfg.d/50.cfg", "manual_cache_clean: true\n")
    assert_joined(machine, machine.boot())
    machine.install()
    aws.calls.clear()
    boot = machine.boot()
    assert_joined(machine, boot)
    assert "Failed loading pickled" not in boot.log
    assert aws.calls == []
    assert machine.read(BOOTED) == "booted\n" * 2


def test_after_a_failed_boot(launch, aws):
    machine = launch(samples.capa(aws), package=released.package(), deadline_seconds=1)
    aws.fault = lambda call: "AccessDeniedException"
    assert_failed(machine, machine.boot(), "AccessDeniedException")
    machine.install()
    machine.configure()
    aws.fault = lambda call: None
    assert_joined(machine, machine.boot())


def test_with_a_deletion_still_owed(launch, aws):
    machine = launch(samples.capa(aws), package=released.package())
    owed = aws.names()[1]
    aws.fault = lambda call: "ValidationException" if call[:2] == ("DeleteSecret", owed) else None
    machine.boot()
    assert owed in aws.names()
    assert machine.read(JOINED) == JOIN
    machine.install()
    aws.fault = lambda call: None
    aws.calls.clear()
    assert_joined(machine, machine.boot())
    assert set(aws.operations()) == {"DeleteSecret"}
