import json

import pytest
import yaml

from tests.boot.checks import assert_joined
from tests.sandbox import REPOSITORY, released, samples
from tests.sandbox.ansible import apply_role
from tests.sandbox.leaks import PROXY_PASSWORD
from tests.sandbox.machine import CONFIG, PACKAGE, PACKAGES

DROP_IN = "/etc/systemd/system/nodeadm-run.service.d/ec2secrets.conf"
REMOVE_BOTO = "dpkg -r python3-boto3 python3-s3transfer python3-botocore"


def settings(machine):
    return yaml.safe_load(machine.read(CONFIG))["datasource"]["Ec2Secrets"]


def sources(package):
    return {path.relative_to(package): path.read_bytes() for path in package.rglob("*.py")}


def test_from_a_clone_over_image_builders_own_datasource(launch, aws):
    machine = launch(samples.capa(aws), "bullseye", install=False)
    machine.write("/etc/cloud/cloud.cfg.d/90_dpkg.cfg", "datasource_list: [ Ec2Kubernetes ]\n")
    machine.install(released.package())  # none of whose files may be left
    variables = "ec2secrets_deadline_seconds=45 ec2secrets_use_fips_endpoint=false https_proxy=http://localhost:9"
    variables += " ec2secrets_ssm_endpoint_url=https://ssm.test"
    first = apply_role(machine, variables)
    assert first.returncode == 0, first.stdout
    assert settings(machine) == {
        "deadline_seconds": 45,
        "endpoint_url": None,
        "secretsmanager_endpoint_url": None,
        "ssm_endpoint_url": "https://ssm.test",
        "use_fips_endpoint": False,
        "use_dualstack_endpoint": False,
        "https_proxy": None,
        "ca_bundle": None,
    }
    assert machine.path(CONFIG).stat().st_mode & 0o777 == 0o644
    package = machine.path(f"{PACKAGES}/ec2secrets")
    assert sources(package) == sources(PACKAGE)
    assert len(list(package.rglob("*.pyc"))) == len(sources(PACKAGE))
    assert not machine.path(DROP_IN).exists()
    assert " changed=0 " in apply_role(machine, variables).stdout

    boot = machine.boot(prelude="/usr/lib/cloud-init/ds-identify")
    assert "Ec2Secrets" in machine.read("/run/cloud-init/cloud.cfg")
    assert_joined(machine, boot)
    assert json.loads(machine.run("ec2secrets status --json").stdout)["state"] == "delivered"


def test_dist_copy_with_apt_a_proxy_and_nodeadm(launch, aws, dist):
    machine = launch(samples.capa(aws), install=False)
    machine.write("/etc/systemd/system/nodeadm-run.service", "[Service]\n")
    machine.write("/etc/apt/sources.list", "deb [trusted=yes] file:/srv/debs ./\n")
    machine.run(
        f"{REMOVE_BOTO} && cd /srv/debs && for deb in *.deb; do "
        'dpkg-deb -f $deb; printf "Filename: ./%s\\nSize: %s\\nSHA256: %s\\n\\n" $deb '
        "$(stat -c %s $deb) $(sha256sum $deb | cut -c-64); done >Packages"
    )
    proxy = f"http://node:{PROXY_PASSWORD}%22$x@localhost:3128"
    variables = f"ec2secrets_https_proxy={proxy} ec2secrets_use_fips_endpoint=True"
    done = apply_role(machine, variables, role=dist / "roles/ec2secrets")
    assert done.returncode == 0, done.stdout
    assert not [path for path in dist.rglob("*") if path.is_symlink()]
    assert machine.path(f"{PACKAGES}/boto3").is_dir()
    assert (settings(machine)["https_proxy"], settings(machine)["use_fips_endpoint"]) == (
        proxy,
        True,
    )
    machine.assert_no_leak(done.stdout)

    (gate,) = [x for x in machine.read(DROP_IN).splitlines() if x.startswith("ExecStartPre=")]
    gate = gate.removeprefix("ExecStartPre=")
    assert machine.run(gate, check=False).returncode == 1  # cloud-init has not run
    machine.configure(deadline_seconds=1)
    for fault, status in [("AccessDeniedException", 1), (None, 0)]:
        aws.fault = lambda call, fault=fault: fault
        machine.boot()
        assert machine.run(gate, check=False).returncode == status


def test_doctor_fails_the_build(launch):
    machine = launch(b"", "forky", install=False)
    machine.write("/etc/cloud/cloud.cfg.d/99_zz.cfg", "datasource_list: [ NoCloud ]\n")
    done = apply_role(machine, "ec2secrets_use_fips_endpoint=ture")
    assert done.returncode == 2
    assert "setting use_fips_endpoint must be true or false" in done.stdout
    assert "99_zz.cfg has the last word" in done.stdout


@pytest.mark.parametrize(
    ("prepare", "reason"),
    [
        (
            "printf '#!/bin/sh\\nexit 1' >/usr/bin/python2; chmod +x /usr/bin/python2; "
            "sed -i '1s/python3/python2/' /usr/bin/cloud-init",
            "Amazon Linux 2's cloud-init runs on Python 2",
        ),
        (
            "printf 'NAME=\"Flatcar\"\\nID=flatcar\\n' >/etc/os-release; rm /etc/debian_version",
            "Flatcar boots with Ignition",
        ),
        ("rm /usr/bin/cloud-init", "needs the distribution's cloud-init"),
        (f"{REMOVE_BOTO}; : >/etc/apt/sources.list", "Enable the repository that has it"),
    ],
    ids=["python2", "flatcar", "no-cloud-init", "no-boto3"],
)
def test_refusal(launch, prepare, reason):
    machine = launch(b"", install=False)
    machine.run(prepare)
    done = apply_role(machine)
    assert (done.returncode, reason in done.stdout) == (2, True), done.stdout
    assert not machine.path(CONFIG).exists()


def test_misspelt_variable(launch):
    done = apply_role(launch(b"", install=False), "ec2secrets_use_fips=true")
    assert (done.returncode, "has no variable ec2secrets_use_fips" in done.stdout) == (2, True)


def test_variables_file_keeps_the_ami_private():
    variables = json.loads((REPOSITORY / "image-builder/ec2secrets.json").read_text())
    assert (variables["ami_groups"], variables["snapshot_groups"]) == ("", "")
