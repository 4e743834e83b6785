"""The role's image under QEMU: systemd, ds-identify and the distribution's own module lists."""

import json

import pytest

from tests.boot.checks import JOIN
from tests.sandbox import imds, samples
from tests.sandbox.ansible import apply_role
from tests.sandbox.machine import PACKAGES
from tests.sandbox.samples import BOOTED, JOINED
from tests.sandbox.vm import Vm

NODEADM = """[Unit]
After=cloud-final.service
DefaultDependencies=no
[Service]
Type=oneshot
ExecStart=/bin/sh -c 'echo ran >>/var/lib/nodeadm-ran'
"""
# Like image-builder's: the log goes to syslog, and standard error through a filter that buffers.
LOGGING = {
    "log_cfgs": [
        "[loggers]\nkeys=root\n[handlers]\nkeys=syslog,stderr\n[formatters]\nkeys=\n"
        "[logger_root]\nlevel=DEBUG\nhandlers=syslog,stderr\n"
        "[handler_stderr]\nclass=StreamHandler\nlevel=WARNING\nargs=(sys.stderr,)\n"
        "[handler_syslog]\nclass=handlers.SysLogHandler\nlevel=DEBUG\nargs=('/dev/log',)\n"
    ],
    "output": {"all": "| sed 's/^/filtered: /' | tee -a /var/log/cloud-init-output.log"},
}


@pytest.fixture
def image(launch, aws):
    machine = launch(samples.capa(aws), "vm", install=False)
    machine.write("/etc/cloud/cloud.cfg.d/90_dpkg.cfg", "datasource_list: [ Ec2Kubernetes ]\n")
    machine.write("/etc/systemd/system/nodeadm-run.service", NODEADM)
    machine.run("systemctl add-wants multi-user.target nodeadm-run.service")
    done = apply_role(machine, "ec2secrets_deadline_seconds=20")
    assert done.returncode == 0, done.stdout
    return machine


def test_first_boot_then_reboot(image, aws):
    vm = Vm(image)
    for boots in (1, 2):
        aws.calls.clear()
        console = vm.boot()
        status = vm.read("/root/seen/status")
        assert ("status: done" in status, "exit: 0" in status) == (True, True), status
        assert "ec2secrets: delivered" in console
        assert "Ec2Secrets" in vm.read("/root/seen/cloud-init/cloud.cfg")  # ds-identify's choice
        assert (vm.read(JOINED), vm.read(BOOTED), aws.names()) == (JOIN, "booted\n" * boots, [])
        assert len(aws.calls) == (6 if boots == 1 else 0)
        assert imds.SSH_KEY in vm.read("/home/debian/.ssh/authorized_keys")
        assert vm.read("/var/lib/nodeadm-ran") == "ran\n" * boots


def test_denied_boot_explains_itself_on_the_serial_console(image, aws):
    image.write("/etc/cloud/cloud.cfg.d/05_logging.cfg", json.dumps(LOGGING))
    image.run(f"echo ERROR_ON_USER_DATA_FAILURE = False >>{PACKAGES}/cloudinit/features.py")
    aws.fault = lambda call: "AccessDeniedException"
    vm = Vm(image)
    lines = vm.boot().splitlines()
    (line,) = [line for line in lines if "ec2secrets: FAILED" in line and "filtered" not in line]
    assert f"{aws.names()[0]} in us-east-1 failed: AccessDeniedException" in line
    assert "Allow the instance role secretsmanager:GetSecretValue" in line
    assert "ec2secrets: FAILED" in vm.read("/root/seen/journal.log")
    assert "status: error" in vm.read("/root/seen/status")
    assert json.loads(vm.read("/root/seen/report"))["state"] == "failed"
    assert (vm.read(JOINED), vm.read("/var/lib/nodeadm-ran"), len(aws.names())) == ("", "", 3)
    assert imds.SSH_KEY in vm.read("/home/debian/.ssh/authorized_keys")
