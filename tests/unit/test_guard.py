import json
import subprocess

import pytest

from ec2secrets import report
from tests.sandbox import REPOSITORY

FILES = [{"name": "a", "source": "secret=a"}]
REPORTS = {
    "payload and references": report.Report("delivered", prefix="p", files=FILES),
    "references alone": report.Report("delivered", files=FILES),
}


@pytest.mark.parametrize(
    ("stage", "state", "output"),
    [
        ("init-local", None, ""),
        ("init", "delivered", ""),
        ("init", "payload and references", ""),
        ("init", "references alone", "went on\n"),
        ("init", "failed", "went on\n"),
        ("init", "no-stub", "went on\n"),
        ("init", None, "went on\n"),
        (None, None, "went on\n"),
    ],
)
def test_guard(tmp_path, stage, state, output):
    if stage:
        status = {"v1": {"init-local": {"errors": []}, "stage": stage}}
        (tmp_path / "status.json").write_text(json.dumps(status, indent=1))
    if state:
        REPORTS.get(state, report.Report(state)).write()
    guard = (REPOSITORY / "boothook/guard.sh").read_text()
    guard = guard.replace(" /run/ec2secrets/status.json", f" {report.PATH}")
    guard = guard.replace(" /run/cloud-init/", f" {tmp_path}/")
    done = subprocess.run(["sh", "-euc", guard + "echo went on"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, output, "")
