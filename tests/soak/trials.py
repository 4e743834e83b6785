"""One seeded trial: attempts at delivery under random faults, then one with none."""

from __future__ import annotations

import base64
import contextlib
import ctypes
import gzip
import json
import logging
import multiprocessing
import random
import shutil
import subprocess
import tempfile
import threading
from collections import Counter
from pathlib import Path

from ec2secrets.aws import transport
from ec2secrets.node import boot, delivery
from tests.sandbox import leaks, node, samples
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
_PROCESSES.set_forkserver_preload([__name__, "ec2secrets.aws.client", "ec2secrets.aws.signing"])


class Trial:
    """Subclasses say how an attempt is made, and where the state is."""

    kill_window: float  # seconds after the first request for credentials

    def __init__(self, seed, aws, imds):
        self.random, self.aws, self.imds = random.Random(seed), aws, imds
        self.seen = Counter()
        filler = base64.b64encode(samples.noise(self.random.randrange(200, 30000), seed))
        self.payload = samples.script("joined") + b"# " + filler + b"\n"
        self.sources = self._add_references() if self.random.random() < 0.4 else []
        write = self.random.choice([samples.capa, samples.own])
        imds.user_data = write(aws, self.payload, self.random.choice(STORES))
        self.chunks = aws.names()

    def _add_references(self):
        self.aws.put_text("secretsmanager", "existing", json.dumps({"key": samples.VALUE}))
        self.aws.put_text("ssm", "/existing", samples.VALUE)
        self.payload += b"# ec2secrets-file a secret=existing key=key\n"
        self.payload += b"# ec2secrets-file b parameter=/existing\n"
        self.seen["references"] += 1
        return self.aws.names()

    def run(self):
        for number in range(self.random.choice([1, 1, 2])):
            self._with_faults(self.random.choice([*DISKS, *[None] * 8]) if number == 0 else None)
            assert self.aws.names() == self.chunks or self._on_disk(), "the payload is lost"
            assert self._referenced_files() in ({}, self._all_files()), "only some files are there"
        self.aws.fault, self.imds.role_delay = (lambda call: None), 0
        self.attempt(disk=None, calm=True)
        assert self.delivered(), "the payload was not delivered once the faults stopped"
        assert self._on_disk(), "the payload is not on disk"
        assert self.aws.names() == self.sources, "chunks are left, or a source is gone"
        assert self._referenced_files() == self._all_files(), "the referenced files are wrong"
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

    def _all_files(self):
        return dict.fromkeys("ab", samples.VALUE) if self.sources else {}

    def _referenced_files(self):
        return {path.name: path.read_text() for path in self.run_folder.glob("secrets/*")}

    def _on_disk(self):
        saved = [path.read_bytes().split(b"\n", 1)[1] for path in self.state.glob("*.payload")]
        return any(gzip.decompress(stream).endswith(self.payload) for stream in saved)


class ProcessTrial(Trial):
    """The product's delivery in a process of its own, without cloud-init, on shorter clocks."""

    kill_window = 0.4

    def __init__(self, seed, aws, imds, folder, delete_first):
        super().__init__(seed, aws, imds)
        self.folder, self.delete_first = folder, delete_first
        self.state = folder / "instance/ec2secrets"
        self.run_folder = folder / "run/ec2secrets"
        (folder / "instance").mkdir()

    def attempt(self, disk, calm):
        shutil.rmtree(self.run_folder, ignore_errors=True)  # as a reboot does
        urls = (self.aws.url, self.imds.url)
        arguments = (self.folder, self.imds.user_data, *urls, disk, calm, self.delete_first)
        self.process = _PROCESSES.Process(target=_deliver, args=arguments)
        self.process.start()
        self.process.join(60)
        assert self.process.exitcode in (0, -9), f"it ended with {self.process.exitcode}"
        assert not leaks.in_tree(self.folder, leaks.canaries(self.aws.served)), "a secret leaked"
        assert not leaks.value_in_tree(self.folder, self.run_folder), "a referenced value leaked"
        return "killed" if self.process.exitcode else "ended"

    def kill(self):
        with contextlib.suppress(AttributeError):  # it may have asked before start() returned
            self.process.kill()

    def delivered(self):
        return (self.folder / "delivered").read_bytes() == self.payload


def _deliver(folder, user_data, store_url, metadata_url, disk, calm, delete_first):
    logging.basicConfig(filename=folder / "boot.log", level=logging.DEBUG)
    node.move_machine_to(folder)
    if not calm:
        delivery.DELETE_SECONDS = 0.6
        transport.TIMEOUT_SECONDS = transport.READ_SECONDS = 0.3
    if disk:
        assert ctypes.CDLL(None).unshare(_CLONE_NEWNS) == 0
        script = f"mount --make-rprivate / && {DISKS[disk].format(folder / 'instance')}"
        subprocess.run(script, shell=True, check=True)
    if delete_first:
        _move_delete_before_save()
    settings = {"deadline_seconds": 30 if calm else 1, "endpoint_url": store_url}
    outcome = boot.run(node.host(user_data, folder, metadata_url, settings))
    assert "unexpected" not in str(outcome.report.cause), outcome.report.cause
    if calm:
        (folder / "delivered").touch(0o600)
        (folder / "delivered").write_bytes(outcome.user_data)


def _move_delete_before_save():
    """The mistake that the soak exists to catch."""
    fetch = delivery.Delivery._fetch

    def fetch_and_delete(self):
        stream = fetch(self)
        self.delete()
        return stream

    delivery.Delivery._fetch = fetch_and_delete


class BootTrial(Trial):
    """Whole boots of the real cloud-init. Each ends with the machine's own search for leaks."""

    kill_window = 1.0

    def __init__(self, seed, cloud, machine):
        super().__init__(seed, cloud.aws, cloud.imds)
        self.machine, self.kill = machine, machine.kill
        self.state = machine.path("/var/lib/cloud/instance/ec2secrets")
        self.run_folder = machine.path("/run/ec2secrets")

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
