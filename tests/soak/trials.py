"""One seeded trial: attempts at delivery under random faults, then one with none."""

from __future__ import annotations

import base64
import contextlib
import ctypes
import gzip
import logging
import multiprocessing
import random
import subprocess
import tempfile
import threading
from collections import Counter
from pathlib import Path

from ec2secrets import delivery, report, stub, transport
from ec2secrets.errors import Failure
from ec2secrets.settings import Settings
from ec2secrets.state import State
from tests.sandbox import leaks, samples
from tests.sandbox.aws import STORES, Aws
from tests.sandbox.backends import Memory
from tests.sandbox.cloud import Cloud
from tests.sandbox.imds import Imds
from tests.sandbox.machine import Machine
from tests.sandbox.roots import RELEASES

FAULTS = (
    *("ThrottlingException", "InternalServiceError", "ServiceUnavailable"),
    *("reset", "lost", "truncate", "slow", "garbage", "hang"),
)
DISKS = {
    "full disk": "mount -t tmpfs -o size=4k tmpfs {0} && head -c 4096 /dev/zero >{0}/filler",
    "read-only disk": "mount --bind -o ro {0} {0}",
}
_CLONE_NEWNS = 0x20000
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([__name__, "ec2secrets.client", "ec2secrets.protocol"])


class Trial:
    """Subclasses say how an attempt is made, and where the state is."""

    kill_window: float  # seconds after the first request for credentials

    def __init__(self, seed, aws, imds):
        self.random, self.aws, self.imds = random.Random(seed), aws, imds
        self.seen = Counter()
        filler = base64.b64encode(samples.noise(self.random.randrange(200, 30000), seed))
        self.payload = samples.script("joined") + b"# " + filler + b"\n"
        write = self.random.choice([samples.capa, samples.own])
        imds.user_data = write(aws, self.payload, self.random.choice(STORES))
        self.chunks = aws.names()

    def run(self):
        for number in range(self.random.choice([1, 1, 2])):
            self._with_faults(self.random.choice([*DISKS, *[None] * 8]) if number == 0 else None)
            assert self.aws.names() == self.chunks or self._on_disk(), "the payload is lost"
        self.aws.fault, self.imds.role_delay = (lambda call: None), 0
        self.attempt(disk=None, calm=True)
        assert self.delivered(), "the payload was not delivered once the faults stopped"
        assert self._on_disk(), "the payload is not on disk"
        assert self.aws.names() == [], "chunks are left"
        return self.seen

    def _with_faults(self, disk):
        rate, dice = self.random.choice([0.1, 0.3, 0.6]), random.Random(self.random.random())

        def fault(call):
            chosen = dice.choice(FAULTS) if dice.random() < rate else None
            self.seen.update([chosen] if chosen else [])
            return chosen

        self.aws.fault = fault
        self.imds.role_requests.clear()
        self.imds.role_delay = self.random.choice([0, 0, 0, 0.2])
        self.seen.update([disk] if disk else [])
        self.seen["late credentials"] += self.imds.role_delay > 0
        # Most of a delivery's steps fall early in the window, so favour that part.
        delay = self.kill_window * self.random.random() ** 2
        over = threading.Event()
        killer = threading.Thread(target=self._kill_later, args=(delay, over))
        if wanted := self.random.random() < 0.5:
            killer.start()
        try:
            self.seen["kill"] += self.attempt(disk, calm=False) == "killed"
        finally:
            over.set()
            if wanted:
                killer.join()

    def _kill_later(self, delay, over):
        while not self.imds.role_requests and not over.wait(0.002):
            pass
        if not over.wait(delay):
            self.kill()

    def _on_disk(self):
        saved = [path.read_bytes().split(b"\n", 1)[1] for path in self.state.glob("*.payload")]
        return any(gzip.decompress(stream).endswith(self.payload) for stream in saved)


