"""What it takes to publish to a prefix again, and what a node can then read."""

import pytest

import ec2secrets
from ec2secrets.publishing import archive, policy
from ec2secrets.stubs.pointer import Pointer
from tests.iam.evaluator import (
    ACCOUNT,
    assert_decides,
    assert_least,
    node_requests,
    operator_requests,
    request,
)
from tests.sandbox import samples
from tests.sandbox.samples import script

LARGE = b"#!/bin/sh\n# " + samples.noise(60_000).hex().encode()
SAME_CONTENT = {
    "secretsmanager": {"CreateSecret", "DescribeSecret", "GetSecretValue"},
    "ssm": {"PutParameter", "GetParameterHistory", "GetParameter", "ListTagsForResource"},
}
NEW_CONTENT = {*SAME_CONTENT["secretsmanager"], "PutSecretValue", "UpdateSecretVersionStage"}


def publish(payload, **options):
    return ec2secrets.publish(payload, keep=True, prefix="prod/app", **options)


def assert_needs(aws, store, operations):
    """The calls so far are exactly these, and a policy for the prefix alone allows them."""
    assert set(aws.operations()) == operations
    names = "parameter/prod/app/*" if store == "ssm" else "secret:prod/app-*"
    actions = [f"{store}:{operation}" for operation in operations]
    document = policy.document([policy.allow(actions, [f"arn:aws:{store}:*:{ACCOUNT}:{names}"])])
    denied = [request(action, "prod/db") for action in actions]
    assert_decides(document, operator_requests(aws), denied)
    aws.calls.clear()


@pytest.mark.parametrize(
    ("store", "create"), [("secretsmanager", "CreateSecret"), ("ssm", "PutParameter")]
)
def test_the_first_time_and_the_same_content(aws, store, create):
    publish(script("a"), store=store, tags={"team": "a"})
    assert_needs(aws, store, {create})
    publish(script("a"), store=store, tags={"team": "a"})
    assert_needs(aws, store, SAME_CONTENT[store])


def test_new_content(aws):
    publish(script("a"))
    publish(LARGE)
    assert_needs(aws, "secretsmanager", NEW_CONTENT)


def test_the_newest_policy_boots_every_stub_and_shows_no_version(aws, node):
    published = [publish(payload) for payload in (script("a"), LARGE, script("b"))]
    for each in published:
        node.boot(each.user_data.encode())
    newest = published[-1]
    assert ec2secrets.inspect(newest.user_data).iam_policy == newest.iam_policy
    listings = [
        request("secretsmanager:ListSecretVersionIds", "prod/app-0"),
        request("secretsmanager:DescribeSecret", "prod/app-0"),
        request("secretsmanager:ListSecrets", ""),
    ]
    assert_least(newest.iam_policy, node_requests(aws), also_denied=listings)


def test_the_newest_policy_covers_the_code_of_an_earlier_release(aws, monkeypatch):
    publish(script("a"), loader=True)
    monkeypatch.setattr(archive, "__version__", "10.0.0")
    newest = publish(script("b"), loader=True)
    assert ec2secrets.inspect(newest.user_data).iam_policy == newest.iam_policy
    reads = [request("secretsmanager:GetSecretValue", name) for name in aws.names(with_code=True)]
    assert len(reads) == 1 + 2 * archive.pointer(aws.region).chunks
    others = ["prod/db-0", "ec2secrets-code-0", "ec2secrets/a-0"]
    denied = [request("secretsmanager:GetSecretValue", name) for name in others]
    assert_decides(newest.iam_policy, reads, denied)


def test_terraforms_last_payload_cannot_be_read_by_its_label():
    target = Pointer("secretsmanager", "us-east-1", "app", 1, keep=True, version_ids=("a" * 32,))
    read = request("secretsmanager:GetSecretValue", "app-0")
    by_id = read._replace(context={"secretsmanager:VersionId": "a" * 32})
    by_label = read._replace(context={"secretsmanager:VersionStage": "AWSPREVIOUS"})
    assert_decides(policy.for_node(target), [read, by_id], [by_label])
