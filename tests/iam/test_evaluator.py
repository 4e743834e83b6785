"""The checks fail when they should."""

import pytest

from tests.iam.evaluator import assert_least, request

READ = request("ssm:GetParameter", "/prod/app")


def allowing(action, resource):
    statement = {"Effect": "Allow", "Action": action, "Resource": resource}
    return {"Version": "2012-10-17", "Statement": [statement]}


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (allowing("ssm:GetParameters", READ.resource), "wrongly denied"),
        (allowing(READ.action, READ.resource + "/??"), "wrongly denied"),
        (allowing(READ.action, [READ.resource, READ.resource + "/??"]), "wrongly allowed"),
        (allowing("ssm:*", READ.resource), "wrongly allowed"),
        ({**allowing(READ.action, READ.resource), "Version": "1"}, "policy.errors"),
    ],
)
def test_a_wrong_policy_is_noticed(policy, message):
    with pytest.raises(AssertionError, match=message):
        assert_least(policy, [READ])
