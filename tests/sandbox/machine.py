"""A guest that boots the distribution's real cloud-init. Its disk lasts from boot to boot."""

from __future__ import annotations

import fcntl
import importlib.util
import json
import logging
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import CACHE, REPOSITORY, leaks, network, roots, tls

PACKAGE = REPOSITORY / "datasource/ec2secrets"
PACKAGES = "/usr/lib/python3/dist-packages"
CONFIG = "/etc/cloud/cloud.cfg.d/99_ec2secrets.cfg"
LOG = "/var/log/cloud-init.log"
_F_SETPIPE_SZ, _CONSOLE_BYTES = 1031, 1 << 20
# Modules that need a block device or the network, or that are slow, have nothing to do here.
_QUIET = {
    "growpart": {"mode": "off"},
    "resize_rootfs": False,
    "locale": "C.UTF-8",
    "ssh_genkeytypes": ["ed25519"],
}
_STAGES = Path(__file__).with_name("stages.py")
# Debian 11's dhclient has a race between its threads as it starts. A packet at that moment, such
# as IPv6's after the link comes up, makes it ignore every offer, and the local stage fails after a
# minute. On one CPU with first-in, first-out scheduling, its threads cannot interrupt each other.
_DHCLIENT_WITHOUT_RACES = """\
#!/bin/sh
taskset --cpu-list --pid {cpu} $$
chrt --fifo --pid 1 $$
exec /sbin/dhclient "$@"
"""
# The .pyc files that earlier guests compiled, for each root and package. Later guests start with
# them, as an image does. Python ignores one whose source has another time or size.
_compiled: dict[tuple[Path, Path], dict[Path, bytes]] = {}


@dataclass(repr=False)
class Boot:
    status: str  # done, degraded, error, or killed
    console: str  # what was written straight to /dev/console
    output: str  # the stages' standard output and error
    log: str  # this boot's part of cloud-init.log
    report: dict  # /run/ec2secrets/status.json

    def __repr__(self):
        shown = self.output[-2000:] if self.status == "killed" else ""
        return "\n".join([f"boot: {self.status}", *self.said, *self.warnings, shown])

    @property
    def said(self):
        """Our lines on the console."""
        return re.findall(r"^ec2secrets: .*", self.console, re.MULTILINE)

    @property
    def warnings(self):
        return re.findall(r"^.*\[(?:WARNING|ERROR|CRITICAL)\].*", self.log, re.MULTILINE)


