"""nodeadm's systemd units and our drop-ins, read from the disk: an image's systemd is not asked.

nodeadm-config writes kubelet's files before cloud-init's network stage, and nodeadm-run starts
kubelet after the final stage. The gate suits any nodeadm-run. The two payload drop-ins repeat
nodeadm's own arguments, so they suit only the units of the EKS AMI from v20251023 on.
"""

from __future__ import annotations

import re
from pathlib import Path

from ..after.nodeadm import BOTH_SOURCES, CACHE, CHECK_COMMAND, NODEADM, PUBLIC_SOURCE
from ..errors import Failure

# In falling order of precedence.
FOLDERS = [Path(top, "systemd/system") for top in ("/etc", "/usr/local/lib", "/usr/lib", "/lib")]
CONFIG = "nodeadm-config.service"
RUN = "nodeadm-run.service"

_AMI_COMMANDS = {
    CONFIG: f"{NODEADM} init --skip run {PUBLIC_SOURCE} --config-cache {CACHE}",
    RUN: f"{NODEADM} init --skip config {BOTH_SOURCES} --config-cache {CACHE}",
}

# The commands in our three drop-ins.
COMMAND = "/usr/bin/ec2secrets"
_GATE = f"{COMMAND} status --strict"
_CONFIGURE = f"{COMMAND} nodeadm configure"
# What stands for COMMAND after a wheel's install, such as `/usr/bin/python3 -s -m ec2secrets`.
_AS_MODULE = re.compile(r"^/.*python.* -m ec2secrets(?= )")


def is_installed() -> bool:
    return bool(_files(RUN))


def has_payload_drop_ins() -> bool:
    return all(_payload_drop_ins())


def mismatch() -> str | None:
    """Why the payload drop-ins do not suit these units, or None if they do."""
    for unit, command in _AMI_COMMANDS.items():
        if not _files(unit):
            return f"{unit} is not installed"
        if _values(unit, "ExecStart") != [command]:
            return f"{unit} does not run nodeadm as the EKS AMI has since v20251023"
    if _values(CONFIG, "ExecStartPre") or _values(CONFIG, "ExecStartPost"):
        return f"{CONFIG} has further commands, which would be skipped with it"
    earlier_units = " ".join(_values(RUN, "After")).split()
    for unit in (CONFIG, "cloud-final.service"):
        if unit not in earlier_units:
            return f"{RUN} is not ordered after {unit}"
    return None


def verdict() -> str | None:
    """What a boot is to say if only its payload names the cluster, or None if that will work."""
    reason = mismatch()
    if not reason or not is_installed():
        return None
    return (
        "this node cannot join: only the payload names its cluster, and nodeadm cannot take it "
        f"from there, because {reason}. Name the cluster in a public NodeConfig, or enable "
        "ec2secrets on an EKS AMI of v20251023 or later."
    )


def check() -> str:
    """For doctor: refuse drop-ins that are missing or harmful, and say which nodes can join."""
    remedy = "Run `ec2secrets enable`, and again after any change to nodeadm's units"
    commands = _commands_before_run()
    if _GATE not in commands:
        raise Failure(
            f"{RUN} does not run `{_GATE}` first, so a node would join after a failed delivery",
            remedy,
            "bad-image",
        )
    reason = mismatch()
    if not any(_payload_drop_ins()):
        reason = reason or "the payload drop-ins are not installed"
        return f"nodeadm waits for delivery; the cluster must be in a public NodeConfig: {reason}"
    if reason:
        raise Failure(
            f"nodeadm's payload drop-ins are installed, but {reason}", remedy, "bad-image"
        )
    if not has_payload_drop_ins():
        raise Failure(
            "only one of nodeadm's two payload drop-ins is in effect", remedy, "bad-image"
        )
    if commands.index(_CONFIGURE) < commands.index(_GATE):
        raise Failure(f"{RUN} runs `{_CONFIGURE}` before `{_GATE}`", remedy, "bad-image")
    return "nodeadm waits for delivery, and can take its whole NodeConfig from the payload"


def _payload_drop_ins() -> tuple[bool, bool]:
    """Whether each of the two is in effect."""
    can_skip = CHECK_COMMAND in _values(CONFIG, "ExecCondition")
    return can_skip, _CONFIGURE in _commands_before_run()


def _commands_before_run() -> list[str]:
    return [_AS_MODULE.sub(COMMAND, command) for command in _values(RUN, "ExecStartPre")]


def _files(unit: str) -> list[Path]:
    """The unit's file and then its drop-ins, in the order in which systemd reads them."""
    candidates = [folder / unit for folder in FOLDERS if (folder / unit).exists()]
    if not candidates:
        return []
    drop_ins: dict[str, Path] = {}
    for folder in FOLDERS:
        for path in folder.glob(f"{unit}.d/*.conf"):
            drop_ins.setdefault(path.name, path)
    return [candidates[0], *(drop_ins[name] for name in sorted(drop_ins))]


def _values(unit: str, key: str) -> list[str]:
    """What the unit's files assign to a key. An empty assignment drops the earlier commands."""
    values: list[str] = []
    for path in _files(unit):
        for line in _lines(path):
            name, _, value = line.partition("=")
            if name.strip() != key:
                continue
            if words := value.split():
                values.append(" ".join(words))
            elif key.startswith("Exec"):
                values.clear()
    return values


def _lines(path: Path) -> list[str]:
    """Without comments, and with continued lines joined."""
    try:
        lines = path.read_text(errors="replace").splitlines()
    except FileNotFoundError:  # a dangling link, which systemd passes over too
        return []
    except OSError as error:
        raise Failure(
            f"cannot read {path}: {error.strerror}", "Make it readable", "cannot-read"
        ) from None
    settings = [line for line in lines if not line.lstrip().startswith(("#", ";"))]
    return "\n".join(settings).replace("\\\n", " ").splitlines()
