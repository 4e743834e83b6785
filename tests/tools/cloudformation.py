"""An imitation of the few CloudFormation functions that the recipes' templates use."""

import base64
import re

_PSEUDO_PARAMETERS = {
    "AWS::Partition": "aws",
    "AWS::Region": "us-east-1",
    "AWS::AccountId": "123456789012",
}


def user_data(template, **parameters) -> bytes:
    (properties,) = _properties(template, "AWS::EC2::LaunchTemplate")
    return base64.b64decode(_resolved(properties["LaunchTemplateData"]["UserData"], parameters))


def policies(template, **parameters):
    found = _properties(template, "AWS::IAM::Policy")
    for role in _properties(template, "AWS::IAM::Role"):
        found += role.get("Policies", [])
    return [_resolved(policy["PolicyDocument"], parameters) for policy in found]


def _properties(template, kind):
    return [item["Properties"] for item in template["Resources"].values() if item["Type"] == kind]


def _resolved(value, parameters):
    if isinstance(value, list):
        return [_resolved(item, parameters) for item in value]
    if not isinstance(value, dict):
        return value
    inner = {key: _resolved(item, parameters) for key, item in value.items()}
    known = _PSEUDO_PARAMETERS | parameters
    if "Ref" in inner:
        return known[inner["Ref"]]
    if "Fn::Sub" in inner:
        return re.sub(r"\$\{(.*?)\}", lambda match: known[match[1]], inner["Fn::Sub"])
    if "Fn::Join" in inner:
        separator, pieces = inner["Fn::Join"]
        return separator.join(pieces)
    if "Fn::Base64" in inner:
        return base64.b64encode(inner["Fn::Base64"].encode()).decode()
    return inner
