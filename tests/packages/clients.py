"""Real apt and dnf in a guest, set up for a repository as docs/ami.md says."""

import subprocess

from tests.packages.managers import Deb, Rpm
from tests.tools.recipes import blocks

# Debian's rpm does not know what dpkg has installed. So two empty packages stand in for the
# distribution's: one for what an image already has, and one that dnf installs as a dependency.
_SPEC = """Name: {name}
Version: 1.20
Release: 1
Summary: A stand-in
License: none
BuildArch: noarch
Provides: {provides}
%description
%files
"""
_ON_THE_IMAGE = (
    "system-release, system-release(releasever) = 9, python(abi) = 3.9, cloud-init = 20.4, "
    "python3-jinja2, python3-jsonpatch, python3-pyyaml, python3-urllib3 = 1.25.10, "
    "ca-certificates, findutils, grep, /bin/sh"
)
_STAND_INS = {"image": _ON_THE_IMAGE, "python3-botocore": "botocore"}
_DISTRIBUTION = "[distribution]\nname=distribution\nbaseurl=file:///srv/distribution\ngpgcheck=0\n"


def _follow_the_page(machine, title, bucket):
    machine.write("/srv/key.asc", (bucket.folder / "key.asc").read_text())
    (commands,) = blocks(title, "sh", "ami.md")
    return machine.run(f"set -e; umask 077; cd /srv; URL={bucket.url}\n{commands}", check=False)


class Apt(Deb):
    upgrade_command = "apt-get update && apt-get install -y ec2secrets"
    # Each of these would remove botocore as well as ec2secrets.
    wider_removals = (
        "apt-get remove -y --autoremove ec2secrets",
        "apt-get remove -y python3-botocore",
    )

    def __init__(self, machine):
        super().__init__(machine)
        # Reset eth0. If it has only an IPv6 address, apt does not connect to 127.0.0.1.
        machine.power_on()
        machine.write("/etc/apt/sources.list", "")  # Debian's own is out of reach
        machine.run("dpkg -r python3-boto3 python3-s3transfer && apt-mark auto python3-botocore")

    def install_from(self, bucket):
        return _follow_the_page(self.machine, "With apt", bucket)

    def has_botocore(self):
        return self.machine.run("python3 -c 'import botocore.auth'", check=False).returncode == 0


class Dnf(Rpm):
    upgrade_command = "dnf upgrade -y --refresh ec2secrets"
    remove_command = "dnf remove -y ec2secrets"
    wider_removals = (remove_command, "dnf remove -y python3-botocore")

    def __init__(self, machine):
        super().__init__(machine)
        for name, provides in _STAND_INS.items():
            machine.write(f"/srv/{name}.spec", _SPEC.format(name=name, provides=provides))
        machine.write("/etc/yum.repos.d/distribution.repo", _DISTRIBUTION)
        machine.run("rpmbuild -bb --define '_rpmdir /srv/distribution' /srv/*.spec")
        subprocess.run(["createrepo_c", machine.path("/srv/distribution")], check=True)
        machine.run("rpm --install /srv/distribution/noarch/image-*.rpm")

    def install_from(self, bucket):
        return _follow_the_page(self.machine, "With dnf", bucket)

    def has_botocore(self):
        return self.machine.run("rpm --query python3-botocore", check=False).returncode == 0


CLIENTS = {
    "apt-bullseye": (Apt, "bullseye"),
    "apt-forky": (Apt, "forky"),
    "dnf-bullseye": (Dnf, "rpm"),
}
