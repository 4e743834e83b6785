"""`ec2secrets place`, `status` and `exec`, beside a Python that does nothing."""

import json
from statistics import median

from tests.bench import summary
from tests.sandbox import REPOSITORY
from tests.sandbox.machine import PACKAGES, Machine

# Runs in the guest. The arms take turns, so that a change in the machine's load meets them all.
_TIMER = """
import json, os, sys, time
arms, turns = json.load(sys.stdin)
found = {arm: [] for arm in arms}
for turn in range(-1, turns):  # the first only warms the caches
    for arm, script in arms.items():
        start = time.monotonic()
        process = os.posix_spawn("/bin/sh", ["sh", "-ec", script], os.environ)
        _, status = os.waitpid(process, 0)
        assert status == 0, arm
        found[arm].append(time.monotonic() - start)
print(json.dumps({arm: times[1:] for arm, times in found.items()}))
"""
_BOOT = "cloud-init init --local && cloud-init init && cloud-init modules --mode final"
_BARE = "bare Python"
_ARMS = {
    _BARE: "exec python3 -I -c pass",
    "exec": "exec ec2secrets exec --env A=secret0 -- /bin/true",
    "status": "exec ec2secrets status >/dev/null",
    "place, a new file": "exec ec2secrets place secret0 /etc/app/new.$$ >/dev/null",
    "place, again": "exec ec2secrets place secret0 /etc/app/again >/dev/null",
}


def measure(benchmark, title, case, turns):
    """Print what each command takes on a node that has booted with `case`."""
    found = _times(benchmark.arms, case, [_ARMS, turns])
    print(f"Commands on a node with {title}")
    for arm, seconds in found.items():
        ratio = median(seconds) / median(found[_BARE])
        print(f"  {arm:19}{summary.describe(seconds)}, {ratio:.1f} times a bare Python")


def _times(arms, case, plan):
    """Boot a guest that has the package's own command, and time the commands there."""
    machine = Machine(arms.cloud)
    try:
        command = (REPOSITORY / "packaging/common/ec2secrets").read_text()
        machine.write("/usr/bin/ec2secrets", command, 0o755)
        machine.path("/etc/app").mkdir()
        machine.write("/root/timer.py", _TIMER)
        machine.write("/root/plan", json.dumps(plan))
        machine.run(f"python3 -m compileall -q {PACKAGES}/ec2secrets")
        with arms.stored(case) as user_data:
            arms.cloud.imds.user_data = user_data
            machine.power_on()
            machine.run(_BOOT, timeout=600)
        return json.loads(machine.run("python3 /root/timer.py </root/plan", timeout=600).stdout)
    finally:
        machine.close()
