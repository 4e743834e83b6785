"""The role's image under QEMU: systemd, ds-identify and the distribution's own module lists."""

import json
import re

import pytest

from tests.sandbox import REPOSITORY, imds, samples
from tests.sandbox.ansible import apply_role
from tests.sandbox.machine import PACKAGES
from tests.sandbox.samples import BOOTED, CANARY, JOINED
from tests.sandbox.vm import Vm
from tests.support.checks import JOIN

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


def test_a_throttled_node_joins_then_finishes_and_forgets(image, aws):
    image.run("ec2secrets enable --set forget_after_boot=true")
    vm = Vm(image)

    def throttle_until_cloud_init_ends(call):
        has_ended = re.search(rb"Cloud-init v\. \S+ finished", vm.serial.read_bytes())
        return "ThrottlingException" if call.operation == "DeleteSecret" and not has_ended else None

    aws.fault = throttle_until_cloud_init_ends
    host_keys = set()
    for boots in (1, 2):
        aws.calls.clear()
        console = vm.boot()
        assert ("3 of 3 chunks are not deleted yet" in console) == (boots == 1)
        assert bool(aws.calls) == (boots == 1)
        assert aws.names() == []
        assert "status: done" in vm.read("/root/seen/status")
        assert "exit: 0" in vm.read("/root/seen/status")
        assert vm.read("/root/seen/finish-result") == "success\n"
        report = json.loads(vm.read("/root/seen/report"))
        assert (report["state"], report["undeleted"], report["forgotten"]) == ("delivered", 0, True)
        assert (vm.read(JOINED), vm.read(BOOTED)) == (JOIN, "booted\n")
        assert vm.read("/var/lib/nodeadm-ran") == "ran\n" * boots
        assert vm.holders_of(CANARY) == ["/etc/kubernetes/pki/ca.key"]
        host_keys.add(vm.read("/etc/ssh/ssh_host_ed25519_key.pub"))
    assert len(host_keys) == 1


def add_the_documented_alert(image):
    page = (REPOSITORY / "docs/running-a-node.md").read_text()
    for path, text in re.findall(r"^```ini\n# (\S+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        image.write(path, text)
    image.write("/usr/local/bin/aws", '#!/bin/sh\necho "$@" >/var/lib/alert\n', 0o755)
    # On a busy machine, the guest could otherwise turn itself off while the alert is running.
    wait = "timeout 240 sh -c 'until [ -s /var/lib/alert ]; do sleep 1; done'"
    drop_in = f"[Service]\nExecStartPre=-{wait}\n"
    image.write("/etc/systemd/system/finish.service.d/wait.conf", drop_in)


def test_denied_boot_explains_itself_on_the_serial_console(image, aws):
    image.write("/etc/cloud/cloud.cfg.d/05_logging.cfg", json.dumps(LOGGING))
    image.run(f"echo ERROR_ON_USER_DATA_FAILURE = False >>{PACKAGES}/cloudinit/features.py")
    add_the_documented_alert(image)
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
    assert vm.read("/var/lib/alert") == (
        "autoscaling set-instance-health --health-status Unhealthy "
        f"--instance-id {image.cloud.imds.instance_id} --region us-east-1\n"
    )
