"""Convert what releases up to 0.4.0 recorded about references and placed files.

docs/internals/formats.md describes those records. Nothing here is loaded on any other node.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import paths
from ..errors import Failure
from ..references.placement import Placement
from ..report import Report
from . import actions, desired, records
from .applied import Applied, Written
from .comparing import own_text, recipe_of, stamp_of, wanted_access
from .content import names_used_by
from .desired import Desired
from .disk import destination
from .disk.access import Access
from .observed import Observed
from .state import Instance, Node
from .values import Origin

_LAST_PLACEMENTS_VERSION = 2
_OUTAGE_CODES = ("timed-out", "no-answer", "slow-store", "throttled", "store-error")
_REMEDY = "Remove it, and run each `ec2secrets add`, `remove` and `place` again"


def convert(instance: Instance, done: Applied | None, seen: Observed) -> Node:
    """Return the node that the old records describe. `done` is from a conversion that broke off."""
    placements_path = instance.folder / paths.OLDER_PLACEMENTS
    references_path = instance.folder / paths.OLDER_REFERENCES
    wanted = records.read(references_path, 1, _added_and_removed, _REMEDY) or Desired()
    node = Node(instance, wanted, done or Applied(), seen)
    entries = records.read(placements_path, _LAST_PLACEMENTS_VERSION + 1, _entries, _REMEDY) or []
    for placement, entry in entries:
        wanted.placed[placement.destination] = placement
        if not done:
            _convert_file(node, placement, entry)
    if not done:
        _convert_unfinished_work(node)
    return node


def complete(node: Node) -> None:
    """Save the converted records, and retire the old ones."""
    node.save_applied()
    node.save_desired()
    folder = node.instance.folder
    # An older release refuses this, where it would take a missing record for having no files.
    records.write(folder / paths.OLDER_PLACEMENTS, _LAST_PLACEMENTS_VERSION + 1, {"placements": []})
    (folder / paths.OLDER_REFERENCES).unlink(missing_ok=True)


def observations(report: Report) -> Observed:
    """Return what an older release has observed on this boot."""
    path = paths.OLDER_OBSERVED
    fields = json.loads(path.read_bytes()) if path.exists() else {}
    seen = Observed(**fields)
    seen.warnings = {}  # each repeated a failure, or will be given again
    for name, problem in list(seen.reference_failures.items()):
        if problem["code"] in _OUTAGE_CODES:
            seen.outages[name] = seen.reference_failures.pop(name)
    if "sources" not in fields:  # as in 0.3.0
        seen.sources = {file["name"]: file["source"] for file in report.files}
        seen.absent = seen.absent if fields else report.absent
        written = (path if fields else paths.STATUS).stat().st_mtime
        for name, source in seen.sources.items():
            if not (name in seen.absent and source.endswith("boot=first")):
                seen.origins[name] = Origin(written, region="")
    seen.origins = {
        name: Origin(*origin)._replace(is_absent=name in seen.absent)
        for name, origin in seen.origins.items()
    }
    return seen


def _added_and_removed(fields: Mapping[str, Any]) -> Desired:
    added = desired.references_from(fields["added"])
    wanted = Desired()
    wanted.added = added
    wanted.removed = desired.references_from(fields["removed"])
    return wanted


def _entries(fields: Mapping[str, Any]) -> list[tuple[Placement, Mapping[str, Any]]]:
    found = []
    for entry in fields["placements"]:
        if fields["version"] == 1:  # which had one unit, or null
            entry["reload"] = [entry["reload"]] if entry["reload"] else []
        if entry.get("template"):  # which was rendered with LF, whatever its own line ends
            entry["template"] = re.sub(r"\r\n?", "\n", entry["template"])
        asked = {name: value for name, value in entry.items() if name in Placement._fields}
        found.append((Placement.from_json(asked), entry))
    return found


def _convert_file(node: Node, placement: Placement, entry: Mapping[str, Any]) -> None:
    """The old record has no versions, so the first run that finds the file right supplies them."""
    path = placement.destination
    secrets = node.secrets()
    names = names_used_by(placement, secrets)
    mount = entry.get("mount", "/")
    node.applied.empty_mounts[path] = mount
    if entry.get("rolled_back"):
        node.applied.rejected[path] = {}

    file = text = None
    wanted = Access(os.geteuid(), os.getegid(), 0o400)
    with contextlib.suppress(Failure):
        file = destination.read(Path(path))
        text = own_text(file, placement.block)
        wanted = wanted_access(placement, file)

    # Only 0.4.0 stamped the files that it wrote, and only those without a block.
    reference = node.references.get(str(placement.name))
    may_be_foreign = reference and reference.optional and not placement.block
    if entry.get("written"):
        modified_ns, size = entry["written"]
    elif file and text is not None and not may_be_foreign:
        modified_ns, size = stamp_of(file, placement.block)
    else:
        return
    node.applied.files[path] = Written(
        versions={},
        recipe=recipe_of(placement),
        stamp=(modified_ns, size),
        access=wanted,
        mount=mount,
        is_block=placement.block,
        access_before=wanted if placement.block else None,
        is_once=secrets.are_for_first_boot(names),
        is_unchecked=bool(entry.get("rolled_back") and placement.check),
    )


def _convert_unfinished_work(node: Node) -> None:
    """Take over the reloads and commands that are due, and the files of a run that was killed."""
    placements = node.desired.placed
    for action in actions.of(placements.values()):
        verb, target = actions.parts_of(action)
        name = hashlib.sha256(os.fsencode(target)).hexdigest() if verb == "run" else target
        if (paths.OLDER_RELOADS / name).exists():
            node.applied.due[action] = None

    journal = paths.SECRETS / ".change"
    changing = json.loads(journal.read_bytes())["old_files"] if journal.exists() else {}
    for path in changing.keys() & node.applied.files.keys():
        node.applied.files[path] = node.applied.files[path]._replace(is_unchecked=True)
        node.applied.due.update(dict.fromkeys(actions.of([placements[path]])))
