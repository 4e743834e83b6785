"""ec2secrets status: what happened on this boot, and how current the node's secrets are."""

from __future__ import annotations

import json
from argparse import Namespace

from ..references.options import seconds_in
from ..report import Report
from ..reporting.status import Status
from ..secretfiles.observed import in_words, timestamp
from .terminal import complain

_MEANING = {
    "delivered": "cloud-init was given the payload",
    "failed": "no user-data ran",
    "no-stub": "the user-data is ordinary, or there is none",
    "not-run": "the datasource has not run on this boot; try `ec2secrets enable`",
}
_Row = tuple[str, object]


def run(arguments: Namespace) -> int:
    max_age = None if arguments.max_age is None else seconds_in(arguments.max_age, "--max-age")
    status = Status(look_at_files=not arguments.boot)
    if arguments.json:
        print(json.dumps(status.as_json(), indent=2))
    elif arguments.prometheus:
        from ..reporting import metrics

        print(metrics.as_text(status), end="")
    else:
        for label, value in _rows(status):
            print(f"{label + ':':9}{value}")

    reasons = [] if arguments.boot else status.faults()
    if max_age is not None:
        reasons += status.too_old(max_age)
        for reason in reasons:
            complain(reason)
    state = status.report.state
    must_have_run = arguments.strict or arguments.boot or max_age is not None
    has_failed = state == "failed" or (state == "not-run" and must_have_run)
    return 1 if has_failed or reasons else 0


def _rows(status: Status) -> list[_Row]:
    report = status.report
    observed = status.observed
    rows: list[_Row] = [("state", f"{report.state} ({_meaning(status)})")]
    if report.prefix:
        rows += [("store", report.store), ("region", report.region), ("prefix", report.prefix)]
        rows.append(("chunks", _chunks(report)))
    for name in observed.sources:
        rows += _reference_rows(status, name)

    if observed.refreshed:
        rows.append(("refresh", f"last succeeded at {observed.refreshed}"))
    if observed.refresh_failure:
        why = in_words(observed.refresh_failure)
        rows.append(("refresh", f"FAILED at {observed.last_refresh}: {why}"))
    for path, problem in status.file_problems.items():
        rows.append(("placed", f"{path} is NOT CURRENT: {in_words(problem)}"))
    for unit, problem in status.unit_problems.items():
        rows.append(("unit", f"{unit}: {in_words(problem)}"))

    if report.prefix or report.files:
        rows += [("retries", report.retries), ("time", f"{report.seconds:.2f} s")]
    rows += [("warning", warning) for warning in status.warnings()]
    rows += [("note", note) for note in status.notes]
    if report.cause:
        rows += [("code", report.code), ("cause", report.cause), ("remedy", report.remedy)]
    return rows


def _reference_rows(status: Status, name: str) -> list[_Row]:
    observed = status.observed
    label = "no file" if name in observed.absent else "file"
    rows: list[_Row] = [(label, f"{name} from {observed.sources[name]}")]
    origin = observed.origins.get(name)
    if origin and origin.version:
        words = f"{origin.version}, fetched at {timestamp(origin.time)} in {origin.region}"
        rows.append(("version", f"{words} (STALE)" if status.is_stale(name) else words))
    if name in observed.failures():
        rows.append(("failed", in_words(observed.failures()[name])))
    return rows


def _meaning(status: Status) -> str:
    report = status.report
    if report.state == "delivered" and report.forgotten:
        return "cloud-init was given the payload, which is now forgotten"
    if report.state == "delivered" and not report.prefix:
        return "the referenced files are in /run/ec2secrets/secrets"
    if report.state == "no-stub" and status.observed.sources:
        return "this boot needed no secret, and those below were added since"
    if report.state == "failed" and report.code in ("killed", "stub-ran"):
        return "some of the user-data may have run"
    if report.state == "failed" and status.observed.refreshed:
        return "no user-data ran on this boot, but `refresh` has since placed the files"
    return _MEANING[report.state]


def _chunks(report: Report) -> str:
    counts = f"{report.fetched} fetched and {report.deleted} deleted on this boot"
    facts = [f"{report.chunks} in all", counts]
    if report.source == "disk" and not report.forgotten:
        facts.append("read from the saved copy")
    if report.keep:
        facts.append("kept, as the stub asks")
    if report.undeleted:
        facts.append(f"{report.undeleted} still to delete")
    return "; ".join(facts)
