"""ec2secrets nodeadm: check nodeadm's units, or run the step in nodeadm-run's drop-in."""

from __future__ import annotations

from argparse import Namespace

from ..after import nodeadm
from ..image import nodeadm_units

_UNSUITABLE = 3  # an exit status that a script can tell from a crash


def run(arguments: Namespace) -> int:
    return _check_units() if arguments.step == "check-units" else _configure()


def _check_units() -> int:
    reason = nodeadm_units.mismatch()
    print(reason or "the payload drop-ins suit nodeadm's units")
    return _UNSUITABLE if reason else 0


def _configure() -> int:
    """Exit 0 only if kubelet is configured: nodeadm-run would start it even if it were not."""
    if nodeadm.configure():
        return 0
    print("ec2secrets: something else has run nodeadm, so nodeadm-run leaves the node as it is")
    return 1
