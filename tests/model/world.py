"""Run the product's own boot and commands in this process, among the stand-ins."""

from __future__ import annotations

import contextlib
import functools
import io
import json
import logging
import os
import shutil
import socket
import subprocess
from concurrent.futures import Future
from typing import NamedTuple

from ec2secrets import files, paths
from ec2secrets.aws.client import Session
from ec2secrets.aws.retry import Batch
from ec2secrets.cli.main import main
from ec2secrets.errors import Failure, Outage, Transient
from ec2secrets.node import boot
from ec2secrets.references import syntax
from ec2secrets.report import LOGGER_NAME
from ec2secrets.secretfiles import opening, systemd, user_commands
from ec2secrets.secretfiles.commands import catch_up
from ec2secrets.secretfiles.observed import Observed
from ec2secrets.secretfiles.store import failover
from ec2secrets.usage import arguments
from tests.sandbox import node
from tests.support.user_data import script

from .catalogue import IN_USER_DATA, REFERENCES
from .machine import Machine
from .services import Event, Services
from .store import Client, Store

_USER_DATA = script(*(f"{name} {REFERENCES[name]}" for name in IN_USER_DATA))
_NO_METADATA_SERVICE = "http://127.0.0.1:9"


class Run(NamedTuple):
    """What could be seen of one command or boot from outside."""

    status: int | None  # None if it did not reach its end
    output: str
    met: set[str]  # "kill", "ctrl-c" or "full disk"
    before: dict[str, str | None]  # the files' texts
    after: dict[str, str | None]
    answers: dict[str, object]
    replica_answers: dict[str, object]
    checks: list[Event]
    actions: list[Event]

    @property
    def was_cut_short(self):
        return bool(self.met & {"kill", "ctrl-c"})


class World:
    """There is one at a time, since the product's paths are global."""

    present: World

    def __init__(self, settings):
        folder = paths.CLOUD_FOLDER
        shutil.rmtree(folder)
        paths.CLOUD_INIT_STATUS.parent.mkdir(parents=True)
        self.settings = settings
        self.machine = Machine(folder)
        self.store = Store(self.machine.clock)
        self.services = Services(self.machine)
        World.present = self

    def command(self, *words, trouble=None):
        return self._run(lambda: main(words), trouble)

    def place(self, file, trouble=None):
        source = file.names
        if len(source) > 1:
            self.machine.write("run/template", file.template())
            source = ("--template", self.machine.path("run/template"))
        destination = self.machine.path(file.path)
        return self.command("place", *source, destination, *file.options(), trouble=trouble)

    def apply(self, declared, trouble=None):
        fields = {"files": [file.declaration(self.machine.folder) for file in declared]}
        if any("db" in file.names for file in declared):
            fields["secrets"] = {"db": {"secret": "db"}}
        self.machine.write("run/declaration", json.dumps({"ec2secrets": fields}))
        return self.command("apply", self.machine.path("run/declaration"), trouble=trouble)

    def status(self):
        with self.machine.running(None, 0), _captured() as output:
            return main(["status"]), output.getvalue()

    def boot(self, trouble=None):
        """Run cloud-init's network stage."""
        paths.CLOUD_INIT_STATUS.write_text("{}")
        host = node.host(_USER_DATA, paths.CLOUD_FOLDER, _NO_METADATA_SERVICE, self.settings)
        run = self._run(lambda: int(boot.run(host)[1].state != "delivered"), trouble)
        _close_descriptors_of(paths.STAGE_LOCK)  # which a boot leaves to the end of its process
        (host.instance_folder / "sem").mkdir(exist_ok=True)
        (host.instance_folder / "sem/config_scripts_user").touch()
        return run

    def finish(self, trouble=None):
        """End cloud-init, and run the finishing unit until it has tried the store once."""
        node.end_cloud_init(paths.CLOUD_FOLDER)
        return self._run(lambda: catch_up.run([0]) or 0, trouble)

    def own_value(self, name):
        return self.machine.read(f"run/ec2secrets/secrets/{name}")

    def is_stale(self, name):
        """Ask the product whether it has done without the store, where it has the choice."""
        observed = opening.this_boots_observations()
        return name in observed.stale() or name in observed.outages

    def desired(self):
        """Look at the product's record, to learn how far a command got that did not succeed."""
        found = opening.load(opening.this_boots_instance(), Observed())
        return found.references, found.desired.placements()

    def _run(self, call, trouble):
        store, services, machine = self.store, self.services, self.machine
        store.answers, store.replica_answers, services.checks, services.actions = {}, {}, [], []
        before = machine.texts()
        status = None
        with machine.running(*trouble or (None, 0)), _captured() as output:
            status = call()
        seen = (store.answers, store.replica_answers, services.checks, services.actions)
        return Run(status, output.getvalue(), machine.met, before, machine.texts(), *seen)


def install(folder, patch):
    """Move the node to a folder, and have the product call the present world's stand-ins."""

    def client(session, store, region, *_, **__):
        return Client(World.present.store, region)

    parser = arguments.parser()
    folder.mkdir()
    node.move_machine_to(folder, patch)
    patch(Session, "client", client)
    patch(Batch, "run", _try_each_once)
    patch(failover, "in_background", _at_once)
    patch(systemd, "_systemctl", lambda *words: World.present.services.systemctl(*words))
    patch(user_commands, "run", lambda *words, **_: World.present.services.shell(*words))
    # These three only save time.
    patch(arguments, "parser", lambda commands: parser)
    patch(syntax, "parse", functools.cache(syntax.parse))
    patch(files, "sync_folders", lambda folder: None)

    patch(
        logging.getLogger(LOGGER_NAME), "disabled", True
    )  # or a failure would print the log of every sequence
    patch(socket.socket, "connect", _refuse)
    patch(socket, "getaddrinfo", _refuse)
    patch(subprocess.Popen, "_execute_child", _refuse)


def _try_each_once(batch, deadline, no_answer):
    """The store does not change during a run, so a task that fails would do so to the deadline."""
    for number in batch.unfinished():
        try:
            batch.done[number] = batch._task(number)
        except Transient as fault:
            batch.faults[number] = fault
    if batch.faults:
        World.present.machine.clock.sleep(max(0, deadline.seconds - deadline.elapsed()))
        is_outage = all(isinstance(fault, Outage) for fault in batch.faults.values())
        fault = batch.faults[min(batch.faults)]
        raise (Outage if is_outage else Failure)(fault.cause, fault.remedy, fault.code)


def _at_once(task):
    future = Future()
    try:
        future.set_result(task())
    except Failure as failure:
        future.set_exception(failure)
    return future


def _refuse(*arguments, **options):
    raise SystemExit("the product has got past the stand-ins")  # which it does not catch


@contextlib.contextmanager
def _captured():
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        yield output


def _close_descriptors_of(path):
    for descriptor in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(f"/proc/self/fd/{descriptor}") == str(path):
                os.close(int(descriptor))
