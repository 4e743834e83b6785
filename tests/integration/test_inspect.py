import base64
import gzip
import json

import pytest

from ec2secrets.publishing import policy
from ec2secrets.stubs.pointer import Pointer
from tests.sandbox import samples
from tests.sandbox.samples import multipart

CAPA = samples.capa_stub(samples.capa_script("ssm", "/cluster.x-k8s.io/a", 12, "cn-north-1"))
NODE_CONFIG = ("application/node.eks.aws", b"apiVersion: node.eks.aws/v1alpha1\n")
KEY = "arn:aws:kms:us-east-1:123456789012:key/abc"


@pytest.mark.parametrize(
    "wrap", [bytes, gzip.compress, lambda x: base64.b64encode(gzip.compress(x))]
)
def test_capa_stub(cli, aws, wrap):
    status, output, errors = cli("inspect", "stub", stub=wrap(CAPA))
    assert (status, errors, aws.calls) == (0, "", [])
    assert b"part 2 of the user-data: text/x-include-url" in output
    assert b"12: /cluster.x-k8s.io/a/0 to /cluster.x-k8s.io/a/11" in output
    base = "arn:aws-cn:ssm:cn-north-1:*:parameter/cluster.x-k8s.io/a/"
    assert json.loads(cli("inspect", "--policy", "stub")[1])["Statement"] == [
        {
            "Effect": "Allow",
            "Action": ["ssm:GetParameter", "ssm:DeleteParameter"],
            "Resource": [f"{base}{number}" for number in range(12)],
        }
    ]


@pytest.mark.parametrize(
    ("key", "resource", "alias"),
    [
        (KEY, KEY, None),
        ("abc", "arn:aws:kms:us-east-1:*:key/abc", None),
        ("alias/k", "arn:aws:kms:us-east-1:*:key/*", "alias/k"),
        (KEY.replace("key/abc", "alias/k"), KEY.replace("abc", "*"), "alias/k"),
    ],
)
def test_policy_for_a_kept_payload_with_a_key(key, resource, alias):
    target = Pointer("secretsmanager", "us-east-1", "p", 1, keep=True, kms_key=key)
    read, decrypt = policy.for_node(target)["Statement"]
    assert read["Action"] == ["secretsmanager:GetSecretValue"]
    assert read["Resource"] == ["arn:aws:secretsmanager:us-east-1:*:secret:p-0-??????"]
    assert (decrypt["Action"], decrypt["Resource"]) == (["kms:Decrypt"], [resource])
    condition = {"StringEquals": {"kms:ViaService": "secretsmanager.us-east-1.amazonaws.com"}}
    if alias:
        condition["ForAnyValue:StringEquals"] = {"kms:ResourceAliases": alias}
    assert decrypt["Condition"] == condition


def test_ordinary_user_data_is_explained_and_not_printed(cli):
    status, output, _ = cli("inspect", "a", a=samples.script("x"))
    assert (status, b"ordinary user-data" in output) == (0, True)
    assert samples.CANARY.encode() not in output


@pytest.mark.parametrize(
    ("user_data", "warned"),
    [
        (NODE_CONFIG[1], False),
        (multipart(NODE_CONFIG, CAPA), False),
        (multipart(multipart(NODE_CONFIG), CAPA), True),
        (multipart(("text/x-shellscript", multipart(NODE_CONFIG))), True),
        (multipart(("text/plain", NODE_CONFIG[1])), True),
    ],
)
def test_node_config_that_nodeadm_cannot_see(cli, user_data, warned):
    status, _, errors = cli("inspect", "a", a=user_data)
    assert (status, "nodeadm cannot see it" in errors) == (0, warned)


def test_bad_stub(cli):
    status, _, errors = cli("inspect", "a", a=CAPA.replace(b'"12"', b'"x"'))
    assert (status, "CHUNKS must be" in errors) == (1, True)


def test_a_stub_saved_as_utf_16(cli):
    status, _, errors = cli("inspect", "a", a=CAPA.decode().encode("utf-16"))
    assert status == 1
    assert "the user-data is not UTF-8 text" in errors


@pytest.mark.parametrize(
    ("user_data", "message"),
    [
        pytest.param(
            b"#!/bin/bash\nyum update\n" + CAPA,
            "would run a stub as commands, from line 3",
            id="after commands",
        ),
        pytest.param(
            b"#!/bin/sh\n# ec2secrets-file a key=k\n",
            "line 2 of the user-data needs exactly one source",
            id="bad reference",
        ),
    ],
)
def test_it_fails_as_the_node_would(cli, user_data, message):
    status, _, errors = cli("inspect", "a", a=user_data)
    assert status == 1
    assert message in errors


def test_it_says_that_an_include_may_hide_a_stub(cli):
    status, _, errors = cli("inspect", "a", a=b"#include\nfile:///opt/stub\n")
    assert status == 0
    assert "A stub in what it brings fails the boot" in errors
