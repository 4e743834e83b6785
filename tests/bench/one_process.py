"""Time the two init stages in one process, as cloud-init's systemd units run them from 24.3 on.

This runs in a guest. Its argument is the path of a declaration's late step, which is timed too if
the boot has written one. It prints the seconds.
"""

import os
import socket
import subprocess
import sys
import time

SOCKETS = "/run/cloud-init/share"
STAGES = ("local", "network")


def run_stage(name):
    """Do what the stage's unit does: send `start`, and wait for the answer."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as unit:
        unit.bind(f"{SOCKETS}/{name}-return.sock")
        unit.sendto(b"start", f"{SOCKETS}/{name}.sock")
        answer = unit.recv(1024)
    assert b"exit 0" in answer, answer


def main(late_step):
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    cloud_init = subprocess.Popen(["cloud-init", "--all-stages"], **quiet)
    while not os.path.exists(f"{SOCKETS}/final.sock"):
        assert cloud_init.poll() is None, "cloud-init has ended"
        time.sleep(0.02)

    start = time.monotonic()
    for name in STAGES:
        run_stage(name)
    if os.path.exists(late_step):
        subprocess.run([late_step], check=True, stdout=subprocess.DEVNULL)
    print(time.monotonic() - start)
    cloud_init.kill()


if __name__ == "__main__":
    main(sys.argv[1])
