"""The policies in the docs. tests/terraform and tests/tools judge those of the recipes."""

import json
import re
import time

import pytest

import ec2secrets
from tests.iam.evaluator import (
    ACCOUNT,
    assert_decides,
    key_request,
    node_requests,
    operator_requests,
    request,
)
from tests.sandbox import REPOSITORY, samples
from tests.sandbox.samples import script
from tests.support.pages import blocks

KEY = f"arn:aws:kms:us-east-1:{ACCOUNT}:key/ID"
SERVICES = {"secret": "secretsmanager", "parameter": "ssm", "key": "kms"}
READS = [
    request("secretsmanager:GetSecretValue", "ec2secrets/a-0"),
    request("ssm:GetParameter", "/ec2secrets/a/0"),
]
each_store = pytest.mark.parametrize("store", ["secretsmanager", "ssm"])


def page(name):
    return (REPOSITORY / "docs" / name).read_text(encoding="utf-8")


def statement(actions, resources):
    return {"Effect": "Allow", "Action": actions, "Resource": resources}


def arn(resource):
    """The docs give only the end of an ARN, such as parameter/ec2secrets/*."""
    if resource == "*":
        return resource
    return f"arn:aws:{SERVICES[re.match('[a-z]+', resource)[0]]}:*:{ACCOUNT}:{resource}"


def from_table(name, store, *uses):
    """The policy that a page's table of permissions gives, in the rows that mention a use."""
    table = page(name).split("| Secrets Manager | SSM | resource |\n")[1].split("\n\n")[0]
    statements = []
    for row in table.splitlines()[1:]:
        use, secrets_manager, ssm, resources = row.strip("|").split("|")
        if any(wanted in use for wanted in uses):
            actions = re.findall("`(.*?)`", ssm if store == "ssm" else secrets_manager)
            arns = [arn(resource) for resource in re.findall("`(.*?)`", resources)]
            statements.append(statement(actions, arns))
    return {"Version": "2012-10-17", "Statement": statements}


def on_another_name(requests):
    named = [asked for asked in requests if asked.resource != "*"]
    return [request(asked.action, "prod/db") for asked in named]


@each_store
def test_the_policy_for_capa(aws, node, store):
    (document,) = blocks(REPOSITORY / "docs/settings.md", "json")
    node.boot(samples.capa(aws, store=store))
    made = node_requests(aws)
    assert_decides(document, made, [*on_another_name(made), *READS])


def test_the_standing_policy_for_the_api(aws, node):
    (sentence,) = re.findall(r"standing policy.*?\.\s", page("settings.md"), re.S)
    *actions, resource = re.findall("`(.*?)`", sentence)
    document = {"Version": "2012-10-17", "Statement": [statement(actions, [arn(resource)])]}
    node.boot(ec2secrets.publish(script("x"), endpoint_url=aws.url).user_data.encode())
    made = node_requests(aws)
    assert_decides(document, made, on_another_name(made))


@each_store
def test_publishing_with_a_lost_reply_and_then_with_a_refusal(aws, cli, store):
    faults = ["lost", "AccessDeniedException"]  # only a read can tell whether it was created
    aws.fault = lambda call: faults.pop(0) if faults else None
    assert cli("publish", "--store", store, "a", a=script("x"))[0] == 0

    aws.fault = lambda call: "AccessDeniedException" if re.search("[-/]1$", call.name) else None
    large = b"#!/bin/sh\n# " + samples.noise(60_000).hex().encode()
    status, _, errors = cli("publish", "--store", store, "a", a=large)
    assert (status, "AccessDeniedException" in errors) == (1, True)

    made = operator_requests(aws)
    document = from_table("settings.md", store, "`publish`")
    assert {asked.action for asked in made} == set(document["Statement"][0]["Action"])
    assert_decides(document, made, on_another_name(made))


@pytest.mark.parametrize(
    ("store", "tagging", "encrypting"),
    [
        ("secretsmanager", "secretsmanager:TagResource", "kms:GenerateDataKey"),
        ("ssm", "ssm:AddTagsToResource", "kms:Encrypt"),
    ],
)
def test_publishing_with_tags_and_a_key(aws, cli, store, tagging, encrypting):
    """AWS checks these within the create, so the stand-in sees no call of theirs."""
    assert (
        cli("publish", "--store", store, "--tag=a=b", "--kms-key", KEY, "a", a=script("x"))[0] == 0
    )
    (create,) = operator_requests(aws)
    tag = create._replace(action=tagging)
    allowed = [create, tag, key_request(KEY, store, encrypting), key_request(KEY, store)]
    denied = [*on_another_name([tag]), key_request(KEY + "2", store)]
    document = from_table("settings.md", store, "`publish`", "--tag", "--kms-key")
    assert_decides(document, allowed, denied)


@pytest.mark.parametrize(("store", "second"), [("secretsmanager", "y"), ("ssm", "x")])
def test_publishing_again(aws, store, second):
    """Only Secrets Manager takes new content."""
    prefix = "ec2secrets/web"
    for word in ("x", second):
        ec2secrets.publish(script(word), store=store, keep=True, prefix=prefix, tags={"a": "b"})
    made = operator_requests(aws)
    row = from_table("settings.md", store, "`--keep`")
    assert set(row["Statement"][0]["Action"]) <= {asked.action for asked in made}
    document = from_table("settings.md", store, "`publish`", "`--keep`")
    assert_decides(json.dumps(document).replace("PREFIX", prefix), made, on_another_name(made))


def test_storing_the_loaders_code_twice(aws, cli):
    assert [cli("loader", "--part")[0] for _ in range(2)] == [0, 0]
    made = operator_requests(aws)
    document = from_table("settings.md", "secretsmanager", "`loader`")
    assert {asked.action for asked in made} == set(document["Statement"][0]["Action"])
    assert_decides(document, made, on_another_name(made))


@each_store
def test_deleting_by_a_stub(aws, cli, store):
    stub = cli("publish", "--store", store, "a", a=script("x"))[1]
    aws.calls.clear()
    assert cli("delete", "stub", stub=stub)[0] == 0
    made = operator_requests(aws)
    document = from_table("settings.md", store, "`delete STUB`")
    assert_decides(document, made, [*on_another_name(made), READS[1]])


@each_store
def test_listing(aws, cli, store):
    ec2secrets.publish(script("x"), store=store, endpoint_url=aws.url)
    (name,) = aws.names()
    aws.calls.clear()
    assert cli("list", "--store", store)[0] == 0
    deletion = "ssm:DeleteParameter" if store == "ssm" else "secretsmanager:DeleteSecret"
    document = from_table("settings.md", store, "`list`")
    assert_decides(document, operator_requests(aws), [request(deletion, name), *READS])


@each_store
@pytest.mark.parametrize("command", ["sweep --yes", "delete --prefix"])
def test_sweeping(aws, cli, monkeypatch, store, command):
    prefix = ec2secrets.publish(script("x"), store=store, endpoint_url=aws.url).prefix
    aws.calls.clear()
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 2 * 24 * 3600)
    more = [prefix] if command.endswith("--prefix") else ["--older-than", "24h"]
    assert cli(*command.split(), *more, "--store", store)[0] == 0
    assert aws.names() == []
    made = operator_requests(aws)
    document = from_table("settings.md", store, "`list`", command)
    assert_decides(document, made, [*on_another_name(made), *READS])
