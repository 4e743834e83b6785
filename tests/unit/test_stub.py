import base64
import gzip

import pytest

from ec2secrets.errors import Failure
from ec2secrets.stubs.pointer import Pointer
from tests.sandbox.node import stub_in
from tests.sandbox.samples import capa_script, capa_stub, multipart, own_stub

SCRIPT = capa_script("secretsmanager", "aws.cluster.x-k8s.io/abc", 3)
POINTER = Pointer("secretsmanager", "us-east-1", "aws.cluster.x-k8s.io/abc", 3)
FIELDS = {
    "version": 1,
    "store": "ssm",
    "region": "eu-west-1",
    "prefix": "/ec2secrets/abc",
    "chunks": 2,
    "sha256": "0" * 64,
    "keep": True,
}
OWN = own_stub(**FIELDS)


def indented(text):
    return b"".join(b"    " + line for line in text.splitlines(True))


@pytest.mark.parametrize(
    "wrap",
    [
        bytes,
        gzip.compress,
        base64.encodebytes,
        lambda text: base64.b64encode(gzip.compress(text)),
        lambda text: text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf\n" + text,
        lambda text: multipart(text),
        lambda text: multipart(("text/x-shellscript", text)),
        lambda text: multipart(("text/plain", base64.b64encode(text))),
        lambda text: multipart(("text/x-shellscript", base64.b64encode(gzip.compress(text)))),
        lambda text: b'"%s"\n' % base64.b64encode(text),
        lambda text: base64.b64encode(base64.b64encode(text)),
    ],
)
def test_capa_stub_in_any_wrapping(wrap):
    assert stub_in(wrap(capa_stub(SCRIPT))) == (POINTER, [], [])


def test_capa_ssm_with_endpoint():
    script = capa_script(
        "ssm", "/cluster.x-k8s.io/a&#43;b", 12, "cn-north-1", "https://a.test:8443"
    )
    assert stub_in(capa_stub(script)).pointer == Pointer(
        "ssm", "cn-north-1", "/cluster.x-k8s.io/a+b", 12, endpoint="https://a.test:8443"
    )


def test_capa_before_it_had_endpoints_or_a_boothook_line():
    lines = [x for x in SCRIPT.splitlines(True)[1:] if not x.strip().startswith(b"ENDPOINT=")]
    assert stub_in(capa_stub(b"".join(lines))).pointer == POINTER


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        (b'CHUNKS="3"', b'CHUNKS="0"', "CHUNKS"),
        (b'CHUNKS="3"', b'CHUNKS="three"', "CHUNKS"),
        (b'CHUNKS="3"', b'CHUNKS="1025"', "CHUNKS must be a number from 1 to the limit of 1,024"),
        (b'CHUNKS="3"', b'CHUNKS="%s"' % (b"9" * 9000), "CHUNKS"),
        (b'CHUNKS="3"', b'CHUNKS="3"\nCHUNKS="4"', "CHUNKS"),
        (b'CHUNKS="3"', b"", "CHUNKS"),
        (b'REGION="us-east-1"', b'REGION=""', "REGION"),
        (b'REGION="us-east-1"', b'REGION="evil.test/x"', "REGION"),
        (b"aws.cluster.x-k8s.io/abc", b"$(reboot)", "SECRET_PREFIX"),
        (b"aws.cluster.x-k8s.io/abc", b"", "SECRET_PREFIX"),
        (b"--endpoint-url ", b"--endpoint-url file:///etc", "ENDPOINT"),
        (b"aws secretsmanager", b"aws s3", "store"),
    ],
)
def test_capa_bad_field_is_named(old, new, field):
    with pytest.raises(Failure, match=f"the CAPA stub's {field}"):
        stub_in(capa_stub(SCRIPT.replace(old, new)))


@pytest.mark.parametrize(
    "user_data",
    [
        b"",
        b"\xff\x00\x1f",
        b"\x1f\x8b not gzip",
        b'#cloud-config\n# SECRET_PREFIX="x"\nruncmd: [ls]\n',
        b"#!/bin/sh\n" + SCRIPT.split(b"\n", 1)[1],
        b'#!/bin/sh\n# ec2secrets-stub {"version": 1}\n',
        b'#cloud-boothook\n#!/bin/sh\n# REGION="a"\n# SECRET_PREFIX="x"\n# CHUNKS="1"\n',
        capa_stub(b'#cloud-boothook\n#!/bin/sh\nREGION="us-east-1"\nmy-own-fetch\n'),
        multipart(b"Content-Type: text/cloud-config\nruncmd: [ls]\n"),
        gzip.compress(bytes(17 << 20), 1),
        b"#!/bin/sh\ncat >/etc/stub <<'END'\n" + OWN + b"END\n",
        b"#!/bin/sh\n# it's quoted\ncat <<-END | tee stub\n" + OWN + b"\tEND\n",
        b'#!/bin/sh\nSTUB="$(cat <<END\n' + OWN + b'END\n)"\n',
        b"#!/bin/sh\nbase64 -d <<END\n" + base64.b64encode(OWN) + b"\nEND\n",
        b"#cloud-boothook\n#!/bin/sh\ncat <<END\n" + OWN + b"END\n",
        b"#cloud-config\nwrite_files:\n- content: |\n" + indented(OWN),
        b"## template: jinja\n#!/bin/sh\ncat <<END\n" + OWN + b"END\n",
        b'#part-handler\nstub = """\n' + OWN + b'"""\n',
        b'#!/usr/bin/python3\nstub = """\n' + OWN + b'"""\n',
    ],
    ids=[
        *("nothing", "binary", "not gzip", "config with CAPA's word", "CAPA's script as a script"),
        *("our line in a script", "CAPA's lines as comments", "a fetch script of one's own"),
        *("broken MIME", "gzip over the limit", "heredoc", "indented heredoc"),
        *("heredoc in a string", "base64 in a heredoc"),
        *(
            "heredoc in a boothook",
            "write_files",
            "heredoc in a template",
            "part handler",
            "Python string",
        ),
    ],
)
def test_ordinary_user_data_is_left_alone(user_data):
    assert stub_in(user_data) is None


