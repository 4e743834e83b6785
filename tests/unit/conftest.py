"""These tests need no server. Those that need moto are in tests/integration."""

import socket

import pytest

from ec2secrets.cli.main import main


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """These tests run outside the sandbox, so no name but loopback's may even be looked up."""
    look_up = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        assert host in ("127.0.0.1", "localhost", "::1"), f"a test reached for {host}"
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture
def cli(capfdbinary, monkeypatch, tmp_path):
    """Run the command in this process, in a scratch folder. Returns status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **files):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content)
        status = main(arguments)
        output, errors = capfdbinary.readouterr()
        return status, output, errors.decode()

    return run
