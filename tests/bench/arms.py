"""The arms of the benchmark: ec2secrets, stock Ec2, the AWS CLI loop and the floor.

Each runs in a guest, and is checked to have done its work.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from ec2secrets.paths import LATE_STEP
from tests.bench import instructions
from tests.bench.cases import ParameterPath, WithTheLoader
from tests.sandbox.backends import Memory
from tests.sandbox.cloud import Cloud
from tests.sandbox.machine import PACKAGES, Machine
from tests.sandbox.stock import StockMachine

LATENCY = 0.02  # seconds, added to each call to the store
# A declaration's late step is in the same command, because the sandbox mounts the guest's disk anew
# for each one. The step would take that for a change of its files.
_STAGES = f"""
late_step=/var/lib/cloud/instance/{LATE_STEP}
rm -rf /var/lib/cloud /var/log/cloud-init* /etc/app; mkdir /etc/app; sync
start=$(date +%s%N)
cloud-init init --local >/dev/null 2>&1
/etc/time -f %M -o /run/peak cloud-init init >/dev/null 2>&1 || exit
[ ! -e $late_step ] || $late_step >/dev/null || exit
echo $(($(date +%s%N) - start)) $(cat /run/peak)
"""
_IN_ONE_PROCESS = f"""
rm -rf /var/lib/cloud /var/log/cloud-init* /etc/app; mkdir /etc/app; sync
python3 /root/one_process.py /var/lib/cloud/instance/{LATE_STEP}
"""
_COUNTED_STAGES = f"""
rm -rf /var/lib/cloud /var/log/cloud-init*
{instructions.COUNTED} cloud-init init --local >/dev/null 2>&1
{instructions.COUNTED} cloud-init init >/dev/null 2>&1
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
for call in {calls}; do
  for name in {names}; do aws secretsmanager $call --secret-id $name >/dev/null || exit; done
