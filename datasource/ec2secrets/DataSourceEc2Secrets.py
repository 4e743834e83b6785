"""The datasource: stock Ec2, plus delivery of a stub's payload in the network stage.

cloud-init's quirks, which shape this class:
- It calls setup() only in the network stage, before it reads user-data, and activate() after.
- It pickles the object between stages, so the object keeps nothing but bytes and flags.
- Ec2 resets userdata_raw to the stub on every crawl, hotplug included. We leave the stub there,
  and answer get_userdata_raw() with the payload.
- `dsname` stays "Ec2", so the settings under `datasource: Ec2:` keep working.
"""

from __future__ import annotations

import contextlib
import logging
import time
from pathlib import Path
from typing import Any

from cloudinit import sources
from cloudinit.sources import DataSourceEc2 as ec2

from .errors import Failure, as_failure
from .node import handover
from .node.state import State
from .report import Report, tell
from .report import read as read_report

_UNFINISHED = Failure(
    "delivery has not finished: it is still waiting, or it was killed",
    "Read the console for what it waits for, or reboot to try again",
)


class DataSourceEc2Secrets(ec2.DataSourceEc2):
    _replacement: bytes | None = None  # what cloud-init reads in place of the stub

    def setup(self, is_new_instance: bool) -> None:
        super().setup(is_new_instance)
        started = time.monotonic()
        report = Report(state="failed")
        try:
            self._replacement = self._deliver(report)
            report.state = "no-stub" if self._replacement is None else "delivered"
        except Exception as error:
            self._replacement = handover.FAILED
            failure = as_failure(error)
            report.explain(failure)
            tell(f"FAILED: {failure} No user-data ran; the next boot tries again.", logging.ERROR)
        self.userdata = None  # cloud-init's cache of the processed user-data
        report.seconds = round(time.monotonic() - started, 3)
        report.write()
        if report.state == "delivered":
            tell(f"delivered {report.prefix} from the {report.source} in {report.seconds:.2f} s")

    def _deliver(self, report: Report) -> bytes | None:
        from . import settings
        from .node import nodeadm
        from .node.delivery import Delivery
        from .stubs import stub  # here, so that the other stages do not pay for them

        nodeadm.clear()
        found = stub.find(self.userdata_raw or b"")
        if found is None:
            return None
        Report("failed", cause=_UNFINISHED.cause, remedy=_UNFINISHED.remedy).write()
        instance = Path(self.paths.get_ipath_cur())
        handover.protect(instance, Path(self.paths.get_cpath("scripts")))
        state = State(instance, self.get_instance_id(), found.pointer)
        options = settings.parse(self.sys_cfg)
        delivery = Delivery(found.pointer, state, options, self.metadata_address, report)
        with contextlib.closing(delivery):
            payload = delivery.payload()  # saved and synced, when this returns
            user_data = found.replaced_by(payload)
            handover.rearm(instance, Path(self.paths.get_cpath("sem")))
            nodeadm.write(payload)
            delivery.delete()
        return user_data

    def get_userdata_raw(self) -> Any:
        return super().get_userdata_raw() if self._replacement is None else self._replacement

    def get_config_obj(self) -> Any:
        """In a later stage, an object with no replacement means that the network stage died."""
        if self._replacement is None and read_report().state in ("failed", "delivered"):
            return handover.NO_LATER_MODULES
        return super().get_config_obj()

    def activate(self, cfg: dict[str, Any], is_new_instance: bool) -> None:
        super().activate(cfg, is_new_instance)
        if self._replacement not in (None, handover.FAILED):
            try:
                handover.record_applied(Path(self.paths.get_ipath_cur()))
            except Failure as failure:
                tell(f"WARNING: {failure} That boot runs the payload again.", logging.WARNING)


class DataSourceEc2SecretsLocal(DataSourceEc2Secrets, ec2.DataSourceEc2Local):
    """Stock Ec2Local. The object that it makes is the one that the network stage unpickles."""


datasources = [
    (DataSourceEc2SecretsLocal, (sources.DEP_FILESYSTEM,)),
    (DataSourceEc2Secrets, (sources.DEP_FILESYSTEM, sources.DEP_NETWORK)),
]


def get_datasource_list(depends: list[str]) -> Any:
    return sources.list_from_depends(depends, datasources)
