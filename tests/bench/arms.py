"""The things that are timed. Each runs in a guest, and is checked to have done its work."""

from __future__ import annotations

import contextlib
import gzip
import math
import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from tests.sandbox import samples
from tests.sandbox.backends import Memory
from tests.sandbox.cloud import Cloud
from tests.sandbox.machine import PACKAGES, Machine
from tests.sandbox.stock import StockMachine, with_loader

LATENCY = 0.02
_STAGES = """
rm -rf /var/lib/cloud /var/log/cloud-init*; sync
start=$(date +%s%N)
cloud-init init --local >/dev/null 2>&1
/etc/time -f %M -o /run/peak cloud-init init >/dev/null 2>&1 || exit
echo $(($(date +%s%N) - start)) $(cat /run/peak)
"""
_OPENED = """
rm -rf /var/lib/cloud /var/log/cloud-init*
trace="strace -f -y -z -A -e trace=openat -o /run/trace"
$trace cloud-init init --local >/dev/null 2>&1
$trace cloud-init init >/dev/null 2>&1
"""
_LOOP = """
export AWS_EC2_METADATA_SERVICE_ENDPOINT={imds}/ AWS_DEFAULT_REGION=us-east-1
export AWS_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt
start=$(date +%s%N)
for call in {calls}; do
  for name in {names}; do aws secretsmanager $call --secret-id $name >/dev/null || exit; done
done
echo $(($(date +%s%N) - start))
"""
_CLI_CALLS = {
    "GetSecretValue": "get-secret-value",
    "DeleteSecret": "'delete-secret --force-delete-without-recovery'",
}


class Chunks:
    """A payload that is delivered from CAPA's chunks."""

    operations = ("GetSecretValue", "DeleteSecret")

    def __init__(self, payload, size=None):
        self.plain, self._stream, self._size = payload, gzip.compress(payload), size

    def store(self, aws):
        """Returns our user-data. Stock Ec2's is `plain`."""
        return samples.capa(aws, stream=self._stream, size=self._size)


class ChunksWithTheLoader(Chunks):
    """The same payload in two chunks, for a stock image."""

    def store(self, aws):
        return with_loader(aws, samples.own(aws, self.plain))


class References:
    """A public script that names existing secrets."""

    operations = ("GetSecretValue",)

    def __init__(self, count):
        self._names = [f"prod/secret{number}" for number in range(count)]
        lines = [f"# ec2secrets-file {name[5:]} secret={name}\n" for name in self._names]
        self.plain = "".join(["#!/bin/sh\n", *lines]).encode()

    def store(self, aws):
        for name in self._names:
            aws.put_text("secretsmanager", name, samples.VALUE)
        return self.plain


class ParameterPath:
    """A public script that names a path of parameters."""

    operations = ("GetParametersByPath",)
    path = "/prod/app"
    plain = f"#!/bin/sh\n# ec2secrets-file app.env path={path} format=env\n".encode()

    def __init__(self, count):
        self.count, self.pages = count, math.ceil(count / 10)

    def store(self, aws):
        for number in range(self.count):
            aws.put_text("ssm", f"{self.path}/key{number}", samples.VALUE)
        return self.plain


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the network stage's peak resident memory