class ProcessTrial(Trial):
    """The product's delivery in a process of its own, without cloud-init, on shorter clocks."""

    kill_window = 0.4

    def __init__(self, seed, aws, imds, folder, delete_first):
        super().__init__(seed, aws, imds)
        self.folder, self.state, self.delete_first = (
            folder,
            folder / "instance/ec2secrets",
            delete_first,
        )
        (folder / "instance").mkdir()
        (folder / "console").touch(0o644)

    def attempt(self, disk, calm):
        urls = (self.aws.url, self.imds.url)
        arguments = (self.folder, self.imds.user_data, *urls, disk, calm, self.delete_first)
        self.process = _PROCESSES.Process(target=_deliver, args=arguments)
        self.process.start()
        self.process.join(60)
        assert self.process.exitcode in (0, -9), f"it ended with {self.process.exitcode}"
        assert not leaks.in_tree(self.folder, leaks.canaries(self.aws.served)), "a secret leaked"
        return "killed" if self.process.exitcode else "ended"

    def kill(self):
        with contextlib.suppress(AttributeError):  # it may have asked before start() returned
            self.process.kill()

    def delivered(self):
        return (self.folder / "delivered").read_bytes() == self.payload


def _deliver(folder, user_data, store_url, metadata_url, disk, calm, delete_first):
    logging.basicConfig(filename=folder / "boot.log", level=logging.DEBUG)
    report.CONSOLE = str(folder / "console")
    if not calm:
        delivery.DELETE_SECONDS, transport.TIMEOUT_SECONDS = 0.6, 0.3
    if disk:
        assert ctypes.CDLL(None).unshare(_CLONE_NEWNS) == 0
        script = f"mount --make-rprivate / && {DISKS[disk].format(folder / 'instance')}"
        subprocess.run(script, shell=True, check=True)
    pointer = stub.find(user_data).pointer
    state = State(folder / "instance", "i-0", pointer)
    settings = Settings(30 if calm else 1, store_url)
    job = delivery.Delivery(pointer, state, settings, metadata_url, report.Report())
    if delete_first:  # the mistake that the soak exists to catch
        save = state.save
        state.save = lambda stream: (job.delete(), save(stream))
    try:
        (part,) = job.payload()
        job.delete()
    except Failure as failure:
        report.tell(str(failure))
        if "unexpected" in failure.cause:
            raise
        return
    if calm:
        (folder / "delivered").touch(0o600)
        (folder / "delivered").write_bytes(part.body)


class BootTrial(Trial):
    """Whole boots of the real cloud-init. Each ends with the machine's own search for leaks."""

    kill_window = 1.0

    def __init__(self, seed, cloud, machine):
        super().__init__(seed, cloud.aws, cloud.imds)
        self.machine, self.kill = machine, machine.kill
        self.state = machine.path("/var/lib/cloud/instance/ec2secrets")

    def attempt(self, disk, calm):
        folder = f"/var/lib/cloud/instances/{self.imds.instance_id}/ec2secrets"
        self.machine.configure(deadline_seconds=30 if calm else 2)
        prelude = f"mkdir -p {folder}; {DISKS[disk].format(folder)}" if disk else ""
        self.boot = self.machine.boot(prelude, carry_on=self.random.random() < 0.5)
        assert "unexpected" not in self.boot.console, self.boot
        return "killed" if "stage was killed" in self.boot.output else self.boot.status

    def delivered(self):
        return (self.boot.status, self.machine.read(samples.JOINED)) == ("done", "joined\n")


@contextlib.contextmanager
def _labelled(kind, seed):
    try:
        yield
    except AssertionError as error:
        raise AssertionError(f"{kind} trial {seed}: {error}") from error


def in_a_process(seed, delete_first=False):
    with (
        _labelled("process", seed),
        contextlib.closing(Aws(Memory())) as aws,
        contextlib.closing(Imds()) as imds,
        tempfile.TemporaryDirectory() as folder,
    ):
        return ProcessTrial(seed, aws, imds, Path(folder), delete_first).run()


def in_a_boot(seed):
    with (
        _labelled("boot", seed),
        contextlib.closing(Cloud(Memory())) as cloud,
        contextlib.closing(Machine(cloud, RELEASES[seed % len(RELEASES)])) as machine,
    ):
        return BootTrial(seed, cloud, machine).run()
