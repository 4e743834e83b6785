"""As in `ec2secrets list | head -1`, the reader of a command's output may leave early."""

import os

import pytest

from tests.sandbox import commands


def run_unread(aws, *arguments):
    """Returns the exit status, and what was written to standard error."""
    reader, writer = os.pipe()
    os.close(reader)
    process = commands.start(aws, *arguments, stdout=writer)
    os.close(writer)
    _, errors = process.communicate(timeout=60)
    return process.returncode, errors.decode()


@pytest.mark.parametrize("unbuffered", ["", "1"], ids=["at the end", "while printing"])
def test_the_command_ends_quietly(aws, monkeypatch, unbuffered):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    assert run_unread(aws, "list") == (141, "")


def test_the_help_ends_quietly(aws, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    assert run_unread(aws, "--help") == (141, "")


def test_a_failure_is_still_reported(aws):
    status, errors = run_unread(aws, "inspect", "/absent")
    assert status == 1
    assert errors.startswith("ec2secrets: cannot read /absent")
