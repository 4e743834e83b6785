"""Debian root file systems, built once: python -m tests.sandbox.roots NAME..."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import CACHE

RELEASES = ("bullseye", "bookworm", "trixie", "forky")
_MIRROR = os.environ.get("EC2SECRETS_MIRROR", "http://deb.debian.org/debian")
_BASE = (
    "cloud-init python3-boto3 iproute2 ifupdown openssh-server sudo ca-certificates mount strace"
)
_VM = "dhcpcd-base systemd-sysv udev dbus netplan.io e2fsprogs linux-image-cloud-amd64"
_RECIPES = {
    "bullseye": ("bullseye", "isc-dhcp-client"),
    "bookworm": ("bookworm", "isc-dhcp-client"),
    "trixie": ("trixie", "dhcpcd-base python3-apt"),
    "forky": ("forky", "dhcpcd-base passwd"),
    "rpm": ("bullseye", "isc-dhcp-client rpm dnf gnupg"),
    "bench": ("trixie", "dhcpcd-base awscli time curl jq"),
    "vm": ("trixie", _VM),
    "nginx": ("trixie", f"{_VM} nginx"),
    "selinux": ("trixie", f"{_VM} selinux-policy-default python3-selinux"),
    "kubernetes": ("trixie", f"{_VM} containerd runc containernetworking-plugins iptables"),
}
# The role's tests remove these packages, and have apt install them again from this folder.
_KEEP_DEBS = (
    'chroot "$1" sh -c "mkdir /srv/debs && cd /srv/debs && '
    'apt-get -q download python3-boto3 python3-botocore python3-s3transfer"'
)


def _location(name: str) -> Path:
    recipe = repr((_BASE, _RECIPES[name], _KEEP_DEBS)).encode()
    return CACHE / "roots" / f"{name}-{hashlib.sha256(recipe).hexdigest()[:8]}"


def debian_release(name: str) -> str:
    return _RECIPES[name][0]


def path(name: str) -> Path:
    if not _location(name).is_dir():
        raise RuntimeError(f"the {name} root is not built: use the Makefile's targets")
    return _location(name)


def build(name: str) -> None:
    root = _location(name)
    root.parent.mkdir(parents=True, exist_ok=True)
    with root.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if root.is_dir():
            return
        print(f"[{name}] building a root in {root}; this takes a minute or two", flush=True)
        partial = root.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        release, extra = _RECIPES[name]
        command = [
            *("unshare", "--mount", "mmdebstrap", "--variant=apt", f"--include={_BASE} {extra}"),
            "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg",
            '--aptopt=Acquire::Check-Valid-Until "false"',  # forky's index may be past its date
            '--aptopt=Acquire::Retries "3"',
            f"--customize-hook={_KEEP_DEBS}",
            '--customize-hook=rm -f "$1"/etc/ssh/ssh_host_*',
            *(release, str(partial), f"deb {_MIRROR} {release} main"),
        ]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            for line in process.stdout:
                print(f"[{name}] {line}", end="", flush=True)
        if process.returncode:
            raise SystemExit(f"mmdebstrap could not build the {name} root")
        partial.rename(root)


if __name__ == "__main__":
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(build, sys.argv[1:] or RELEASES))
