"""Run `ec2secrets COMMAND`, and kill it before its Nth write or call: killed.py N COMMAND."""

import os
import signal
import sys

from ec2secrets.cli.main import main

_CHANGES = ("os.rename", "os.remove", "http.client.send", "subprocess.Popen")


def run(steps, command):
    """With no steps, it is not killed."""

    def count(event, arguments):
        nonlocal steps
        if event in _CHANGES or (event == "open" and arguments[2] & os.O_WRONLY):
            steps -= 1
            if steps == 0:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.dont_write_bytecode = True
    sys.addaudithook(count)
    return main([command])


if __name__ == "__main__":
    sys.exit(run(int(sys.argv[1]), sys.argv[2]))
