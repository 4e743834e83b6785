"""The seal: a network namespace with loopback, one cable to a DHCP server, and no route out."""

from __future__ import annotations

import ctypes
import functools
import os
import socket
import subprocess
import sys
import time

MAC = "06:00:00:00:00:01"
ADDRESS = "192.0.2.10"
_CLONE_NEWNET = 0x40000000


def daemon(*command: str) -> subprocess.Popen:
    """Start a process that ends with this one."""
    return subprocess.Popen(
        ["setpriv", "--pdeathsig=KILL", *command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def wait_until(condition, what: str, seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.02)


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@functools.cache
def seal() -> subprocess.Popen:
    """Move this thread, and every thread and process that it starts later, into the namespace."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise PermissionError(ctypes.get_errno(), "the sandbox needs root, to make namespaces")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    far_end = daemon(
        *("unshare", "--net", "sh", "-ec"),
        "until ip link set far up; do sleep 0.02; done; ip address add 192.0.2.1/24 dev far; "
        "exec dnsmasq --no-daemon --conf-file=/dev/null --port=0 --no-ping --leasefile-ro "
        f"--dhcp-range={ADDRESS},{ADDRESS} --dhcp-host={MAC},{ADDRESS} "
        "--dhcp-option=option:router --dhcp-option=option:dns-server",
    )
    here = os.readlink("/proc/thread-self/ns/net")
    wait_until(lambda: os.readlink(f"/proc/{far_end.pid}/ns/net") != here, "the far namespace")
    cable = f"link add eth0 address {MAC} type veth peer name far netns {far_end.pid}"
    subprocess.run(["ip", "-batch", "-"], input=f"link set lo up\n{cable}\n".encode(), check=True)
    return far_end


def require_sealed() -> None:
    """Whatever starts cloud-init calls this first."""
    seal()
    names = {name for _, name in socket.if_nameindex()}
    routes = subprocess.run(["ip", "route", "show", "default"], capture_output=True, check=True)
    if routes.stdout or os.readlink("/proc/thread-self/ns/net") == _HOST or "eth0" not in names:
        raise RuntimeError("this thread is not inside the sealed namespace")


_HOST = os.readlink("/proc/self/ns/net") if sys.platform == "linux" else None