def drop_from_the_page_cache(machine):
    """Only the guest's files are dropped, so the host's own stay cached."""
    os.sync()  # a page that is not written yet would stay
    for top in (machine.root, machine.folder / "disk"):
        for path in top.rglob("*"):
            if path.is_file() and not path.is_symlink():
                with path.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Arms:
    def __init__(self):
        self.cloud = Cloud(Memory())
        self.aws = self.cloud.aws
        self.aws.latency = LATENCY
        self.stock, self.ours = (Machine(self.cloud, install=x) for x in (False, True))
        self.bare = StockMachine(self.cloud)
        self.tools = Machine(self.cloud, "bench", install=False)  # trixie, with the AWS CLI
        for machine in (self.stock, self.ours, self.bare):
            # Making users and host keys costs both sides the same, and is most of the noise.
            machine.write("/etc/cloud/cloud.cfg.d/20_bench.cfg", "cloud_init_modules: [bootcmd]\n")
            shutil.copy(self.tools.root / "usr/bin/time", machine.path("/etc/time"))
        self.ours.run(f"python3 -m compileall -q {PACKAGES}/ec2secrets")  # as the packages do
        self.ours.enable_finishing_unit()
        for name in ("floor.py", "floor_of_pages.py"):
            self.stock.write(f"/root/{name}", Path(__file__).with_name(name).read_text())

    def close(self):
        for thing in (self.stock, self.ours, self.bare, self.tools, self.cloud):
            thing.close()

    @contextlib.contextmanager
    def stored(self, case):
        """Yields our user-data, and then checks that each call was made for each secret or page."""
        for record in (self.aws.backend.values, self.aws.served, self.aws.calls):
            record.clear()
        user_data, names = case.store(self.aws), self.aws.names()
        yield user_data
        calls = [call[:2] for call in self.aws.calls]
        if isinstance(case, ParameterPath):
            assert calls == [(*case.operations, case.path)] * case.pages
        else:
            assert set(calls) == {(each, name) for each in case.operations for name in names}

    def stages(self, machine, user_data, cold) -> Cost:
        self.cloud.imds.user_data = user_data
        machine.power_on()
        if cold:
            drop_from_the_page_cache(machine)
        nanoseconds, kibibytes = map(int, machine.run(_STAGES).stdout.split())
        return Cost(nanoseconds / 1e9, kibibytes * 1024 / 1e6)

    def added(self, case, ours_first, cold=False) -> Cost:
        """One pair of boots, and by how much ours cost more than stock Ec2."""
        stock = None if ours_first else self.stages(self.stock, case.plain, cold)
        machine = self.machine_for(case)
        with self.stored(case) as user_data:
            ours = self.stages(machine, user_data, cold)
        assert '"delivered"' in machine.read("/run/ec2secrets/status.json")
        stock = stock or self.stages(self.stock, case.plain, cold)
        return Cost(ours.seconds - stock.seconds, ours.megabytes - stock.megabytes)

    def machine_for(self, case):
        return self.bare if isinstance(case, ChunksWithTheLoader) else self.ours

    def files_beyond_stock(self, case) -> dict[str, int]:
        """The size of each file of the image that our boot opens, and a stock boot does not."""
        stock = self.opened(self.stock, case.plain)
        with self.stored(case) as user_data:
            ours = self.opened(self.machine_for(case), user_data)
        return {name: size for name, size in ours.items() if name not in stock}

    def opened(self, machine, user_data) -> dict[str, int]:
        self.cloud.imds.user_data = user_data
        machine.power_on()
        machine.run(_OPENED)
        names = re.findall(r"= \d+</((?:usr|etc)/.*)>$", machine.read("/run/trace"), re.MULTILINE)
        tops = (machine.root, machine.folder / "disk")
        paths = [(name, top / name) for top in tops for name in names]
        return {name: path.stat().st_size for name, path in paths if path.is_file()}

    def loop(self, case) -> float:
        calls = " ".join(_CLI_CALLS[operation] for operation in case.operations)
        with self.stored(case):
            names = " ".join(self.aws.names())
            script = _LOOP.format(imds=self.cloud.imds.url, calls=calls, names=names)
            return int(self.tools.run(script).stdout) / 1e9

    def floor(self, case) -> float:
        with self.stored(case):
            arguments = " ".join([",".join(case.operations), *self.aws.names()])
            return float(self.stock.run(f"python3 /root/floor.py {arguments}").stdout)

    def floor_of_pages(self, case) -> float:
        with self.stored(case):
            return float(self.stock.run(f"python3 /root/floor_of_pages.py {case.path}").stdout)
