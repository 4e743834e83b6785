"""What version 1 stored must open in every later release. Add cases here, and change none."""

import base64

STUB = b"""MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="b"

--b
Content-Type: text/cloud-boothook; charset="utf-8"

#cloud-boothook
#!/bin/sh
# ec2secrets-stub {"chunks":1,"keep":false,"prefix":"/v1","region":"us-east-1",\
"sha256":"cad709e6f036f49d0a8aed4656c6657e03c8358056d493d2656ba3e34df0bf79",\
"store":"ssm","version":1}

--b--
"""
CHUNK = (
    b"H4sIAAAAAAACAzMyNU5OMkyzMDFKNk4zSUk0MzU2MU4zMzczSTWxMExM5VJW"
    b"1E/KzNMvzuBKTc7IV8jPS+UCAHzplqk0AAAA"
)
PAYLOAD = b"#!/bin/sh\necho one\n"
SAVED = "ec2secrets/0612e683280a73224a71818c5392d212"
HEADER = b'{"version": 1, "instance_id": "i-0123456789abcdef0", "prefix": "/v1"}\n'


def test_stub_and_chunk(aws, node):
    aws.put("ssm", "/v1/0", CHUNK)
    assert [part.body for part in node.deliver(STUB)] == [PAYLOAD]


def test_saved_state(aws, node):
    (node.folder / "ec2secrets").mkdir()
    (node.folder / f"{SAVED}.payload").write_bytes(HEADER + base64.b64decode(CHUNK))
    (node.folder / f"{SAVED}.deleted").write_bytes(b"0\n")
    assert ([part.body for part in node.deliver(STUB)], aws.calls) == ([PAYLOAD], [])
