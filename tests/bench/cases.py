"""The user-data that is measured.

Each case has `plain`, which is the user-data for stock Ec2, and `store()`, which fills the stand-in
for AWS and returns the user-data for ec2secrets. `operations` are the calls that a boot must make,
and `paths` the files that it must write.
"""

import base64
import gzip
import math

from tests.sandbox import samples
from tests.sandbox.stock import with_loader

_SCRIPT_START = b"#!/bin/sh\nexit\n"


class Chunks:
    """A payload that is delivered from CAPA's chunks."""

    operations = ("GetSecretValue", "DeleteSecret")
    paths = ()

    def __init__(self, payload, chunk_bytes=None):
        self.plain = payload
        self._stream = gzip.compress(payload)
        self._chunk_bytes = chunk_bytes

    def store(self, aws):
        return samples.capa(aws, stream=self._stream, size=self._chunk_bytes)


class WithTheLoader:
    """Another case, on a stock image. CAPA's stub cannot have a loader, so chunks get our own."""

    def __init__(self, case):
        self._case = case
        self.plain, self.operations, self.paths = case.plain, case.operations, case.paths

    def store(self, aws):
        if isinstance(self._case, Chunks):
            return with_loader(aws, samples.own(aws, self.plain))
        return with_loader(aws, self._case.store(aws))


class References:
    """A public script that names existing secrets."""

    operations = ("GetSecretValue",)

    def __init__(self, count):
        self.names = [f"prod/secret{number}" for number in range(count)]
        lines = [f"# ec2secrets-file {name[5:]} secret={name}\n" for name in self.names]
        self.plain = "".join(["#!/bin/sh\n", *lines]).encode()

    def store(self, aws):
        for name in self.names:
            aws.put_text("secretsmanager", name, samples.VALUE)
        return self.plain


class Declared(References):
    """A cloud-config that declares each secret, and `copies` files for each."""

    plain = b"#cloud-config\ntimezone: UTC\n"

    def __init__(self, count, copies=1, defer=False):
        self.names = [f"prod/secret{number}" for number in range(count)]
        endings = ["", *(f".{number}" for number in range(1, copies))]
        self.paths = {f"/etc/app/{n[5:]}{end}": n[5:] for n in self.names for end in endings}
        secrets = "".join(f"    {name[5:]}: {{secret: {name}}}\n" for name in self.names)
        more = ", defer: true" if defer else ""
        files = "".join(f"    - {{path: {p}, from: {n}{more}}}\n" for p, n in self.paths.items())
        self.text = self.plain + f"ec2secrets:\n  secrets:\n{secrets}  files:\n{files}".encode()

    def store(self, aws):
        super().store(aws)
        return self.text


class ParameterPath:
    """A public script that names a path of parameters."""

    operations = ("GetParametersByPath",)
    path = "/prod/app"
    plain = f"#!/bin/sh\n# ec2secrets-file app.env path={path} format=env\n".encode()

    def __init__(self, count):
        self.count = count
        self.pages = math.ceil(count / 10)

    def store(self, aws):
        for number in range(self.count):
            aws.put_text("ssm", f"{self.path}/key{number}", samples.VALUE)
        return self.plain


def script(size):
    """A script of `size` bytes, in lines of 76 random characters."""
    return (_SCRIPT_START + base64.encodebytes(samples.noise(size * 3 // 4)))[:size]


def script_of_short_lines(size):
    """A script of `size` bytes, in lines of one character. Python makes an object of each line."""
    return (_SCRIPT_START + b"#\n" * (size // 2))[:size]


def cloud_config_of_short_lines(size):
    """A cloud-config of about `size` bytes that is one list. PyYAML makes objects for each item."""
    return b"#cloud-config\nruncmd:\n" + b"- a\n" * (size // 4)


def multipart(make_script, size, parts):
    """A MIME payload of just under `size` bytes, in equal parts."""
    part = ("text/x-shellscript", make_script(size // parts - 300))
    return samples.multipart(*[part] * parts)