done
"""
_CLI_CALLS = {
    "GetSecretValue": "get-secret-value",
    "DeleteSecret": "'delete-secret --force-delete-without-recovery'",
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the network stage's peak resident memory


class Usage(NamedTuple):
    """What a script and the programs that it started have used."""

    seconds: float
    cpu_seconds: float
    megabytes: float  # the peak resident memory of the largest process


def usage_of(machine, script) -> Usage:
    machine.write("/root/measured.sh", script)
    machine.run("/etc/time -f '%e %U %S %M' -o /run/usage sh /root/measured.sh")
    seconds, user, system, kibibytes = map(float, machine.read("/run/usage").split())
    return Usage(seconds, user + system, kibibytes * 1024 / 1e6)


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
        self.stock = Machine(self.cloud, install=False)
        self.ours = Machine(self.cloud)
        self.bare = StockMachine(self.cloud)  # for the loader
        self.tools = Machine(self.cloud, "bench", install=False)  # trixie, with the AWS CLI
        for machine in (self.stock, self.ours, self.bare, self.tools):
            # Making users and host keys costs both sides the same, and is most of the noise.
            machine.write("/etc/cloud/cloud.cfg.d/20_bench.cfg", "cloud_init_modules: [bootcmd]\n")
            shutil.copy(self.tools.root / "usr/bin/time", machine.path("/etc/time"))
        self.ours.run(f"python3 -m compileall -q {PACKAGES}/ec2secrets")  # as the packages do
        self.ours.enable_finishing_unit()
        self.bare.enable_finishing_unit()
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

    @contextlib.contextmanager
    def delivering(self, case):
        """Yields the case's machine and user-data, and then checks that its boot has delivered."""
        machine = self.machine_for(case)
        with self.stored(case) as user_data:
            yield machine, user_data
        assert '"delivered"' in machine.read("/run/ec2secrets/status.json")

    def stages(self, machine, user_data, cold) -> Cost:
        self.cloud.imds.user_data = user_data
        machine.power_on()
        if cold:
            drop_from_the_page_cache(machine)
        nanoseconds, kibibytes = map(int, machine.run(_STAGES).stdout.split())
        return Cost(nanoseconds / 1e9, kibibytes * 1024 / 1e6)

    def seconds_in_one_process(self, machine, user_data) -> float:
        self.cloud.imds.user_data = user_data
        machine.power_on()
        program = Path(__file__).with_name("one_process.py")
        machine.write(f"/root/{program.name}", program.read_text())
        return float(machine.run(_IN_ONE_PROCESS).stdout)

    def pair(self, case, ours_first, cold=False) -> tuple[Cost, Cost]:
        """Boot with ec2secrets and with stock Ec2. Returns their costs, ours first."""
        stock = None if ours_first else self.stages(self.stock, case.plain, cold)
        with self.delivering(case) as (machine, user_data):
            ours = self.stages(machine, user_data, cold)
        stock = stock or self.stages(self.stock, case.plain, cold)
        return ours, stock

    def added_seconds(self, case, ours_first, cold=False) -> float:
        ours, stock = self.pair(case, ours_first, cold)
        return ours.seconds - stock.seconds

    def added_seconds_in_one_process(self, case, ours_first) -> float:
        """This leaves out the stages' exits, where ec2secrets wins back some of its cost."""
        stock = None if ours_first else self.seconds_in_one_process(self.stock, case.plain)
        with self.delivering(case) as (machine, user_data):
            ours = self.seconds_in_one_process(machine, user_data)
        return ours - (stock or self.seconds_in_one_process(self.stock, case.plain))

    def added_instructions(self, case) -> int:
        stock = self.count_stages(self.stock, case.plain)
        with self.delivering(case) as (machine, user_data):
            ours = self.count_stages(machine, user_data)
        return ours - stock

    def count_stages(self, machine, user_data) -> int:
        instructions.install(machine)
        self.cloud.imds.user_data = user_data
        machine.power_on()
        machine.run(_COUNTED_STAGES, timeout=900)
        return instructions.collect(machine)

    def machine_for(self, case):
        return self.bare if isinstance(case, WithTheLoader) else self.ours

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

    def refresh(self, case, runs) -> list[Usage]:
        """Boot, and then refresh. Each run must make one call for each secret, and change none."""
        with self.stored(case) as user_data:
            self.stages(self.ours, user_data, cold=False)
        before = self.ours.path("/run/ec2secrets/secrets/secret0").stat().st_ino
        usages = []
        for _ in range(runs):
            self.aws.calls.clear()
            usages.append(usage_of(self.ours, "python3 -m ec2secrets refresh"))
            assert sorted(call.name for call in self.aws.calls) == sorted(case.names)
        assert self.ours.path("/run/ec2secrets/secrets/secret0").stat().st_ino == before
        return usages

    def loop(self, case) -> Usage:
        calls = " ".join(_CLI_CALLS[operation] for operation in case.operations)
        with self.stored(case):
            names = " ".join(self.aws.names())
            script = _LOOP.format(imds=self.cloud.imds.url, calls=calls, names=names)
            return usage_of(self.tools, script)

    def floor_seconds(self, case) -> float:
        with self.stored(case):
            return float(self.stock.run(self._floor_command(case)).stdout)

    def floor_instructions(self, case) -> int:
        """The floor's count, less that of starting Python and importing what cloud-init has."""
        instructions.install(self.stock)
        with self.stored(case):
            self.stock.run(f"{instructions.COUNTED} {self._floor_command(case)}")
        whole = instructions.collect(self.stock)
        imports = "import http.client, json, ssl, sys, threading, time"
        self.stock.run(f"{instructions.COUNTED} python3 -c '{imports}'")
        return whole - instructions.collect(self.stock)

    def _floor_command(self, case) -> str:
        if isinstance(case, ParameterPath):
            return f"python3 /root/floor_of_pages.py {case.path}"
        return f"python3 /root/floor.py {','.join(case.operations)} {' '.join(self.aws.names())}"
