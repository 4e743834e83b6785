"""garbage.uncollected() hides older objects from the collector, and loses no file's content."""

import gc
import subprocess
import sys

import pytest

from ec2secrets import garbage
from tests.sandbox import REPOSITORY

NEVER_CLOSED = """
from ec2secrets import garbage

before = open("before", "w")
with garbage.uncollected():
    inside = open("inside", "w")

class Cycle:
    file = open("after", "w")

for file in (before, inside, Cycle.file):
    file.write("text")
"""


def test_the_collector_runs_again_after_an_error():
    with pytest.raises(KeyError) as caught, garbage.uncollected():
        raise KeyError(gc.isenabled())
    assert (caught.value.args, gc.isenabled()) == ((False,), True)


def test_only_later_objects_are_searched():
    with garbage.uncollected():
        earlier = []
    later = []
    searched = set(map(id, gc.get_objects()))
    assert (id(earlier) in searched, id(later) in searched) == (False, True)


def test_files_that_were_never_closed_are_still_written_at_exit(tmp_path):
    environment = {"PYTHONPATH": str(REPOSITORY / "datasource")}
    subprocess.run([sys.executable, "-c", NEVER_CLOSED], cwd=tmp_path, env=environment, check=True)
    written = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert written == dict.fromkeys(("before", "inside", "after"), "text")
