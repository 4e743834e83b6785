"""These tests run the product against moto and a stand-in IMDS, on loopback, with no cloud-init."""

import itertools
import os

import pytest

from ec2secrets.aws import retry
from tests.sandbox.aws import Aws
from tests.sandbox.imds import Imds
from tests.sandbox.node import Node
from tests.sandbox.systemctl import Systemctl
from tests.unit.conftest import cli, loopback_only

__all__ = ["cli", "loopback_only"]


@pytest.fixture(autouse=True)
def aws(no_real_aws, monkeypatch):
    """The stand-in for both stores, which is also where the command's calls go."""
    server = Aws()
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    yield server
    server.close()


@pytest.fixture
def node(aws, tmp_path, monkeypatch):
    monkeypatch.setattr(retry, "pauses", lambda: itertools.repeat(0.01))
    imds = Imds()
    yield Node(aws, imds, tmp_path)
    imds.close()


@pytest.fixture
def systemctl(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("bin")
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return Systemctl(folder)
