"""Write the payload's NodeConfig parts where EKS's nodeadm will find them.

cloud-init ignores these parts. nodeadm reads the public user-data from the metadata service by
itself, so it would never see the NodeConfigs in the payload.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from .. import files, paths, report
from ..userdata.parts import NODE_CONFIG, Part


def written() -> list[Path]:
    """Return the files that write() has created."""
    return list(paths.NODEADM_CONFIGS.glob("ec2secrets-[0-9][0-9][0-9].yaml"))


def clear() -> None:
    """Remove the NodeConfig files of an earlier boot, which may have been another instance's."""
    with files.named_errors(paths.NODEADM_CONFIGS):
        for path in written():
            path.unlink()


def write(payload: Sequence[Part], public: Sequence[Part] = ()) -> None:
    """Write one file for each NodeConfig in the payload. nodeadm merges them in order of name.

    `public` has the parts that are beside the stub, in the instance's own user-data.
    """
    configs = [part for part in payload if part.kind == NODE_CONFIG]
    for number, part in enumerate(configs, 1):
        with files.named_errors(paths.NODEADM_CONFIGS):
            paths.NODEADM_CONFIGS.mkdir(parents=True, exist_ok=True)
        files.replace(
            paths.NODEADM_CONFIGS / f"ec2secrets-{number:03d}.yaml", part.body, sync=False
        )
    if any(part.kind == NODE_CONFIG for part in public):
        report.make_folder()
        files.replace(paths.HAS_PUBLIC_NODE_CONFIG, mode=0o644, sync=False)
    _warn_if_node_cannot_join(payload, public)


def _warn_if_node_cannot_join(payload: Sequence[Part], public: Sequence[Part]) -> None:
    """Warn if only the payload names the cluster, and this image's nodeadm cannot use it.

    nodeadm-run.service will never start in that case, so no later step could give the warning.
    """
    if not _names_a_cluster(payload) or _names_a_cluster(public):
        return
    if not paths.NODEADM_UNSUITABLE_REASON.is_file():
        return
    if any(b"nodeadm init" in part.body for part in (*public, *payload)):
        return  # a script joins the cluster itself
    reason = paths.NODEADM_UNSUITABLE_REASON.read_text().strip()
    report.log_and_console(f"WARNING: {reason}", "WARNING")


def _names_a_cluster(parts: Sequence[Part]) -> bool:
    return any(part.kind == NODE_CONFIG and b"apiServerEndpoint" in part.body for part in parts)
