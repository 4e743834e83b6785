"""A denial names the role, and the kind of policy that AWS blames."""

import pytest

from ec2secrets.errors import Failure
from tests.sandbox import leaks, samples

DENIED = "AccessDeniedException"
READ = "secretsmanager:GetSecretValue"


def refusal(ending, action=READ):
    user = "arn:aws:sts::123456789012:assumed-role/node/i-0123456789abcdef0"
    return f"User: {user} is not authorized to perform: {action} on resource: KMS-a {ending}"


def implicit(policy, action=READ):
    return refusal(f"because no {policy} allows the {action} action", action)


def explicit(policy, action=READ):
    return refusal(f"with an explicit deny in {policy}", action)


@pytest.mark.parametrize(
    ("message", "remedy"),
    [
        (implicit("identity-based policy"), f"role {READ} on it, in the role's IAM policy"),
        (explicit("an identity-based policy"), f"Remove the Deny of {READ}"),
        (implicit("resource-based policy"), "the resource's own policy"),
        (explicit("a resource-based policy"), "with no Deny"),
        (implicit("service control policy"), f"service control policies allow {READ}"),
        (explicit("a resource control policy"), "resource control policies"),
        (implicit("VPC endpoint policy"), "Have the VPC endpoint's policy"),
        (explicit("a permissions boundary"), "permissions boundary"),
        ("Access to KMS is not allowed", "kms:Decrypt on its key, in IAM and in the key's policy"),
        ("The ciphertext refers to a customer master key", "kms:Decrypt on its key"),
        (explicit("a service control policy", "kms:Decrypt"), "policies allow kms:Decrypt"),
        (refusal("for a reason of its own"), "in IAM and any VPC endpoint policy"),
    ],
)
def test_each_kind_of_policy(aws, node, console, message, remedy):
    stub = samples.capa(aws, samples.script("x"))
    aws.fault = lambda call: (DENIED, message)
    with pytest.raises(Failure) as raised:
        node.deliver(stub, deadline_seconds=1)
    assert raised.value.code == "denied"
    assert f"{DENIED} for the role node" in raised.value.cause
    assert remedy in raised.value.remedy
    assert "assumed-role" not in console.read_text()
    assert not leaks.in_text(console.read_bytes(), leaks.canaries())


def test_a_denied_deletion(aws, node, monkeypatch):
    monkeypatch.setattr("ec2secrets.node.delivery.DELETE_SECONDS", 0.5)
    denial = (DENIED, implicit("VPC endpoint policy", "secretsmanager:DeleteSecret"))
    aws.fault = lambda call: denial if call.operation == "DeleteSecret" else None
    node.deliver(samples.capa(aws, samples.script("x")))
    assert node.report.code == "denied"
    assert "endpoint's policy allow the role secretsmanager:DeleteSecret" in node.report.remedy


def test_another_accounts_secret_under_the_default_key(aws, node):
    message = (
        "You can't access a secret from a different AWS account if you encrypt the secret with "
        "the default KMS service key."
    )
    aws.fault = lambda call: ("InvalidRequestException", message)
    arn = "arn:aws:secretsmanager:us-east-1:210987654321:secret:db-Ab1Cd2"
    with pytest.raises(Failure) as raised:
        node.boot(f"#!/bin/sh\n# ec2secrets-file db secret={arn}\n".encode(), deadline_seconds=1)
    assert raised.value.code == "kms"
    assert raised.value.remedy.startswith("Have its account store it under a KMS key of its own")
