"""The ec2secrets command, run as an operator runs it, against the stand-in for AWS."""

from __future__ import annotations

import os
import subprocess
import sys

from . import REPOSITORY


def start(aws, *arguments, **options) -> subprocess.Popen:
    environment = {
        "PYTHONPATH": str(REPOSITORY / "datasource"),
        "AWS_ENDPOINT_URL": aws.url,
        "AWS_ACCESS_KEY_ID": "AKIAOPERATOR",
        "AWS_SECRET_ACCESS_KEY": "unused",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-m", "ec2secrets", *map(str, arguments)]
    return subprocess.Popen(command, env={**os.environ, **environment}, **{**pipes, **options})


def publish(aws, payload: bytes, *arguments) -> bytes:
    process = start(aws, "publish", "-", *arguments)
    stub, errors = process.communicate(payload, timeout=120)
    assert (process.returncode, errors) == (0, b""), errors
    return stub