class Machine:
    prelude = ""  # shell that starts every boot
    _package = None  # the source of the copy that install() last made

    def __init__(
        self, cloud, release="trixie", *, install=True, package=PACKAGE, trust=True, **settings
    ):
        self.cloud, self.root = cloud, roots.path(release)
        (CACHE / "machines").mkdir(exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(dir=CACHE / "machines"))  # which only root may enter
        for name in ("disk", "work", "guest", "run"):
            (self.folder / name).mkdir()
        os.mkfifo(self.folder / "console")  # which, like a terminal, nobody can truncate
        self._console = os.open(self.folder / "console", os.O_RDWR | os.O_NONBLOCK)
        fcntl.fcntl(self._console, _F_SETPIPE_SZ, _CONSOLE_BYTES)
        self.write("/etc/hosts", f"127.0.0.1 {' '.join(tls.HOSTS)}\n::1 localhost6\n")
        self.write("/etc/hostname", "unnamed\n")
        self.write("/etc/resolv.conf", "nameserver 127.0.0.1\n")
        self.find_metadata_at(cloud.imds.url)
        if roots.debian_release(release) == "bullseye":
            script = _DHCLIENT_WITHOUT_RACES.format(cpu=min(os.sched_getaffinity(0)))
            self.write("/usr/local/sbin/dhclient", script, 0o755)
        if trust:  # what update-ca-certificates would do, without its second or two
            bundle, authority = "/etc/ssl/certs/ca-certificates.crt", tls.authority()
            self.write(bundle, (self.root / bundle[1:]).read_text() + authority.pem)
            self.write(f"/etc/ssl/certs/{authority.subject_hash}.0", authority.pem)
        if install:
            self.install(package)
            self.configure(**settings)
        else:
            self.write("/etc/cloud/cloud.cfg.d/90_dpkg.cfg", "datasource_list: [ Ec2 ]\n")

    def install(self, package=PACKAGE):
        """Put a copy of the package in the guest, in place of any that is there."""
        target = self.path(f"{PACKAGES}/ec2secrets")
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(package, target, ignore=shutil.ignore_patterns("__pycache__"))
        self._package = package
        for name, content in _compiled.get((self.root, package), {}).items():
            (target / name).parent.mkdir(exist_ok=True)
            (target / name).write_bytes(content)

    def _keep_compiled_files(self):
        installed = self.path(f"{PACKAGES}/ec2secrets")
        kept = _compiled.setdefault((self.root, self._package), {})
        for path in installed.glob("**/__pycache__/*.pyc"):
            name = path.relative_to(installed)
            if (self._package / importlib.util.source_from_cache(name)).exists():
                kept[name] = path.read_bytes()

    def enable_finishing_unit(self):
        """No systemd runs here, so a test runs the unit's command itself."""
        unit = "ec2secrets-finish.service"
        self.write(f"/etc/systemd/system/{unit}", (PACKAGE / "units" / unit).read_text())
        link = self.path(f"/etc/systemd/system/cloud-init.target.wants/{unit}")
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(f"../{unit}")

    def ec2secrets(self, arguments):
        """Run a command on the machine as its last boot left it. Returns the finished command."""
        return self.run(f"python3 -m ec2secrets {arguments}", check=False)

    def holders_of(self, text):
        """Every file that the guest has written and that holds the text, however private it is."""
        found = [
            f"/run/{name}" if top == "run" else f"/{name}"
            for top in ("disk", "run")
            for name in leaks.holders_of(text, self.folder / top)
        ]
        return sorted(found)

    def find_metadata_at(self, url):
        source = {"Ec2": {"metadata_urls": [url], "max_wait": 10, "timeout": 5}}
        self.write(
            "/etc/cloud/cloud.cfg.d/10_sandbox.cfg", json.dumps({**_QUIET, "datasource": source})
        )

    def configure(self, **settings):
        self.write(
            CONFIG,
            "datasource_pkg_list: [ ec2secrets ]\ndatasource_list: [ Ec2Secrets ]\n"
            f"datasource: {json.dumps({'Ec2Secrets': settings})}\n",
            mode=0o600 if "https_proxy" in settings else 0o644,
        )

    def path(self, name):
        """Where a file that the guest has written is, on the host."""
        if name.startswith("/var/lib/cloud/instance/"):
            name = name.replace("instance", f"instances/{self.cloud.imds.instance_id}", 1)
        return self.folder / ("" if name.startswith("/run/") else "disk") / name[1:]

    def write(self, name, text, mode=0o644):
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        self.path(name).write_text(text)
        self.path(name).chmod(mode)

    def read(self, name):
        """A file that the guest has written, or "" if it has not."""
        return self.path(name).read_bytes().decode() if self.path(name).exists() else ""

    def command(self, script):
        network.require_sealed()
        return [
            *("unshare", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child"),
            *("sh", str(Path(__file__).with_name("enter.sh")), str(self.root), str(self.folder)),
            script,
        ]

    def run(self, script, check=True, timeout=300):
        done = subprocess.run(
            self.command(script),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=timeout,
            encoding="utf-8",
            errors="replace",
        )
        assert not (check and done.returncode), done.stdout
        return done

    def console(self):
        """What was written to /dev/console since the last call."""
        try:
            return os.read(self._console, _CONSOLE_BYTES).decode(errors="replace")
        except BlockingIOError:
            return ""

    def power_on(self):
        shutil.rmtree(self.folder / "run")
        (self.folder / "run").mkdir()
        self.console()
        reset = b"address flush dev eth0\nlink set eth0 down\n"
        network.require_sealed()
        subprocess.run(["ip", "-batch", "-"], input=reset, check=True)

    def boot(self, prelude="", wrapper="", carry_on=False, local_stage=True):
        """Run the four stages, then search for leaks.

        `prelude` is shell to run first, and `wrapper` a command to run the network stage under.
        If that stage is killed the boot ends, unless `carry_on`.
        """
        self.power_on()
        logged = len(self.read(LOG))
        options = {"local_stage": local_stage, "wrapper": wrapper, "carry_on": carry_on}
        stages = shlex.join(["/usr/bin/python3", "-c", _STAGES.read_text(), json.dumps(options)])
        # The last command keeps the shell as process 1, where it reaps orphans.
        script = "\n".join([self.prelude, prelude, stages, "true"])
        output = self.run(script, check=False).stdout
        boot = Boot(
            _status(self.read("/run/status")),
            self.console(),
            output,
            self.read(LOG)[logged:],
            json.loads(self.read("/run/ec2secrets/status.json") or "{}"),
        )
        logging.getLogger("sandbox").info("%s", boot)  # which pytest shows if the test fails
        self.assert_no_leak(boot.console + output + self.read("/run/status"))
        assert not self.path("/var/lib/stub-ran").exists() or not boot.report
        return boot

    def strict_status(self):
        """It passes only if all is well now. Returns the finished command."""
        return self.ec2secrets("status --strict")

    def gate(self):
        """An EKS node's gate, which asks only about the boot. Returns the finished command."""
        return self.ec2secrets("status --boot")

    def kill(self):
        """Kill the network stage, if it is still running."""
        try:
            fifo = os.open(self.path("/run/kill"), os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return
        with open(fifo, "w") as file:
            file.write("\n")

    def assert_no_leak(self, shown=""):
        needles = leaks.canaries(self.cloud.aws.served)
        assert not leaks.in_text(shown.encode(), needles), "a secret was shown"
        found = [
            name for top in ("disk", "run") for name in leaks.in_tree(self.folder / top, needles)
        ]
        if self.cloud.aws.has_text:
            for top in ("disk", "run"):
                found += leaks.value_in_tree(self.folder / top, self.path("/run/ec2secrets"))
        assert not found, f"a secret is in {found}"

    def close(self):
        if self._package:
            self._keep_compiled_files()
        os.close(self._console)
        shutil.rmtree(self.folder)


def _status(text):
    match = re.search(r"^status: (.*)", text, re.MULTILINE)
    if not match:
        return "killed"
    return "degraded" if match[1] == "done" and "exit: 0" not in text else match[1]
