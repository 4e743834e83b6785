"""The search for leaks has to be able to find one."""

import base64
import os

import pytest

from tests.sandbox import leaks, samples

SECRET = f"key: {samples.CANARY}\n".encode()


@pytest.mark.parametrize("content", [SECRET, base64.b64encode(b"x" + SECRET)])
@pytest.mark.parametrize(
    ("name", "mode", "is_leak"),
    [("file", 0o644, True), ("boot.log", 0o600, True), ("file", 0o600, os.getuid() != 0)],
)
def test_search(tmp_path, content, name, mode, is_leak):
    (tmp_path / name).write_bytes(content)
    (tmp_path / name).chmod(mode)
    assert leaks.in_tree(tmp_path, leaks.canaries()) == [str(tmp_path / name)] * is_leak


@pytest.mark.parametrize(("name", "is_leak"), [("run/secrets/a", False), ("obj.pkl", True)])
def test_search_for_a_referenced_value(tmp_path, name, is_leak):
    (tmp_path / "run/secrets").mkdir(parents=True)
    (tmp_path / name).touch(0o600)
    (tmp_path / name).write_text(samples.VALUE)
    assert leaks.value_in_tree(tmp_path, tmp_path / "run") == [str(tmp_path / name)] * is_leak
