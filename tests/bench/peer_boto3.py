"""Runs in the guest, with boto3 and threads. Usage: peer_boto3.py JOB NAME...

The job `files` writes each secret to a file. `payload` joins, saves and deletes chunks.
"""

import gzip
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3
from botocore.config import Config

WORKERS = 24


def write(name):
    value = client.get_secret_value(SecretId=name)["SecretString"]
    Path("/etc/app", Path(name).name).write_text(value)


def get_chunk(name):
    return client.get_secret_value(SecretId=name)["SecretBinary"]


def delete(name):
    client.delete_secret(SecretId=name, ForceDeleteWithoutRecovery=True)


job, *names = sys.argv[1:]
os.umask(0o277)
client = boto3.client("secretsmanager", "us-east-1", config=Config(max_pool_connections=WORKERS))
with ThreadPoolExecutor(WORKERS) as pool:
    if job == "files":
        list(pool.map(write, names))
    else:
        stream = b"".join(pool.map(get_chunk, names))
        Path("/etc/app/payload").write_bytes(gzip.decompress(stream))
        list(pool.map(delete, names))
