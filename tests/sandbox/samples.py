"""Payloads and stubs, written here from the formats alone, without the product's code."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
import random
import uuid

CANARY = "cluster-ca-key-canary-7f3e91d2"
VALUE = "referenced-value-canary-48ac07e5"  # of an existing secret
JOINED = "/var/lib/joined"  # one line for each time that the join command ran
BOOTED = "/var/lib/booted"  # one line for each time that bootcmd ran


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def kubeadm(padding=16000):
    """A control-plane node's payload. Gzipped, it is a little more than `padding` bytes."""
    return f"""## template: jinja
#cloud-config
write_files:
- path: /etc/kubernetes/pki/ca.key
  permissions: '0600'
  content: |
    {CANARY}
    {base64.b64encode(noise(padding)).decode()}
- path: /run/kubeadm/kubeadm-join-config.yaml
  permissions: '0640'
  content: |
    kind: JoinConfiguration
    nodeRegistration:
      name: '{{{{ ds.meta_data.local_hostname }}}}'
bootcmd:
- echo booted >>{BOOTED}
runcmd:
- echo 'kubeadm join {{{{ v1.instance_id }}}} {{{{ v1.region }}}}' >>{JOINED}
""".encode()


def script(word):
    """A script that appends `word` to JOINED."""
    return f"#!/bin/sh\n# {CANARY}\necho {word} >>{JOINED}\n".encode()


def multipart(*parts, boundary=None, newline=b"\n"):
    """Each part is (type, body), or bytes to stand between the boundaries as they are."""
    mark = (boundary or uuid.uuid4().hex).encode()
    text = b'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="%s"\n\n' % mark
    for part in parts:
        if isinstance(part, tuple):
            part = b"content-type: " + part[0].encode() + newline * 2 + part[1]
        text += b"--" + mark + newline + part + newline
    return text + b"--" + mark + b"--" + newline


def capa_script(store, prefix, chunks, region="us-east-1", endpoint=""):
    """The lines of CAPA's script that matter, around commands that tell if it is ever run."""
    return f"""#cloud-boothook{" " * (store == "ssm")}
#!/bin/bash
touch /var/lib/stub-ran
REGION="{region}"
if [ -n "{endpoint}" ]; then
  ENDPOINT="--endpoint-url {endpoint}"
fi
SECRET_PREFIX="{prefix}"
CHUNKS="{chunks}"
FILE="/etc/secret-userdata.txt"
never_called() {{
    aws {store} ${{ENDPOINT}} --region ${{REGION}} help
}}
""".encode()


def capa_stub(script):
    include = ("text/x-include-url", b"file:///etc/secret-userdata.txt\n")
    return multipart(("text/cloud-boothook", script), include, newline=b"\r\n")


def store_chunks(aws, store, stream, size=None):
    """Cut and store as CAPA does. Returns the prefix, and the number of chunks."""
    if store == "ssm":
        prefix, stream = f"/cluster.x-k8s.io/{uuid.uuid4()}", base64.b64encode(stream)
        size, separator = size or 4000, "/"
    else:
        prefix, size, separator = f"aws.cluster.x-k8s.io/{uuid.uuid4()}", size or 7000, "-"
    starts = range(0, len(stream), size)
    for number, start in enumerate(starts):
        aws.put(store, f"{prefix}{separator}{number}", stream[start : start + size])
    return prefix, len(starts)


def capa(aws, payload=None, store="secretsmanager", *, stream=None, size=None, endpoint=""):
    """Store a payload, and return CAPA's stub for it."""
    stream = stream or gzip.compress(kubeadm() if payload is None else payload)
    prefix, chunks = store_chunks(aws, store, stream, size)
    return capa_stub(capa_script(store, prefix, chunks, aws.region, endpoint))


def own_stub(**fields):
    line = f"#cloud-boothook\n#!/bin/sh\n# ec2secrets-stub {json.dumps(fields)}\nexit 1\n"
    return multipart(("text/cloud-boothook", line.encode()))


def own(aws, payload, store="secretsmanager", size=None, **changes):
    """Store a payload in our own format, and return its stub."""
    plain = b"0123456789abcdef" * 2 + b"\n" + payload
    prefix, chunks = store_chunks(aws, store, gzip.compress(plain), size)
    fields = {"version": 1, "store": store, "region": aws.region, "prefix": prefix, "keep": False}
    digest = hashlib.sha256(plain).hexdigest()
    return own_stub(**{**fields, "chunks": chunks, "sha256": digest, **changes})