def test_own_stub():
    assert stub_in(own_stub(**FIELDS, kms_key="alias/k", later="ignored")).pointer == Pointer(
        "ssm", "eu-west-1", "/ec2secrets/abc", 2, "0" * 64, True, "alias/k"
    )


@pytest.mark.parametrize("name", FIELDS)
@pytest.mark.parametrize("value", [None, [], "a\nb", 1.0])
def test_own_bad_field_is_named(name, value):
    with pytest.raises(Failure, match=f"the stub's {name} must be"):
        stub_in(own_stub(**{**FIELDS, name: value}))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"version_ids": "a" * 31}, "must be a VersionId"),
        ({"version_ids": ["a" * 32, "a" * 32 + "\n"]}, "must be a VersionId"),
        ({"version_ids": ["a" * 32, None]}, "must be a VersionId"),
        ({"version_ids": {"0": "a" * 32}}, "must be a VersionId"),
        ({"version_ids": []}, "must list one for each chunk"),
        ({"version_ids": ["a" * 32] * 3}, "must list one for each chunk"),
        ({"keep": False}, "are only for a kept payload in Secrets Manager"),
        ({"store": "ssm"}, "are only for a kept payload in Secrets Manager"),
    ],
)
def test_bad_version_ids(changes, words):
    fields = {**FIELDS, "store": "secretsmanager", "version_ids": "a" * 32, **changes}
    with pytest.raises(Failure, match=f"the stub's version_ids {words}") as caught:
        stub_in(own_stub(**fields))
    assert (caught.value.code, "aaaa" in str(caught.value)) == ("bad-stub", False)


def test_unknown_version():
    with pytest.raises(Failure, match="version is 4, and this ec2secrets reads versions 1 to 3"):
        stub_in(own_stub(version=4))


def test_mangled_quotes():
    with pytest.raises(Failure, match="not valid JSON"):
        stub_in(own_stub(**FIELDS).replace(b'"store"', b"&quot;store&quot;"))


def test_two_stubs():
    with pytest.raises(Failure, match="more than one stub"):
        stub_in(multipart(own_stub(**FIELDS), capa_stub(SCRIPT)))


def test_stub_that_was_indented_by_a_heredoc():
    with pytest.raises(Failure, match=r"the user-data .* or an indented line"):
        stub_in(indented(OWN))


def test_stub_beyond_the_mime_limit():
    text = own_stub(**FIELDS)
    for _ in range(10):
        text = multipart(text)
    with pytest.raises(Failure, match="limit of 10 layers of MIME"):
        stub_in(text)


def test_public_parts_keep_their_places():
    one, two = b"#!/bin/sh\none\n", b"#!/bin/sh\ntwo\n"
    found = stub_in(multipart(("text/plain", one), capa_stub(SCRIPT), ("text/plain", two)))
    assert [[part.body for part in side] for side in found[1:]] == [[one], [two]]


@pytest.mark.parametrize(
    "stub",
    [OWN, base64.b64encode(OWN) + b"\n", base64.encodebytes(OWN)],
    ids=["text", "base64", "wrapped base64"],
)
def test_commands_below_a_pasted_stub_become_the_last_script(stub):
    found = stub_in(b"#!/bin/bash\n" + stub + b"cfn-signal\n")
    (script,) = found.after
    assert found.pointer.prefix == FIELDS["prefix"]
    assert script.body.split() == [b"#!/bin/bash", b"cfn-signal"]
    assert script.filename == "zz-after-the-payload"


@pytest.mark.parametrize(
    "above",
    [b"yum update\n", b"cat <<END\nit's over\nEND\n", b"echo \"it's\" 'a' <<<b # it's\n"],
    ids=["a command", "a finished heredoc", "finished strings"],
)
@pytest.mark.parametrize("stub", [OWN, base64.b64encode(OWN)], ids=["text", "base64"])
def test_stub_after_other_commands(above, stub):
    line = 2 + above.count(b"\n")
    with pytest.raises(Failure, match=f"run a stub as commands, from line {line}. .* is installed"):
        stub_in(b"#!/bin/sh\n" + above + stub)


def test_stub_in_a_part_of_a_type_that_cloud_init_skips():
    with pytest.raises(Failure, match=r"part 1 .* cannot be read as application/octet-stream"):
        stub_in(multipart(("application/octet-stream", OWN)))


@pytest.mark.parametrize(
    ("user_data", "message"),
    [
        pytest.param(b"#cloud-config\n" + OWN, "take a stub for its own text", id="cloud-config"),
        pytest.param(b"## template: jinja\n" + OWN, "would run a stub", id="template"),
        pytest.param(b"#cloud-boothook\nls\n" + OWN, "would run a stub", id="boothook"),
        pytest.param(b"#!/bin/bash -e\n" + indented(OWN), "an indented line", id="indented"),
        pytest.param(
            multipart(("application/octet-stream", base64.b64encode(OWN))),
            "cannot be read as",
            id="unknown type",
        ),
    ],
)
def test_other_places_where_a_stub_cannot_stand(user_data, message):
    with pytest.raises(Failure, match=message):
        stub_in(user_data)
