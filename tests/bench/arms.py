"""The things that are timed. Each runs in a guest, and is checked to have done its work."""

from __future__ import annotations

import gzip
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from tests.sandbox import samples
from tests.sandbox.backends import Memory
from tests.sandbox.cloud import Cloud
from tests.sandbox.machine import PACKAGES, Machine

LATENCY = 0.02
_STAGES = """
rm -rf /var/lib/cloud /var/log/cloud-init*; sync
start=$(date +%s%N)
cloud-init init --local >/dev/null 2>&1
/etc/time -f %M -o /run/peak cloud-init init >/dev/null 2>&1 || exit
echo $(($(date +%s%N) - start)) $(cat /run/peak)
"""
_LOOP = """
export AWS_EC2_METADATA_SERVICE_ENDPOINT={imds}/ AWS_DEFAULT_REGION=us-east-1
export AWS_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt
start=$(date +%s%N)
for call in get-secret-value "delete-secret --force-delete-without-recovery"; do
  for name in {names}; do aws secretsmanager $call --secret-id $name >/dev/null || exit; done
done
echo $(($(date +%s%N) - start))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the network stage's peak resident memory


class Arms:
    def __init__(self):
        self.cloud = Cloud(Memory())
        self.aws = self.cloud.aws
        self.aws.latency = LATENCY
        self.stock, self.ours = (Machine(self.cloud, install=x) for x in (False, True))
        self.tools = Machine(self.cloud, "bench", install=False)  # trixie, with the AWS CLI
        for machine in (self.stock, self.ours):
            # Making users and host keys costs both sides the same, and is most of the noise.
            machine.write("/etc/cloud/cloud.cfg.d/20_bench.cfg", "cloud_init_modules: [bootcmd]\n")
            shutil.copy(self.tools.root / "usr/bin/time", machine.path("/etc/time"))
        self.ours.run(f"python3 -m compileall -q {PACKAGES}/ec2secrets")  # as the role does
        self.stock.write("/root/floor.py", Path(__file__).with_name("floor.py").read_text())
        self._streams = {}

    def close(self):
        for thing in (self.stock, self.ours, self.tools, self.cloud):
            thing.close()

    def store(self, payload, size=None):
        """Return the stub."""
        if payload not in self._streams:
            self._streams[payload] = gzip.compress(payload)
        self.aws.served.clear()
        return samples.capa(self.aws, stream=self._streams[payload], size=size)

    def stages(self, machine, user_data) -> Cost:
        self.cloud.imds.user_data = user_data
        machine.power_on()
        nanoseconds, kibibytes = map(int, machine.run(_STAGES).stdout.split())
        return Cost(nanoseconds / 1e9, kibibytes * 1024 / 1e6)

    def added(self, payload, ours_first, size=None) -> Cost:
        """One pair of boots, and by how much ours cost more than stock Ec2 with the payload."""
        stock = None if ours_first else self.stages(self.stock, payload)
        ours = self.stages(self.ours, self.store(payload, size))
        assert '"delivered"' in self.ours.read("/run/ec2secrets/status.json")
        assert self.aws.names() == []
        stock = stock or self.stages(self.stock, payload)
        return Cost(ours.seconds - stock.seconds, ours.megabytes - stock.megabytes)

    def loop(self, payload) -> float:
        self.store(payload)
        script = _LOOP.format(imds=self.cloud.imds.url, names=" ".join(self.aws.names()))
        seconds = int(self.tools.run(script).stdout) / 1e9
        assert self.aws.names() == []
        return seconds

    def floor(self, payload) -> tuple[float, float]:
        """The floor, and the processor time that the stand-in spent on it, TLS included."""
        self.store(payload)
        before = time.process_time()
        seconds = float(
            self.stock.run(f"python3 /root/floor.py {' '.join(self.aws.names())}").stdout
        )
        return seconds, time.process_time() - before
